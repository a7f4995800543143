/* The Matrix userdata, and the Manager's methods that make one. */
#include <string.h>

#include "core/formats/matrix_market.h"
#include "lua/binding.h"

static cudev_status build(lua_State *L, cudev_sparse *matrix, cudev_host_csr *csr, cudev_dtype dtype,
                          cudev_error *err)
{
    size_t work_bytes;
    CUDEV_TRY(cudev_sparse_check(csr, err));
    CUDEV_TRY(cudev_lua_allocate(L, 1, CUDEV_I32, csr->rows + 1, CUDEV_LASTING, &matrix->offsets, err));
    CUDEV_TRY(cudev_lua_allocate(L, 1, CUDEV_I32, csr->nonzeros, CUDEV_LASTING, &matrix->columns, err));
    CUDEV_TRY(cudev_lua_allocate(L, 1, dtype, csr->nonzeros, CUDEV_LASTING, &matrix->values, err));
    CUDEV_TRY(cudev_sparse_upload(matrix, csr, &work_bytes, err));
    return cudev_lua_allocate(L, 1, CUDEV_U8, (int64_t)work_bytes, CUDEV_LASTING, &matrix->work, err);
}

/* The manager is the first argument. */
static int push_matrix(lua_State *L, cudev_host_csr *csr, cudev_dtype dtype)
{
    cudev_sparse *matrix = cudev_lua_push_buffer(L, sizeof *matrix);
    luaL_setmetatable(L, CUDEV_MATRIX);
    cudev_error err;
    if (build(L, matrix, csr, dtype, &err) == CUDEV_OK)
        return 1;
    cudev_sparse_close(matrix);
    return cudev_lua_fail(L, &err);
}

static cudev_dtype check_value_type(lua_State *L, int index, cudev_dtype otherwise)
{
    cudev_dtype dtype = lua_isnoneornil(L, index) ? otherwise : cudev_lua_check_dtype(L, index);
    if (dtype != CUDEV_F32 && dtype != CUDEV_F64)
        luaL_error(L, "a matrix holds f32 or f64, not %s", cudev_dtype_names[dtype]);
    return dtype;
}

static int free_loaded(lua_State *L)
{
    cudev_matrix_market_free(lua_touserdata(L, 1));
    return 0;
}

static int load_matrix(lua_State *L)
{
    cudev_lua_check_no_more(L, 3);
    cudev_lua_check_manager(L, 1);
    const char *path = cudev_lua_check_path(L, 2);
    cudev_dtype dtype = check_value_type(L, 3, CUDEV_F64);
    cudev_host_csr *csr = cudev_lua_push_guard(L, sizeof *csr, free_loaded);
    cudev_error err;
    return cudev_matrix_market_load(path, csr, NULL, &err) == CUDEV_OK ? push_matrix(L, csr, dtype)
                                                                       : cudev_lua_fail(L, &err);
}

static int64_t check_extent(lua_State *L, const char *key)
{
    int whole = 0;
    lua_Integer extent = lua_getfield(L, 2, key) == LUA_TNUMBER ? lua_tointegerx(L, -1, &whole) : 0;
    if (!whole || extent < 0 || extent > INT32_MAX)
        luaL_argerror(L, 2, lua_pushfstring(L, "%s must be a whole number from 0 to %d", key, INT32_MAX));
    return extent;
}

/* A list or an Array, as host memory of `dtype`. It stays on the stack. */
static void *check_list(lua_State *L, const char *key, cudev_dtype dtype, int64_t *count)
{
    cudev_shape shape;
    lua_getfield(L, 2, key);
    int index = lua_gettop(L);
    if (luaL_testudata(L, index, CUDEV_ARRAY)) {
        const cudev_array *array = cudev_lua_check_array(L, index);
        const void *source = cudev_lua_download(L, index);
        void *host = cudev_lua_push_buffer(L, (size_t)array->count * cudev_dtype_size(dtype));
        for (*count = 0; *count < array->count; ++*count) {
            cudev_lua_push_scalar(L, array->dtype, cudev_dtype_load(array->dtype, source, *count));
            cudev_lua_store(L, lua_gettop(L), dtype, host, *count);
            lua_pop(L, 1);
        }
        return host;
    }
    void *host = lua_istable(L, index) ? cudev_lua_flatten(L, index, dtype, &shape) : NULL;
    if (!host || shape.ndim != 1)
        luaL_argerror(L, 2, lua_pushfstring(L, "%s must be a list of numbers or an Array", key));
    *count = host ? shape.dims[0] : 0;
    return host;
}

static int from_csr(lua_State *L)
{
    cudev_lua_check_no_more(L, 2);
    static const char *const names[] = {"rows", "cols", "offsets", "columns", "values", "dtype", NULL};
    cudev_lua_check_manager(L, 1);
    luaL_argexpected(L, cudev_lua_check_options(L, 2, names), 2, "table");
    lua_settop(L, 2);
    lua_getfield(L, 2, "dtype");
    lua_getfield(L, 2, "values");
    cudev_dtype dtype = check_value_type(
        L, 3, luaL_testudata(L, 4, CUDEV_ARRAY) ? cudev_lua_check_array(L, 4)->dtype : CUDEV_F64);

    cudev_host_csr csr = {.rows = check_extent(L, "rows"), .cols = check_extent(L, "cols")};
    int64_t offsets, columns;
    csr.offsets = check_list(L, "offsets", CUDEV_I32, &offsets);
    csr.columns = check_list(L, "columns", CUDEV_I32, &columns);
    csr.values = check_list(L, "values", CUDEV_F64, &csr.nonzeros);
    cudev_error err;
    if (offsets != csr.rows + 1)
        cudev_error_set(&err, CUDEV_BAD_INPUT, "%lld rows need %lld offsets, not %lld", (long long)csr.rows,
                        (long long)csr.rows + 1, (long long)offsets);
    else if (columns != csr.nonzeros)
        cudev_error_set(&err, CUDEV_BAD_INPUT, "there are %lld columns for %lld values", (long long)columns,
                        (long long)csr.nonzeros);
    else
        return push_matrix(L, &csr, dtype);
    return cudev_lua_fail(L, &err);
}

const luaL_Reg cudev_lua_manager_matrices[] = {{"load_matrix", load_matrix}, {"csr", from_csr}, {NULL, NULL}};

static int spmv(lua_State *L)
{
    cudev_lua_check_no_more(L, 3);
    const cudev_sparse *matrix = cudev_lua_check_matrix(L, 1);
    const cudev_array *x = cudev_lua_check_array(L, 2), *y = cudev_lua_check_array(L, 3);
    cudev_error err;
    cudev_lua_require_ok(L, cudev_sparse_multiply(matrix, x, y, &err), &err);
    lua_settop(L, 3);
    return 1;
}

static int diagonal(lua_State *L)
{
    cudev_lua_check_no_more(L, 1);
    const cudev_sparse *matrix = cudev_lua_check_matrix(L, 1);
    cudev_shape shape = {1, {matrix->rows < matrix->cols ? matrix->rows : matrix->cols}};
    cudev_array *out;
    cudev_error err;
    cudev_status status = cudev_lua_new_array(L, 1, matrix->values.dtype, &shape, CUDEV_LASTING, &out, &err);
    cudev_lua_require_ok(L, status == CUDEV_OK ? cudev_sparse_diagonal(matrix, out, &err) : status, &err);
    return 1;
}

static int close_matrix(lua_State *L)
{
    cudev_sparse_close(luaL_checkudata(L, 1, CUDEV_MATRIX));
    return 0;
}

static int to_string(lua_State *L)
{
    const cudev_sparse *matrix = luaL_checkudata(L, 1, CUDEV_MATRIX);
    if (cudev_array_is_open(&matrix->values))
        lua_pushfstring(L, "Matrix %s[%Ix%I] on GPU %d: %I nonzeros", cudev_dtype_names[matrix->values.dtype],
                        (lua_Integer)matrix->rows, (lua_Integer)matrix->cols,
                        cudev_array_manager(&matrix->values)->ordinal, (lua_Integer)matrix->nonzeros);
    else
        lua_pushliteral(L, "Matrix (closed)");
    return 1;
}

static int field(lua_State *L)
{
    const cudev_sparse *matrix = luaL_checkudata(L, 1, CUDEV_MATRIX);
    const char *key = lua_type(L, 2) == LUA_TSTRING ? lua_tostring(L, 2) : "";
    if (!strcmp(key, "rows"))
        lua_pushinteger(L, matrix->rows);
    else if (!strcmp(key, "cols"))
        lua_pushinteger(L, matrix->cols);
    else if (!strcmp(key, "nonzeros"))
        lua_pushinteger(L, matrix->nonzeros);
    else
        lua_pushstring(L, strcmp(key, "dtype") ? NULL : cudev_dtype_names[matrix->values.dtype]);
    return 1;
}

void cudev_lua_open_matrix(lua_State *L)
{
    static const luaL_Reg metamethods[] = {
        {"__gc", close_matrix}, {"__close", close_matrix}, {"__tostring", to_string}, {NULL, NULL}};
    static const luaL_Reg methods[] = {
        {"spmv", spmv}, {"diagonal", diagonal}, {"close", close_matrix}, {NULL, NULL}};
    cudev_lua_define(L, CUDEV_MATRIX, metamethods, (const luaL_Reg *[]){methods, NULL}, field);
}
