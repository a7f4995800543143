/* The Kernel userdata: a user's CUDA C++, compiled by m:kernel and launched by a call. */
#include <string.h>

#include "lua/binding.h"

#define KERNEL "cudev.Kernel"

enum { MANAGER = 1, NAME = 2 }; /* its user values */

typedef struct {
    void *function; /* the backend's */
    cudev_signature signature;
} kernel;

/* Each type, and then each with a star. */
static const char *const parameter_names[] = {"f16",   "bf16", "f32",  "f64",  "i32",  "i64", "u8", "f16*",
                                              "bf16*", "f32*", "f64*", "i32*", "i64*", "u8*", NULL};

static void check_signature(lua_State *L, int index, cudev_signature *out)
{
    luaL_checktype(L, index, LUA_TTABLE);
    lua_Integer count = luaL_len(L, index);
    luaL_argcheck(L, count <= CUDEV_MOST_PARAMETERS, index, "a kernel may have 64 parameters");
    luaL_argcheck(L, !cudev_lua_push_stray_key(L, index, CUDEV_LIST_OF_VALUES, count), index,
                  "the parameters must be a list, such as { \"f32*\", \"i64\" }");
    for (out->count = 0; out->count < count; out->count++) {
        lua_geti(L, index, out->count + 1);
        const char *name = luaL_tolstring(L, -1, NULL);
        int found = 0;
        while (parameter_names[found] && strcmp(name, parameter_names[found]) != 0)
            found++;
        if (!parameter_names[found])
            luaL_argerror(L, index,
                          lua_pushfstring(
                              L,
                              "parameter %d is \"%s\", not a type such as \"f32\", or \"f32*\" for an array",
                              out->count + 1, name));
        out->parameters[out->count].dtype = found % CUDEV_DTYPE_COUNT;
        out->parameters[out->count].is_array = found >= CUDEV_DTYPE_COUNT;
        lua_pop(L, 2);
    }
}

static const char *check_text(lua_State *L, int index)
{
    luaL_checktype(L, index, LUA_TSTRING);
    const char *text = lua_tostring(L, index);
    luaL_argcheck(L, strlen(text) == lua_rawlen(L, index), index, "it holds a NUL");
    return text;
}

static int compile(lua_State *L)
{
    cudev_lua_check_no_more(L, 4);
    cudev_lua_check_manager(L, 1);
    const char *source = check_text(L, 2), *name = check_text(L, 3);
    if (!strncmp(source, "\xef\xbb\xbf", 3)) /* the byte order mark that some editors save */
        source += 3;
    lua_settop(L, 4);
    kernel *made = lua_newuserdatauv(L, sizeof *made, 2);
    check_signature(L, 4, &made->signature);
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, -2, MANAGER);
    lua_pushvalue(L, 3);
    lua_setiuservalue(L, -2, NAME);
    luaL_setmetatable(L, KERNEL);

    cudev_manager *manager = cudev_lua_check_manager(L, 1);
    cudev_error err;
    cudev_status status = cudev_manager_enter(manager, &err);
    if (status == CUDEV_OK) {
        status =
            manager->ops->compile(manager->context, source, name, &made->signature, &made->function, &err);
        cudev_manager_leave(manager);
    }
    if (status == CUDEV_OK)
        return 1;
    cudev_error_wrap(&err, "cannot compile %s", name);
    return cudev_lua_fail(L, &err);
}

const luaL_Reg cudev_lua_manager_kernels[] = {{"kernel", compile}, {NULL, NULL}};

/* In a call, the Kernel is the first argument and the launch's options the second. */
enum { FIRST_ARGUMENT = 3 };

static const char *name_of(lua_State *L)
{
    lua_getiuservalue(L, 1, NAME);
    return lua_tostring(L, -1);
}

static int check_count(lua_State *L, const char *key, int least, int most)
{
    int whole = 0, type = lua_getfield(L, 2, key);
    if (type == LUA_TNIL && least == 0)
        return 0;
    lua_Integer count = type == LUA_TNUMBER ? lua_tointegerx(L, -1, &whole) : 0;
    if (!whole || count < least || count > most)
        luaL_error(L, "%s must be a whole number from %d to %d, got %s", key, least, most,
                   luaL_tolstring(L, -1, NULL));
    return (int)count;
}

_Noreturn static void refuse_argument(lua_State *L, int position, const char *problem)
{
    luaL_error(L, "argument %d of %s: %s", position + 1, name_of(L), problem);
    __builtin_unreachable();
}

static const cudev_array *check_array_argument(lua_State *L, int position, cudev_dtype dtype,
                                               const cudev_manager *manager)
{
    int index = FIRST_ARGUMENT + position;
    const cudev_lua_array *shaped = cudev_lua_test_tagged(L, index, CUDEV_ARRAY);
    const cudev_array *array = shaped ? &shaped->array : NULL;
    const char *wanted = cudev_dtype_names[dtype];
    cudev_error err;
    if (cudev_lua_test_tagged(L, index, CUDEV_EXPRESSION))
        cudev_error_format(&err, "an array of %s was expected, got an expression", wanted);
    else if (!array)
        cudev_error_format(&err, "an array of %s was expected, got %s", wanted, luaL_typename(L, index));
    else if (!cudev_array_is_open(array))
        cudev_error_format(&err, "%s", cudev_array_why_closed(array));
    else if (array->dtype != dtype)
        cudev_error_format(&err, "an array of %s was expected, got one of %s", wanted,
                           cudev_dtype_names[array->dtype]);
    else if (cudev_array_manager(array) != manager)
        cudev_error_format(&err, "the array is on GPU %d, and the kernel on GPU %d",
                           cudev_array_manager(array)->ordinal, manager->ordinal);
    else if (cudev_array_check_writable(array, &err) == CUDEV_OK)
        return array;
    refuse_argument(L, position, err.message);
}

static int launch(lua_State *L)
{
    static const char *const names[] = {"blocks", "threads", "shared", NULL};
    enum { MOST_THREADS = 1024 };
    const kernel *self = luaL_checkudata(L, 1, KERNEL);
    const cudev_signature *signature = &self->signature;
    int given = lua_gettop(L) - FIRST_ARGUMENT + 1;
    if (!lua_istable(L, 2))
        return luaL_error(L, "a launch starts with a table, such as { blocks = 132, threads = 256 }");
    cudev_lua_check_options(L, 2, names);
    if (given != signature->count)
        return luaL_error(L, "%s takes %d arguments, got %d", name_of(L), signature->count, given);
    cudev_kernel_call call = {check_count(L, "blocks", 1, INT32_MAX),
                              check_count(L, "threads", 1, MOST_THREADS),
                              .shared_bytes = check_count(L, "shared", 0, INT32_MAX)};
    lua_getiuservalue(L, 1, MANAGER);
    cudev_manager *manager = cudev_lua_to_manager(L, -1);
    if (!manager)
        return luaL_error(L, "the kernel's manager is closed, or this process is a fork");

    cudev_operand values[CUDEV_MOST_PARAMETERS];
    const cudev_array *arrays[CUDEV_MOST_PARAMETERS];
    int array_count = 0;
    for (int i = 0; i < signature->count; i++) {
        cudev_dtype dtype = signature->parameters[i].dtype;
        call.arguments[i] = &values[i];
        if (signature->parameters[i].is_array) {
            arrays[array_count] = check_array_argument(L, i, dtype, manager);
            values[i].data = arrays[array_count++]->data;
        } else if (!cudev_lua_try_store(L, FIRST_ARGUMENT + i, dtype, &values[i], 0)) {
            refuse_argument(L, i, cudev_lua_push_misfit(L, FIRST_ARGUMENT + i, dtype));
        }
    }
    cudev_error err;
    cudev_lua_require_ok(L, cudev_arrays_begin(manager, arrays, array_count, &err), &err);
    cudev_status status = manager->ops->launch(manager->context, self->function, &call, &err);
    cudev_lua_require_ok(L, cudev_arrays_end(manager, arrays, array_count, status, &err), &err);
    for (int i = 0; i < array_count; i++) /* nothing says which of them it only reads */
        cudev_lua_require_ok(L, cudev_array_note_write(arrays[i], &err), &err);
    return 0;
}

static int to_string(lua_State *L)
{
    luaL_checkudata(L, 1, KERNEL);
    lua_pushfstring(L, "Kernel %s", name_of(L));
    return 1;
}

void cudev_lua_open_kernel(lua_State *L)
{
    static const luaL_Reg metamethods[] = {{"__call", launch}, {"__tostring", to_string}, {NULL, NULL}};
    cudev_lua_define(L, KERNEL, metamethods, (const luaL_Reg *[]){NULL}, NULL);
}
