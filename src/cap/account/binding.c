/* cudev.cap_account: what lease/cap.lua needs of C. lua/meta/cap.lua describes it. */
#include <errno.h>
#include <fcntl.h>
#include <lauxlib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <time.h>
#include <unistd.h>

#include "base/system.h"
#include "cap/account/file.h"

#define ACCOUNT_TYPE "cudev.CapFile"

__attribute__((visibility("default"))) int luaopen_cudev_cap_account(lua_State *L);

static int push_problem(lua_State *L, const char *problem)
{
    lua_pushnil(L);
    lua_pushstring(L, problem);
    return 2;
}

/* systemd-tmpfiles goes by a file's latest time. The job's writes put the time of change back to the present,
 * but a time of access that is later than that stays, unless the file system is mounted with strictatime. */
static int date_ahead(int descriptor)
{
    enum { YEAR = 366 * 86400 };
    return futimens(descriptor, (struct timespec[]){{.tv_sec = time(NULL) + YEAR}, {.tv_nsec = UTIME_NOW}});
}

/* Every byte is written, since a hole in a full file system would be a SIGBUS in the job. */
static int write_new(const char *path, const char *bytes, size_t size)
{
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return errno;
    int problem = fchmod(descriptor, 0600) == 0 ? 0 : errno;
    for (size_t done = 0; done < size && !problem;) {
        ssize_t written = write(descriptor, bytes + done, size - done);
        if (written < 0)
            problem = errno;
        else
            done += (size_t)written;
    }
    date_ahead(descriptor);
    close(descriptor);
    if (problem)
        unlink(path);
    return problem;
}

static int create(lua_State *L)
{
    const char *path = luaL_checkstring(L, 1);
    luaL_checktype(L, 2, LUA_TTABLE);
    cap_file head = {
        .magic = CAP_MAGIC, .limit = luaL_optinteger(L, 3, CAP_HUGE), .sheet_count = lua_rawlen(L, 2)};
    head.movement.is_movable = lua_toboolean(L, 4);
    size_t size = sizeof head + head.sheet_count * sizeof(cap_sheet);
    char *bytes = memset(lua_newuserdatauv(L, size, 0), 0, size);
    memcpy(bytes, &head, sizeof head);
    for (size_t i = 0; i < head.sheet_count; i++) {
        size_t length;
        lua_rawgeti(L, 2, (lua_Integer)i + 1);
        const char *uuid = lua_tolstring(L, -1, &length);
        if (!uuid || length >= CAP_UUID_BYTES)
            return push_problem(L, "a GPU's UUID is missing or too long");
        memcpy(bytes + sizeof head + i * sizeof(cap_sheet) + offsetof(cap_sheet, uuid), uuid, length);
        lua_pop(L, 1);
    }
    int problem = write_new(path, bytes, size);
    if (problem)
        return push_problem(L, strerror(problem));
    lua_pushboolean(L, true);
    return 1;
}

static int open_account(lua_State *L)
{
    const char *path = luaL_checkstring(L, 1);
    cap_account *account = lua_newuserdatauv(L, sizeof *account, 1);
    *account = (cap_account){.descriptor = -1};
    luaL_setmetatable(L, ACCOUNT_TYPE);
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, -2, 1); /* The account points to its path. */
    const char *problem = cudev_account_open(account, path, strlen(path));
    return problem ? push_problem(L, problem) : 1;
}

static int close_account(lua_State *L)
{
    cudev_account_close(luaL_checkudata(L, 1, ACCOUNT_TYPE));
    return 0;
}

static cap_account *check_account(lua_State *L)
{
    cap_account *account = luaL_checkudata(L, 1, ACCOUNT_TYPE);
    luaL_argcheck(L, account->file, 1, "the account is closed");
    return account;
}

static void set_integer(lua_State *L, const char *name, lua_Integer value)
{
    lua_pushinteger(L, value);
    lua_setfield(L, -2, name);
}

static void push_uuid(lua_State *L, const cap_sheet *sheet)
{
    lua_pushlstring(L, sheet->uuid, strnlen(sheet->uuid, CAP_UUID_BYTES));
}

static int keep(lua_State *L)
{
    lua_pushboolean(L, date_ahead(check_account(L)->descriptor) == 0);
    return 1;
}

static int counted(lua_State *L)
{
    cap_account *account = check_account(L);
    lua_newtable(L);
    for (uint64_t i = 0; i < account->file->sheet_count; i++) {
        push_uuid(L, &account->file->sheets[i]);
        lua_pushinteger(L, cudev_account_sum(account, &account->file->sheets[i], NULL, 0));
        lua_rawset(L, -3);
    }
    return 1;
}

/* The correction is read first: if the entry changes hands after that, its epoch says so. */
static void push_entry(lua_State *L, const cap_sheet *sheet, const cap_entry *entry, uint64_t pid_namespace)
{
    int64_t correction = entry->correction;
    lua_newtable(L);
    set_integer(L, "seen", correction);
    set_integer(L, "correction", cudev_correction_bytes(correction));
    set_integer(L, "charged", (lua_Integer)entry->charged);
    set_integer(L, "refunded", (lua_Integer)entry->refunded);
    set_integer(L, "confirmed", (lua_Integer)entry->confirmed);
    set_integer(L, "withdrawn", (lua_Integer)entry->withdrawn);
    set_integer(L, "pooled", entry->pooled);
    if (entry->pid_namespace == pid_namespace)
        set_integer(L, "pid", entry->pid);
    push_uuid(L, sheet);
    lua_setfield(L, -2, "uuid");
}

static int entries(lua_State *L)
{
    const cap_file *file = check_account(L)->file;
    uint64_t pid_namespace = (uint64_t)cudev_pid_namespace();
    lua_newtable(L);
    for (uint64_t i = 0; i < file->sheet_count; i++) {
        for (unsigned j = 0; j < file->sheets[i].entries_used && j < CAP_ENTRIES; j++) {
            push_entry(L, &file->sheets[i], &file->sheets[i].entries[j], pid_namespace);
            lua_rawseti(L, -2, (lua_Integer)i * CAP_ENTRIES + j);
        }
    }
    return 1;
}

static int correct(lua_State *L)
{
    cap_file *file = check_account(L)->file;
    uint64_t key = (uint64_t)luaL_checkinteger(L, 2);
    lua_Integer seen = luaL_checkinteger(L, 3), bytes = luaL_checkinteger(L, 4);
    luaL_argcheck(L, key / CAP_ENTRIES < file->sheet_count, 2, "no such entry");
    if (bytes > INT64_MIN / CAP_EPOCHS && bytes < INT64_MAX / CAP_EPOCHS)
        cudev_entry_correct(&file->sheets[key / CAP_ENTRIES].entries[key % CAP_ENTRIES], seen, bytes);
    return 0;
}

/* A keeper that is killed between any two of these stores leaves an order that makes sense. */
static int order(lua_State *L)
{
    cap_movement *movement = &check_account(L)->file->movement;
    bool is_pause = !lua_isnoneornil(L, 2);
    if (is_pause) {
        lua_Number seconds = luaL_checknumber(L, 2);
        luaL_argcheck(L, seconds >= 0, 2, "the time must not be negative");
        movement->deadline = cap_now() + (int64_t)((seconds < 1e9 ? seconds : 1e9) * CAP_SECOND);
    }
    movement->order = (movement->order | 1) + 1 + is_pause;
    cap_ring(movement);
    return 0;
}

static int set_borrowing(lua_State *L)
{
    cap_movement *movement = &check_account(L)->file->movement;
    bool is_borrowing = lua_toboolean(L, 2);
    if (atomic_exchange(&movement->is_borrowing, is_borrowing) != is_borrowing)
        cap_ring(movement);
    return 0;
}

static int announce(lua_State *L)
{
    cap_movement *movement = &check_account(L)->file->movement;
    const char *line = luaL_optstring(L, 2, NULL);
    if (movement->line_number % 2 == 1) {
        if (line && strncmp(line, movement->line, sizeof movement->line - 1) == 0)
            return 0;
        movement->line_number++;
    }
    if (line) {
        snprintf(movement->line, sizeof movement->line, "%s", line);
        movement->line_number++;
        cap_ring(movement);
    }
    return 0;
}

static void set_boolean(lua_State *L, const char *name, bool value)
{
    lua_pushboolean(L, value);
    lua_setfield(L, -2, name);
}

static void set_text(lua_State *L, const char *name, const char *text, size_t most)
{
    lua_pushlstring(L, text, strnlen(text, most));
    lua_setfield(L, -2, name);
}

static void push_member(lua_State *L, const cap_member *member, unsigned current_order)
{
    int place = member->place;
    lua_newtable(L);
    set_boolean(L, "is_in", place == CAP_IN);
    set_boolean(L, "is_out", place == CAP_OUT);
    set_boolean(L, "awaits_right", member->awaiting > 0);
    set_integer(L, "pid", member->pid);
    set_integer(L, "movable", member->movable);
    if (member->wanting > 0)
        set_text(L, "wanted_by", member->wanted_by, sizeof member->wanted_by);
    if (member->is_unmovable)
        set_text(L, "unmovable", member->unmovable, sizeof member->unmovable);
    if (member->has_problem && member->problem_order == current_order)
        set_text(L, "problem", member->problem, sizeof member->problem);
}

static int read_movement(lua_State *L)
{
    const cap_account *account = check_account(L);
    const cap_movement *movement = &account->file->movement;
    unsigned current_order = movement->order;
    lua_newtable(L);
    set_boolean(L, "is_to_pause", cap_is_pause(current_order));
    lua_pushnumber(L, (lua_Number)(cap_now() - movement->deadline) / CAP_SECOND);
    lua_setfield(L, -2, "overdue");
    if (movement->worked_at) {
        lua_pushnumber(L, (lua_Number)movement->worked_at / CAP_SECOND);
        lua_setfield(L, -2, "worked_at");
    }
    lua_newtable(L);
    for (unsigned i = 0; i < movement->members_used && i < CAP_MEMBERS; i++) {
        if (cudev_account_is_locked(account, &movement->members[i].alive)) {
            push_member(L, &movement->members[i], current_order);
            lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
        }
    }
    lua_setfield(L, -2, "members");
    return 1;
}

static int real_path(lua_State *L)
{
    char resolved[PATH_MAX];
    if (!realpath(luaL_checkstring(L, 1), resolved))
        return push_problem(L, strerror(errno));
    lua_pushstring(L, resolved);
    return 1;
}

static int gains_privileges(lua_State *L)
{
    const char *path = luaL_checkstring(L, 1);
    struct stat file;
    struct statvfs mount;
    if (access(path, X_OK) != 0 || stat(path, &file) != 0 || !S_ISREG(file.st_mode) ||
        statvfs(path, &mount) != 0)
        return 0;
    bool gains = (file.st_mode & S_ISUID && file.st_uid != getuid()) ||
                 (file.st_mode & S_ISGID && file.st_gid != getgid()) ||
                 (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0);
    lua_pushboolean(L, gains && !(mount.f_flag & ST_NOSUID));
    return 1;
}

int luaopen_cudev_cap_account(lua_State *L)
{
    static const luaL_Reg methods[] = {{"keep", keep},
                                       {"counted", counted},
                                       {"entries", entries},
                                       {"correct", correct},
                                       {"close", close_account},
                                       {"order", order},
                                       {"set_borrowing", set_borrowing},
                                       {"announce", announce},
                                       {"movement", read_movement},
                                       {"__close", close_account},
                                       {"__gc", close_account},
                                       {NULL, NULL}};
    static const luaL_Reg functions[] = {{"create", create},
                                         {"open", open_account},
                                         {"real_path", real_path},
                                         {"gains_privileges", gains_privileges},
                                         {NULL, NULL}};
    luaL_newmetatable(L, ACCOUNT_TYPE);
    luaL_setfuncs(L, methods, 0);
    lua_pushvalue(L, -1);
    lua_setfield(L, -2, "__index");
    luaL_newlib(L, functions);
    set_boolean(L, "has_gate", CAP_HAS_GATE);
#ifdef __GLIBC__
    set_boolean(L, "has_auditing", true);
#endif
    return 1;
}
