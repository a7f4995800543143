#include "cap/cuda/entry_points.h"

#include <string.h>

#include "cap/cuda/driver.h"
#include "cap/loader/program.h"
#include "cap/pause/job.h"
#include "cap/pause/stubs.h"
#include "cap/support/say.h"

#define HOOKED(name, parameters) {#name, (void **)&real.name, (void *)hook_##name, false, false},
#define PAUSE_HOOKED(name, parameters) {#name, (void **)&real.name, (void *)hook_##name, false, true},
#define NEEDED(name, parameters) {#name, (void **)&real.name, NULL, true, false},
#define PAUSE_NEEDED(name, parameters) {#name, (void **)&real.name, NULL, true, true},
#define NEWER(name, parameters) {#name, (void **)&real.name, NULL, false, false},

static const struct {
    const char *name;
    void **real, *hook;
    bool needed, is_for_pausing;
} calls[] = {CAP_HOOKED_CALLS(HOOKED) CAP_PAUSE_HOOKED_CALLS(PAUSE_HOOKED) CAP_NEEDED_CALLS(NEEDED)
                 CAP_PAUSE_NEEDED_CALLS(PAUSE_NEEDED) CAP_NEWER_CALLS(NEWER)};

enum { CALL_COUNT = sizeof calls / sizeof *calls };

static bool applies(int call)
{
    return cap_is_movable || !calls[call].is_for_pausing;
}

/* A needed call that this driver does not have. */
static const char *lacking;

void cap_learn_cuda(const struct link_map *library)
{
    lacking = NULL;
    cap_learn_job();
    cap_learn_program(library);
    for (int i = 0; i < CALL_COUNT; i++) {
        *calls[i].real = cap_find_function(library, calls[i].name);
        if (calls[i].needed && applies(i) && !*calls[i].real)
            lacking = calls[i].name;
    }
}

static CUresult refuse_old_driver(void)
{
    CAP_SAY_ONCE("CUDA is refused: a cap needs the driver of CUDA 11.4 or later, and this one has no ",
                 lacking);
    return CUDA_ERROR_NOT_SUPPORTED;
}

static CUresult refuse_unknown_version(void)
{
    CAP_SAY_ONCE("GPU memory is refused: the cap cannot count a call from before CUDA 3.2 or after 13.0");
    return CUDA_ERROR_NOT_SUPPORTED;
}

static bool is_version_of(const char *name, const char *call)
{
    size_t length = strcspn(name, "_");
    return strncmp(name, call, length) == 0 && !call[length];
}

static bool takes_memory(const char *name)
{
    static const char *const TAKERS[] = {
        "cuCtxCreate",     "cuDevicePrimaryCtxRetain", "cuGreenCtxCreate",
        "cuMemAlloc",      "cuMemAllocPitch",          "cuMemAllocManaged",
        "cuMemAllocAsync", "cuMemAllocFromPoolAsync",  "cuMemCreate",
        "cuArrayCreate",   "cuArray3DCreate",          "cuMipmappedArrayCreate"};
    for (size_t i = 0; i < sizeof TAKERS / sizeof *TAKERS; i++)
        if (is_version_of(name, TAKERS[i]))
            return true;
    return false;
}

/* By address, since for cuGetProcAddress one name stands for several versions. */
static void *hook_for(const void *function)
{
    for (int i = 0; i < CALL_COUNT; i++)
        if (calls[i].hook && (function == *calls[i].real || function == calls[i].hook))
            return applies(i) ? calls[i].hook : NULL;
    return NULL;
}

void *cap_replace_cuda(const char *name, void *function)
{
    if (lacking && (is_version_of(name, "cuInit") || takes_memory(name)))
        return (void *)refuse_old_driver;
    if ((lacking && !is_version_of(name, "cuGetProcAddress")) || cap_is_stub(function))
        return function;
    void *hook = hook_for(function);
    if (!hook && takes_memory(name))
        return (void *)refuse_unknown_version;
    if (hook)
        function = hook;
    return cap_is_movable ? cap_stub_for(name, function, hook != NULL) : function;
}

static CUresult replace_found(CUresult result, const char *name, void **function)
{
    if (result == CUDA_SUCCESS && function && *function)
        *function = cap_replace_cuda(name, *function);
    return result;
}

CUresult hook_cuGetProcAddress(const char *name, void **function, int version, uint64_t flags)
{
    return replace_found(real.cuGetProcAddress(name, function, version, flags), name, function);
}

CUresult hook_cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                                  unsigned *status)
{
    return replace_found(real.cuGetProcAddress_v2(name, function, version, flags, status), name, function);
}
