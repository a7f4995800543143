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
#include "lua/process.h"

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

/* Unlike a pipe it never fills, and unlike io.tmpfile it needs no room on a disk. */
static int memory_file(lua_State *L)
{
    luaL_Stream *stream = lua_newuserdatauv(L, sizeof *stream, 0);
    *stream = (luaL_Stream){0};
    luaL_setmetatable(L, LUA_FILEHANDLE);
    int fd = memfd_create("cudev", MFD_CLOEXEC);
    if (fd < 0)
        return luaL_fileresult(L, false, "memfd_create");
    stream->f = fdopen(fd, "a+");
    if (!stream->f) {
        close(fd);
        return luaL_fileresult(L, false, "fdopen");
    }
    stream->closef = close_stream;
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
    static const char *const kinds[] = {"folder", "fifo", "file", NULL};
    const char *path = cudev_lua_check_path(L, 2);
    int kind = luaL_checkoption(L, 1, NULL, kinds), result;
    if (kind == 0)
        result = mkdir(path, 0700);
    else if (kind == 1)
        result = mkfifo(path, 0600);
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
    return 3;
}

static struct flock one_byte(lua_State *L)
{
    return (struct flock){.l_type = F_WRLCK, .l_start = (off_t)luaL_checkinteger(L, 2), .l_len = 1};
}

static int lock_byte(lua_State *L)
{
    struct flock lock = one_byte(L);
    bool is_taken = fcntl(cudev_lua_check_descriptor(L, 1), F_SETLK, &lock) == 0;
    if (!is_taken && errno != EAGAIN && errno != EACCES)
        return luaL_fileresult(L, false, "locking");
    lua_pushboolean(L, is_taken);
    return 1;
}

static int is_byte_locked(lua_State *L)
{
    struct flock lock = one_byte(L);
    if (fcntl(cudev_lua_check_descriptor(L, 1), F_GETLK, &lock) != 0)
        return luaL_fileresult(L, false, "locking");
    lua_pushboolean(L, lock.l_type != F_UNLCK);
    return 1;
}

void cudev_lua_open_descriptors(lua_State *L)
{
    static const luaL_Reg functions[] = {{"await_readable", await_readable},
                                         {"read_once", read_once},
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
