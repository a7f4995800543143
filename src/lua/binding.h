/* Shared by the bindings.
 *
 * Any Lua call that allocates may raise, and may run a finaliser that closes a manager or an array. So a
 * userdata is born closed and only then owns something, and pointers are fetched after the last allocation.
 */
#ifndef CUDEV_LUA_BINDING_H
#define CUDEV_LUA_BINDING_H

#include <lauxlib.h>
#include <lua.h>

#include "core/compute/reduce.h"
#include "core/compute/sparse.h"
#include "core/memory/array.h"

#define CUDEV_DEVICE "cudev.Device"
#define CUDEV_PCI "cudev.PciLocation"
#define CUDEV_MATRIX "cudev.Matrix"

/* Managers, Arrays and Expressions are checked on every fast path, and looking their metatables up by name
 * would make scratch a fifth slower. So their userdata start with the address of their type's name. */
extern const char CUDEV_MANAGER[], CUDEV_ARRAY[], CUDEV_EXPRESSION[];

static inline void *cudev_lua_test_tagged(lua_State *L, int index, const char *type)
{
    const char **tag = lua_touserdata(L, index);
    return tag && lua_rawlen(L, index) >= sizeof *tag && *tag == type ? tag : NULL;
}

static inline void *cudev_lua_check_tagged(lua_State *L, int index, const char *type)
{
    void *object = cudev_lua_test_tagged(L, index, type);
    if (!object) {
        luaL_typeerror(L, index, type);
        __builtin_unreachable();
    }
    return object;
}

/* In the table on top of the stack. */
static inline void cudev_lua_set_integer(lua_State *L, const char *key, lua_Integer value)
{
    lua_pushinteger(L, value);
    lua_setfield(L, -2, key);
}

/* errors.c */

/* Returns nil, message, CODE. */
int cudev_lua_fail(lua_State *L, const cudev_error *err);
int cudev_lua_true_or_failure(lua_State *L, cudev_status status, const cudev_error *err);

/* Unless `status` is CUDEV_OK, raises "message (CODE)". */
void cudev_lua_require_ok(lua_State *L, cudev_status status, const cudev_error *err);

/* Pushes and returns: unknown <what> "<name>", and then the nearest of `names` if it is near, or else all of
 * them if they are few. `names` ends with NULL. */
const char *cudev_lua_push_unknown(lua_State *L, const char *what, const char *name,
                                   const char *const *names);

/* arguments.c */

/* The position of the argument in `names`; `otherwise` stands in for none, unless it is NULL. */
int cudev_lua_check_name(lua_State *L, int index, const char *what, const char *otherwise,
                         const char *const *names);
cudev_dtype cudev_lua_check_dtype(lua_State *L, int index);

/* Raises for any argument after the one at `last`, nil apart: it would be ignored, whatever it asks for. */
void cudev_lua_check_no_more(lua_State *L, int last);

/* The same, but after a string it lets the count of string.gsub pass, as in a:save(path:gsub(...)). */
void cudev_lua_check_no_more_after_text(lua_State *L, int last);

/* Pushes and returns, as text, a key that reading the table from 1 to `length` would wrongly pass over; or
 * NULL. */
typedef enum { CUDEV_LIST_OF_VALUES, CUDEV_LIST_OF_LENGTHS } cudev_lua_list;
const char *cudev_lua_push_stray_key(lua_State *L, int index, cudev_lua_list kind, lua_Integer length);

/* A length or a list of dimensions; returns the number of elements. */
int64_t cudev_lua_check_shape(lua_State *L, int index, cudev_dtype dtype, cudev_shape *shape);

/* True for a table with no key outside `names`, false for none; raises for anything else. */
bool cudev_lua_check_options(lua_State *L, int index, const char *const *names);

/* A light userdata or an integer address. */
void *cudev_lua_check_pointer(lua_State *L, int index, const char *what);
const char *cudev_lua_check_path(lua_State *L, int index);

/* userdata.c */

/* Pushes zeroed memory for Lua to collect. */
void *cudev_lua_push_buffer(lua_State *L, size_t bytes);

/* The same, for a resource that one call holds: `release` runs when the call returns or raises, and perhaps
 * again. */
void *cudev_lua_push_guard(lua_State *L, size_t bytes, lua_CFunction release);

/* Makes a metatable. Its __index looks in `methods`, then calls `field` (if any) with the object and the key.
 */
void cudev_lua_define(lua_State *L, const char *type, const luaL_Reg *metamethods,
                      const luaL_Reg *const *methods, lua_CFunction field);

/* state.c: what each Lua state sees. */

cudev_backend *cudev_lua_backend(lua_State *L);

/* Push tables by ordinal, which start afresh when the backend changes. */
void cudev_lua_push_devices(lua_State *L);
void cudev_lua_push_managers(lua_State *L);

/* device.c */

void cudev_lua_push_device(lua_State *L, int ordinal);

/* From anything that cudev.device takes. */
cudev_status cudev_lua_to_ordinal(lua_State *L, int index, int *ordinal, cudev_error *err);

/* objects.c */

typedef struct {
    const char *tag;
    cudev_manager *manager; /* NULL once closed */
} cudev_lua_manager;

typedef struct {
    const char *tag;
    cudev_array array;
    int ndim;
    int64_t dims[];
} cudev_lua_array;

/* Its user values keep its inputs alive. It owns nothing else, so it needs no finaliser. */
typedef struct {
    const char *tag;
    cudev_expression node;
    cudev_expression leaves[]; /* for the inputs that are arrays or numbers */
} cudev_lua_expression;

cudev_manager *cudev_lua_check_manager(lua_State *L, int index);

/* NULL if it is closed, or this is a forked child. */
cudev_manager *cudev_lua_to_manager(lua_State *L, int index);

/* Pushes the Manager of one that is open. */
void cudev_lua_push_manager(lua_State *L, const cudev_manager *manager);

/* Pushes a closed Array. */
cudev_lua_array *cudev_lua_push_array(lua_State *L, const cudev_shape *shape);

cudev_lua_array *cudev_lua_check_shaped(lua_State *L, int index);
static inline cudev_array *cudev_lua_check_array(lua_State *L, int index)
{
    return &cudev_lua_check_shaped(L, index)->array;
}
void cudev_lua_shape_of(const cudev_lua_array *array, cudev_shape *shape);

/* An Expression, or an Array as one, for which it uses `room`. The result's `array` is open. */
cudev_expression *cudev_lua_check_expression(lua_State *L, int index, cudev_expression *room);

cudev_sparse *cudev_lua_check_matrix(lua_State *L, int index);

/* allocate.c: `owner` is the index of a Manager, or of an Array, Expression or Matrix of one. */

/* Runs Lua's collector, and returns the manager. */
cudev_manager *cudev_lua_collect_garbage(lua_State *L, int owner);

cudev_status cudev_lua_allocate(lua_State *L, int owner, cudev_dtype dtype, int64_t count,
                                cudev_lifetime lifetime, cudev_array *out, cudev_error *err);

/* Pushes an Array and allocates for it. */
cudev_status cudev_lua_new_array(lua_State *L, int owner, cudev_dtype dtype, const cudev_shape *shape,
                                 cudev_lifetime lifetime, cudev_array **out, cudev_error *err);

/* Returns the Array on top of the stack or, after a failure, closes it and returns the failure. */
int cudev_lua_array_or_failure(lua_State *L, cudev_status status, const cudev_error *err);

/* values.c */

void cudev_lua_push_scalar(lua_State *L, cudev_dtype dtype, cudev_scalar value);

/* Stores the Lua value at `index` as element `at`; raises if it does not fit. */
void cudev_lua_store(lua_State *L, int index, cudev_dtype dtype, void *data, int64_t at);

/* The same, but it gives false; the second then pushes and returns the reason. */
bool cudev_lua_try_store(lua_State *L, int index, cudev_dtype dtype, void *data, int64_t at);
const char *cudev_lua_push_misfit(lua_State *L, int index, cudev_dtype dtype);

/* Pushes a buffer with the elements of a (nested) table, and returns it. */
void *cudev_lua_flatten(lua_State *L, int index, cudev_dtype dtype, cudev_shape *shape);

/* Pushes a buffer with the elements of an Array or an Expression, and returns it. */
void *cudev_lua_download(lua_State *L, int index);

/* Pushes the nested table of those elements. */
void cudev_lua_push_nested(lua_State *L, const cudev_shape *shape, cudev_dtype dtype, const void *data);

/* answers.c */

void cudev_lua_push_stats(lua_State *L, cudev_dtype dtype, const cudev_stats *stats);

/* `dtype` is the input's. */
void cudev_lua_push_answer(lua_State *L, cudev_op op, cudev_dtype dtype, const cudev_answer *answer);

/* reduce.c */

/* Adds every reduction to the table of methods on top of the stack. */
void cudev_lua_add_reductions(lua_State *L);

/* files.c */

/* m:load */
int cudev_lua_load(lua_State *L);

/* pending.c */

/* Starts the reduction, and pushes its Pending. */
void cudev_lua_push_pending(lua_State *L, const cudev_question *question);

/* notation.c */

/* Pushes text such as "f32[3x4]". */
void cudev_lua_push_type(lua_State *L, cudev_dtype dtype, int ndim, const int64_t *dims);

/* Pushes an expression in the usual notation. */
void cudev_lua_push_notation(lua_State *L, const cudev_expression *expression);

/* descriptors.c */

/* Takes a number, or an open Lua file. */
int cudev_lua_check_descriptor(lua_State *L, int index);

/* Methods that other files add to the Manager and the Array. */
extern const luaL_Reg cudev_lua_manager_arrays[], cudev_lua_manager_matrices[], cudev_lua_manager_imports[];
extern const luaL_Reg cudev_lua_manager_kernels[];
extern const luaL_Reg cudev_lua_array_arithmetic[], cudev_lua_array_exports[];

/* Each defines its types and adds its functions to the module's table, which is on top of the stack. */
void cudev_lua_open_errors(lua_State *L);
void cudev_lua_open_guest(lua_State *L);
void cudev_lua_open_state(lua_State *L);
void cudev_lua_open_pci(lua_State *L);
void cudev_lua_open_device(lua_State *L);
void cudev_lua_open_manager(lua_State *L);
void cudev_lua_open_array(lua_State *L);
void cudev_lua_open_expression(lua_State *L);
void cudev_lua_open_pending(lua_State *L);
void cudev_lua_open_kernel(lua_State *L);
void cudev_lua_open_matrix(lua_State *L);
void cudev_lua_open_files(lua_State *L);
void cudev_lua_open_probe(lua_State *L);
void cudev_lua_open_ledger(lua_State *L);
void cudev_lua_open_system(lua_State *L);
void cudev_lua_open_sandbox(lua_State *L);

/* These add to core.system, which is on top of the stack. */
void cudev_lua_open_process(lua_State *L);
void cudev_lua_open_descriptors(lua_State *L);
void cudev_lua_open_limits(lua_State *L);

__attribute__((visibility("default"))) int luaopen_cudev_core(lua_State *L);

#endif
