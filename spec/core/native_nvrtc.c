/* Compiles CUDA C++ with the real NVRTC, and launches a reduction from the result:
 * require "support.native_nvrtc". */
#include <cuda.h>
#include <dlfcn.h>
#include <lauxlib.h>
#include <nvrtc.h>

#include "backend/cuda/grid.h"

int luaopen_support_native_nvrtc(lua_State *L);

static void push_output(lua_State *L, nvrtcProgram program, nvrtcResult (*get_size)(nvrtcProgram, size_t *),
                        nvrtcResult (*get)(nvrtcProgram, char *))
{
    size_t size = 1;
    get_size(program, &size);
    char *text = lua_newuserdatauv(L, size, 0);
    *text = '\0';
    get(program, text);
    lua_pushstring(L, text);
    lua_remove(L, -2);
}

/* compile(source, sm) gives the PTX or nil, and the log. Only the project's own headers can be included. */
static int compile(lua_State *L)
{
    const char *source = luaL_checkstring(L, 1);
    const char *options[] = {lua_pushfstring(L, "-arch=compute_%d", (int)luaL_checkinteger(L, 2)),
                             "-std=c++17", "--device-int128", "-I.", "-Isrc"};
    nvrtcProgram program;
    if (nvrtcCreateProgram(&program, source, "spec.cu", 0, NULL, NULL) != NVRTC_SUCCESS)
        return luaL_error(L, "NVRTC does not start");
    if (nvrtcCompileProgram(program, sizeof options / sizeof *options, options) == NVRTC_SUCCESS)
        push_output(L, program, nvrtcGetPTXSize, nvrtcGetPTX);
    else
        lua_pushnil(L);
    push_output(L, program, nvrtcGetProgramLogSize, nvrtcGetProgramLog);
    nvrtcDestroyProgram(&program);
    return 2;
}

static lua_Integer integer(lua_State *L, const char *key)
{
    lua_getfield(L, 3, key);
    lua_Integer value = luaL_checkinteger(L, -1);
    lua_pop(L, 1);
    return value;
}

static void check(lua_State *L, CUresult result, const char *call)
{
    if (result != CUDA_SUCCESS)
        luaL_error(L, "%s gave %d", call, (int)result);
}

#define CALL(name, ...) check(L, ((__typeof__(&(name)))dlsym(driver, #name))(__VA_ARGS__), #name)

/* launch(ptx, kernel, fields) runs it and waits. The fields are integers; `partials` and `tickets` are the
 * addresses of zeros. A manager of that ordinal must be open. */
static int launch(lua_State *L)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    cudev_launch parameters = {.work = {.op = integer(L, "op"),
                                        .axis = integer(L, "axis") == 1 ? CUDEV_EACH_COLUMN : CUDEV_EACH_ROW,
                                        .rows = integer(L, "rows"),
                                        .cols = integer(L, "cols"),
                                        .out = (void *)integer(L, "out")},
                               .partials = (void *)integer(L, "partials"),
                               .sequence = (unsigned)integer(L, "sequence"),
                               .team_log2 = __builtin_ctzll(integer(L, "team")),
                               .tickets = (unsigned *)integer(L, "tickets")};
    CUcontext context;
    CUmodule module;
    CUfunction kernel;
    CALL(cuDevicePrimaryCtxRetain, &context, (int)integer(L, "ordinal"));
    CALL(cuCtxPushCurrent_v2, context);
    CALL(cuModuleLoadData, &module, luaL_checkstring(L, 1));
    CALL(cuModuleGetFunction, &kernel, module, luaL_checkstring(L, 2));
    CALL(cuLaunchKernel, kernel, integer(L, "groups"), integer(L, "splits"), 1, CUDEV_BLOCK_THREADS, 1, 1, 0,
         NULL, (void *[]){&parameters}, NULL);
    CALL(cuStreamSynchronize, NULL);
    CALL(cuModuleUnload, module);
    CALL(cuCtxPopCurrent_v2, &context);
    CALL(cuDevicePrimaryCtxRelease_v2, (int)integer(L, "ordinal"));
    return 0;
}

int luaopen_support_native_nvrtc(lua_State *L)
{
    static const luaL_Reg functions[] = {{"compile", compile}, {"launch", launch}, {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
