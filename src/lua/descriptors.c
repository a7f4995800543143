/* The calls of core.system on files, folders and descriptors. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lua/binding.h"

int cudev_lua_check_descriptor(lua_State *L, int index)
{
    const luaL_Stream *stream = luaL_testudata(L, index, LUA_FILEHANDLE);
    if (!stream)
        return (int)luaL_checkinteger(L, index);
    luaL_argcheck(L, stream->closef, index, "the file is closed");
    return fileno(stream->f);
}

static int await_readable(lua_State *L)
{
    enum { MOST = 4 };
    struct pollfd watched[MOST];
    int milliseconds = (int)ceil(fmin(fmax(luaL_checknumber(L, 1), 0) * 1e3, INT_MAX));
    int count = lua_gettop(L) - 1;
    luaL_argcheck(L, count <= MOST, MOST + 2, "too many descriptors");
    for (int i = 0; i < count; i++)
        watched[i] = (struct pollfd){.fd = cudev_lua_check_descriptor(L, i + 2), .events = POLLIN};
    poll(watched, (nfds_t)count, milliseconds);
    for (int i = 0; i < count; i++)
        lua_pushboolean(L, watched[i].revents != 0);
    return count;
}

static int read_once(lua_State *L)
{
    char bytes[4096];
    ssize_t count = read(cudev_lua_check_descriptor(L, 1), bytes, sizeof bytes);
    if (count < 0)
        return luaL_fileresult(L, false, "read");
    lua_pushlstring(L, bytes, (size_t)count);
    return 1;
}

static int read_at(lua_State *L)
{
    luaL_Buffer bytes;
    int fd = cudev_lua_check_descriptor(L, 1);
    off_t offset = (off_t)luaL_checkinteger(L, 2);
    size_t most = (size_t)luaL_checkinteger(L, 3);
    ssize_t count = pread(fd, luaL_buffinitsize(L, &bytes, most), most, offset);
    if (count < 0)
        return luaL_fileresult(L, false, "read");
    luaL_pushresultsize(&bytes, (size_t)count);
    return 1;
}

static int write_at(lua_State *L)
{
    size_t length;
    const char *text = luaL_checklstring(L, 3, &length);
    int fd = cudev_lua_check_descriptor(L, 1);
    off_t offset = (off_t)luaL_checkinteger(L, 2);
    errno = ENOSPC; /* why a write falls short */
    return luaL_fileresult(L, pwrite(fd, text, length, offset) == (ssize_t)length, NULL);
}

static int write_if_ready(lua_State *L)
{
    struct pollfd target = {.fd = cudev_lua_check_descriptor(L, 1), .events = POLLOUT};
    size_t length;
    const char *text = luaL_checklstring(L, 2, &length);
    lua_pushboolean(L, poll(&target, 1, 0) > 0 && write(target.fd, text, length) > 0);
    return 1;
}

static int close_descriptor(lua_State *L)
{
    close((int)luaL_checkinteger(L, 1));
    return 0;
}

static int keep_across_exec(lua_State *L)
{
    return luaL_fileresult(L, fcntl(cudev_lua_check_descriptor(L, 1), F_SETFD, 0) == 0, "fcntl");
}

static int close_stream(lua_State *L)
{
    luaL_Stream *stream = luaL_checkudata(L, 1, LUA_FILEHANDLE);
    return luaL_fileresult(L, fclose(stream->f) == 0, NULL);
}

static luaL_Stream *push_closed_stream(lua_State *L)
{
    luaL_Stream *stream = lua_newuserdatauv(L, sizeof *stream, 0);
    *stream = (luaL_Stream){0};
    luaL_setmetatable(L, LUA_FILEHANDLE);
    return stream;
}

static int open_stream(lua_State *L, luaL_Stream *stream, int fd, const char *mode, const char *what)
{
    if (fd < 0)
        return luaL_fileresult(L, false, what);
    stream->f = fdopen(fd, mode);
    if (!stream->f) {
        close(fd);
        return luaL_fileresult(L, false, "fdopen");
    }
    stream->closef = close_stream;
    return 1;
}

/* Unlike a pipe it never fills, and unlike io.tmpfile it needs no room on a disk. */
static int memory_file(lua_State *L)
{
    const char *mode = luaL_optstring(L, 1, "a+");
    luaL_Stream *stream = push_closed_stream(L);
    return open_stream(L, stream, memfd_create("cudev", MFD_CLOEXEC), mode, "memfd_create");
}

/* Opened for writing too, it never waits for the other end, and never reads as ended. */
static int open_fifo(lua_State *L)
{
    const char *path = cudev_lua_check_path(L, 1);
    bool is_for_all = lua_toboolean(L, 2);
    luaL_Stream *stream = push_closed_stream(L);
    unlink(path);
    int fd = mkfifo(path, 0600) == 0 ? open(path, O_RDWR | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC) : -1;
    if (fd >= 0 && is_for_all)
        fchmod(fd, 0666);
    return open_stream(L, stream, fd, "r+", path);
}

/* Root does this in a folder that everyone can write, so nothing but a FIFO is opened. */
static int tell(lua_State *L)
{
    size_t length;
    const char *path = cudev_lua_check_path(L, 1), *text = luaL_checklstring(L, 2, &length);
    struct stat status;
    int found = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC), writer = -1, reader = -1;
    if (found >= 0 && fstat(found, &status) == 0 && S_ISFIFO(status.st_mode)) {
        char same[32];
        snprintf(same, sizeof same, "/proc/self/fd/%d", found);
        writer = open(same, O_WRONLY | O_NONBLOCK | O_CLOEXEC); /* this fails if nobody listens */
        if (writer >= 0)
            reader = open(same, O_RDONLY | O_NONBLOCK | O_CLOEXEC); /* so that there is no SIGPIPE */
    }
    bool is_heard = reader >= 0 && (write(writer, text, length) >= 0 || errno == EAGAIN);
    const int opened[] = {found, writer, reader};
    for (size_t i = 0; i < sizeof opened / sizeof *opened; i++)
        if (opened[i] >= 0)
            close(opened[i]);
    lua_pushboolean(L, is_heard);
    return 1;
}

static int close_folder(lua_State *L)
{
    DIR **folder = lua_touserdata(L, 1);
    if (*folder)
        closedir(*folder);
    *folder = NULL;
    return 0;
}

static int list_folder(lua_State *L)
{
    const char *path = cudev_lua_check_path(L, 1);
    DIR **folder = cudev_lua_push_guard(L, sizeof(DIR *), close_folder);
    *folder = opendir(path);
    if (!*folder)
        return luaL_fileresult(L, false, path);
    lua_newtable(L);
    lua_Integer count = 0;
    for (const struct dirent *file; (file = readdir(*folder));) {
        if (file->d_name[0] != '.') {
            lua_pushstring(L, file->d_name);
            lua_rawseti(L, -2, ++count);
        }
    }
    return 1;
}

static int read_link(lua_State *L)
{
    const char *path = cudev_lua_check_path(L, 1);
    char target[PATH_MAX];
    ssize_t length = readlink(path, target, sizeof target);
    if (length < 0)
        return luaL_fileresult(L, false, path);
    lua_pushlstring(L, target, (size_t)length);
    return 1;
}

static int make_private(lua_State *L)
{
    static const char *const kinds[] = {"folder", "file", NULL};
    const char *path = cudev_lua_check_path(L, 2);
    int kind = luaL_checkoption(L, 1, NULL, kinds), result;
    if (kind == 0)
        result = mkdir(path, 0700);
    else if ((result = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) >= 0)
        close(result);
    return luaL_fileresult(L, result >= 0 || errno == EEXIST, path);
}

static int is_program(lua_State *L)
{
    const char *path = cudev_lua_check_path(L, 1);
    struct stat status;
    lua_pushboolean(L, stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0);
    return 1;
}

static const char *kind_of(mode_t mode)
{
    if (S_ISREG(mode))
        return "file";
    if (S_ISDIR(mode))
        return "directory";
    if (S_ISFIFO(mode) || S_ISSOCK(mode))
        return "pipe";
    return "device";
}

static int inode_of(lua_State *L)
{
    struct stat status;
    if (stat(cudev_lua_check_path(L, 1), &status) != 0)
        return 0;
    lua_pushinteger(L, (lua_Integer)status.st_ino);
    lua_pushinteger(L, status.st_uid);
    lua_pushstring(L, kind_of(status.st_mode));
    lua_pushinteger(L, (lua_Integer)status.st_mtim.tv_sec * 1000000 + status.st_mtim.tv_nsec / 1000);
    return 4;
}

static struct flock one_byte(lua_State *L)
{
    return (struct flock){.l_type = F_WRLCK, .l_start = (off_t)luaL_checkinteger(L, 2), .l_len = 1};
}

static int lock_byte(lua_State *L)
{
    struct flock lock = one_byte(L);
    bool is_taken = fcntl(cudev_lua_check_descriptor(L, 1), F_OFD_SETLK, &lock) == 0;
    if (!is_taken && errno != EAGAIN && errno != EACCES)
        return luaL_fileresult(L, false, "locking");
    lua_pushboolean(L, is_taken);
    return 1;
}

static int unlock_all(lua_State *L)
{
    fcntl(cudev_lua_check_descriptor(L, 1), F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
    return 0;
}

static int is_byte_locked(lua_State *L)
{
    struct flock lock = one_byte(L);
    if (fcntl(cudev_lua_check_descriptor(L, 1), F_GETLK, &lock) != 0)
        return luaL_fileresult(L, false, "locking");
    lua_pushboolean(L, lock.l_type != F_UNLCK);
    lua_pushinteger(L, lock.l_pid);
    return 2;
}

void cudev_lua_open_descriptors(lua_State *L)
{
    static const luaL_Reg functions[] = {{"await_readable", await_readable},
                                         {"read_once", read_once},
                                         {"read_at", read_at},
                                         {"write_at", write_at},
                                         {"open_fifo", open_fifo},
                                         {"tell", tell},
                                         {"unlock_all", unlock_all},
                                         {"write_if_ready", write_if_ready},
                                         {"close", close_descriptor},
                                         {"keep_across_exec", keep_across_exec},
                                         {"memory_file", memory_file},
                                         {"list_folder", list_folder},
                                         {"read_link", read_link},
                                         {"make_private", make_private},
                                         {"is_program", is_program},
                                         {"inode_of", inode_of},
                                         {"lock_byte", lock_byte},
                                         {"is_byte_locked", is_byte_locked},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
