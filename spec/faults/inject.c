/* Makes the nth backend call, host allocation or Lua allocation fail, and counts what
 * is held. It is linked into a build of the module by faults.mk, and serves one thread. */
#include <dirent.h>
#include <errno.h>
#include <lauxlib.h>
#include <locale.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "backend/replay/replay.h"

typedef enum { BACKEND, HOST, LUA, NOTHING } source;

static struct {
    source source;
    lua_Integer countdown;
    bool lasting;       /* every later call fails too */
    const char *struck; /* the first call that failed */
} fault = {.source = NOTHING};

static struct {
    lua_Integer allocations, mapped_bytes, contexts, entered;
} held;

static bool strikes(source from, const char *call)
{
    if (from != fault.source || --fault.countdown > 0 || (fault.countdown < 0 && !fault.lasting))
        return false;
    /* A GPU that is full still does everything else. */
    if (fault.struck && !strcmp(fault.struck, "alloc") && strcmp(call, "alloc") != 0)
        return false;
    fault.struck = fault.struck ? fault.struck : call;
    errno = ENOMEM;
    return true;
}

#define WRAP(name) __typeof__(name) __real_##name, __wrap_##name

/* The host's allocations */

WRAP(malloc);
WRAP(calloc);
WRAP(realloc);
WRAP(strdup);
WRAP(free);
WRAP(mmap);
WRAP(munmap);
WRAP(tsearch);
WRAP(newlocale);
WRAP(freelocale);
WRAP(fopen);
WRAP(opendir);
WRAP(open_memstream);

#define UNLESS_STRUCK(name, ...) (strikes(HOST, #name) ? NULL : __real_##name(__VA_ARGS__))

static void *counted(void *memory)
{
    held.allocations += memory != NULL;
    return memory;
}

void *__wrap_malloc(size_t bytes)
{
    return counted(UNLESS_STRUCK(malloc, bytes));
}

void *__wrap_calloc(size_t count, size_t size)
{
    return counted(UNLESS_STRUCK(calloc, count, size));
}

void *__wrap_realloc(void *memory, size_t bytes)
{
    return memory ? UNLESS_STRUCK(realloc, memory, bytes) : counted(UNLESS_STRUCK(realloc, NULL, bytes));
}

char *__wrap_strdup(const char *text)
{
    return counted(UNLESS_STRUCK(strdup, text));
}

void __wrap_free(void *memory)
{
    held.allocations -= memory != NULL;
    __real_free(memory);
}

void *__wrap_mmap(void *at, size_t bytes, int protection, int flags, int fd, off_t offset)
{
    void *memory = strikes(HOST, "mmap") ? MAP_FAILED : __real_mmap(at, bytes, protection, flags, fd, offset);
    held.mapped_bytes += memory == MAP_FAILED ? 0 : (lua_Integer)bytes;
    return memory;
}

int __wrap_munmap(void *memory, size_t bytes)
{
    held.mapped_bytes -= (lua_Integer)bytes;
    return __real_munmap(memory, bytes);
}

void *__wrap_tsearch(const void *key, void **root, int (*compare)(const void *, const void *))
{
    return UNLESS_STRUCK(tsearch, key, root, compare);
}

locale_t __wrap_newlocale(int mask, const char *name, locale_t base)
{
    return counted(UNLESS_STRUCK(newlocale, mask, name, base));
}

void __wrap_freelocale(locale_t locale)
{
    held.allocations--;
    __real_freelocale(locale);
}

FILE *__wrap_fopen(const char *path, const char *mode)
{
    return UNLESS_STRUCK(fopen, path, mode);
}

DIR *__wrap_opendir(const char *path)
{
    return UNLESS_STRUCK(opendir, path);
}

/* What is counted is its text, which the caller frees. */
FILE *__wrap_open_memstream(char **text, size_t *bytes)
{
    return counted(UNLESS_STRUCK(open_memstream, text, bytes));
}

/* The backend's calls. One that fails does none of its work. */

static cudev_backend_ops replay, faulty;

#define CALL(name, code, ...) \
    (strikes(BACKEND, #name) ? cudev_error_set(err, code, "injected failure") : replay.name(__VA_ARGS__, err))

#define UNPACK(...) __VA_ARGS__

/* clang-format off */
#define PLAIN_CALLS(X) \
    X(start, (cudev_backend *b, double timeout, int *count), b, timeout, count) \
    X(identify, (cudev_backend *b, int ordinal, cudev_identity *out), b, ordinal, out) \
    X(can_run, (cudev_backend *b, int ordinal), b, ordinal) \
    X(sync, (cudev_context *c), c) \
    X(follow, (cudev_context *c, void *stream, bool reverse), c, stream, reverse) \
    X(clock, (cudev_context *c, double *seconds), c, seconds) \
    X(allow_peer, (cudev_context *c, int peer), c, peer) \
    X(check_pointer, (cudev_context *c, const void *memory, size_t bytes), c, memory, bytes) \
    X(copy, (cudev_context *c, void *to, const void *from, size_t n, cudev_context *s), c, to, from, n, s) \
    X(fill, (cudev_context *c, cudev_dtype t, void *out, int64_t n, uint64_t bits), c, t, out, n, bits) \
    X(random, (cudev_context *c, cudev_dtype t, void *out, int64_t n, uint64_t seed), c, t, out, n, seed) \
    X(reduce, (cudev_context *c, const cudev_reduction *work), c, work) \
    X(answer, (cudev_context *c, cudev_answer *out), c, out) \
    X(poll, (cudev_context *c, const cudev_mailbox *box, bool *ready, cudev_answer *out), c, box, ready, out) \
    X(assign, (cudev_context *c, const cudev_formula *f, void *out, int64_t n), c, f, out, n) \
    X(compile, (cudev_context *c, const char *s, const char *n, const cudev_signature *p, void **k), c, s, n, p, k) \
    X(launch, (cudev_context *c, void *kernel, cudev_kernel_call *call), c, kernel, call) \
    X(matmul, (cudev_context *c, const cudev_product *product), c, product) \
    X(multiply, (cudev_context *c, cudev_dtype t, void *y, const void *x, int64_t n), c, t, y, x, n) \
    X(scale, (cudev_context *c, cudev_dtype t, void *y, double a, int64_t n), c, t, y, a, n) \
    X(axpy, (cudev_context *c, cudev_dtype t, void *y, double a, const void *x, int64_t n), c, t, y, a, x, n) \
    X(spmv, (cudev_context *c, const cudev_csr *m, void *p, void *w, const void *x, void *y), c, m, p, w, x, y)
/* clang-format on */

#define DEFINE(name, parameters, ...)                                      \
    static cudev_status faulty_##name(UNPACK parameters, cudev_error *err) \
    {                                                                      \
        return CALL(name, CUDEV_DEVICE_FAULT, __VA_ARGS__);                \
    }
PLAIN_CALLS(DEFINE)

static cudev_status faulty_open(cudev_backend *backend, int ordinal, cudev_context **out, cudev_error *err)
{
    CUDEV_TRY(CALL(open, CUDEV_DEVICE_FAULT, backend, ordinal, out));
    held.contexts++;
    return CUDEV_OK;
}

static void faulty_close(cudev_context *context)
{
    held.contexts--;
    replay.close(context);
}

static cudev_status faulty_enter(cudev_context *context, cudev_error *err)
{
    CUDEV_TRY(CALL(enter, CUDEV_DEVICE_FAULT, context));
    held.entered++;
    return CUDEV_OK;
}

static void faulty_leave(cudev_context *context)
{
    held.entered--;
    replay.leave(context);
}

static cudev_status faulty_alloc(cudev_context *context, size_t bytes, bool pinned, void **out,
                                 cudev_error *err)
{
    return CALL(alloc, CUDEV_OUT_OF_MEMORY, context, bytes, pinned, out);
}

/* Replay needs neither a plan nor room to work in. A GPU does, and both could leak. */
static cudev_status faulty_plan_spmv(cudev_context *context, const cudev_csr *matrix, void **plan,
                                     size_t *work_bytes, cudev_error *err)
{
    CUDEV_TRY(CALL(plan_spmv, CUDEV_DEVICE_FAULT, context, matrix, plan, work_bytes));
    *work_bytes = 4096;
    *plan = __wrap_malloc(1);
    return *plan ? CUDEV_OK : cudev_error_no_host_memory(err);
}

WRAP(cudev_replay_new);

cudev_status __wrap_cudev_replay_new(const cudev_replay_device *devices, int count, const int *peers,
                                     size_t peer_count, cudev_backend **out, cudev_error *err)
{
    CUDEV_TRY(__real_cudev_replay_new(devices, count, peers, peer_count, out, err));
    faulty = replay = *(*out)->ops;
#define INSTALL(name, ...) faulty.name = faulty_##name;
    PLAIN_CALLS(INSTALL)
    faulty.open = faulty_open;
    faulty.close = faulty_close;
    faulty.enter = faulty_enter;
    faulty.leave = faulty_leave;
    faulty.alloc = faulty_alloc;
    faulty.plan_spmv = faulty_plan_spmv;
    faulty.drop_plan = __wrap_free;
    (*out)->ops = &faulty;
    return CUDEV_OK;
}

/* Lua's allocations */

static lua_Alloc lua_allocator;

/* Lua collects and then asks once more, so the same request must be refused twice. */
static void *faulty_allocator(void *data, void *memory, size_t old_bytes, size_t bytes)
{
    static size_t refused;
    if (bytes > (memory ? old_bytes : 0)) {
        bool is_retry = fault.struck && refused == bytes;
        refused = !is_retry && strikes(LUA, "lua_Alloc") ? bytes : 0;
        if (is_retry || refused)
            return NULL;
    }
    return lua_allocator(data, memory, old_bytes, bytes);
}

/* run(source, n, lasting, work) gives the call that failed or nil, the number of calls, and what pcall does.
 */
static int run(lua_State *L)
{
    source from = (source)luaL_checkoption(L, 1, NULL, (const char *[]){"backend", "host", "lua", NULL});
    lua_Integer n = luaL_checkinteger(L, 2);
    lua_settop(L, 4);
    fault = (__typeof__(fault)){.source = from, .countdown = n, .lasting = lua_toboolean(L, 3)};

    void *data;
    lua_allocator = lua_getallocf(L, &data);
    lua_setallocf(L, from == LUA ? faulty_allocator : lua_allocator, data);
    int status = lua_pcall(L, 0, 1, 0);
    lua_setallocf(L, lua_allocator, data);
    fault.source = NOTHING;

    lua_pushstring(L, fault.struck);
    lua_pushinteger(L, n - fault.countdown);
    lua_pushboolean(L, status == LUA_OK);
    lua_pushvalue(L, 4);
    return 4;
}

/* Hidden ones too. */
static int count_files(lua_State *L)
{
    DIR *folder = __real_opendir(luaL_checkstring(L, 1));
    luaL_argcheck(L, folder, 1, "cannot read the folder");
    lua_Integer count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    lua_pushinteger(L, count - 2);
    return 1;
}

static int what_is_held(lua_State *L)
{
    lua_newtable(L);
#define GIVE(name) (lua_pushinteger(L, held.name), lua_setfield(L, -2, #name))
    GIVE(allocations);
    GIVE(mapped_bytes);
    GIVE(contexts);
    GIVE(entered);
    return 1;
}

__attribute__((visibility("default"))) int luaopen_cudev_faults(lua_State *L);

int luaopen_cudev_faults(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"run", run}, {"count_files", count_files}, {"held", what_is_held}, {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
