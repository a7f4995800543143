/* Loads and starts the CUDA driver, and turns its results into cudev's errors. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "backend/cuda/cuda.h"
#include "base/deadline.h"
#include "base/forks.h"

cudev_driver_calls cudev_cu;

static void *library;
static const char *missing;

static void load_once(void)
{
    cudev_driver_calls *table = &cudev_cu;
    library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (library) {
        CUDEV_DRIVER_CALLS(CUDEV_FIND_CALL)
    }
}

cudev_status cudev_cuda_load(void **handle, cudev_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    *handle = library;
    if (!library)
        return cudev_error_set(err, CUDEV_NO_DRIVER, "no NVIDIA driver (libcuda.so.1 is not installed)");
    if (missing)
        return cudev_error_set(err, CUDEV_UNSUPPORTED,
                               "the NVIDIA driver is older than CUDA 11.4 (it has no %s)", missing);
    return CUDEV_OK;
}

static const char *result_text(CUresult result)
{
    const char *text = NULL;
    cudev_cu.cuGetErrorString(result, &text);
    return text ? text : "unknown error";
}

/* After one of these the driver refuses all further work in the process. */
static bool is_fault(CUresult result)
{
    switch (result) {
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
    case CUDA_ERROR_CONTAINED:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_TENSOR_MEMORY_LEAK:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case CUDA_ERROR_EXTERNAL_DEVICE:
        return true;
    default:
        return result >= CUDA_ERROR_HARDWARE_STACK_ERROR && result <= CUDA_ERROR_LAUNCH_FAILED;
    }
}

/* These say that the driver or the GPU cannot do what was asked, or cannot run the kernels as they were
 * built. */
static bool is_unsupported(CUresult result)
{
    switch (result) {
    case CUDA_ERROR_INVALID_IMAGE:
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_PEER_ACCESS_UNSUPPORTED:
    case CUDA_ERROR_INVALID_PTX:
    case CUDA_ERROR_JIT_COMPILER_NOT_FOUND:
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
    case CUDA_ERROR_JIT_COMPILATION_DISABLED:
    case CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES:
    case CUDA_ERROR_NOT_SUPPORTED:
        return true;
    default:
        return false;
    }
}

static _Atomic CUresult fault;

cudev_status cudev_cuda_explain(CUresult result, const char *call, cudev_error *err)
{
    cudev_status status = CUDEV_DRIVER_ERROR;
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
        status = CUDEV_OUT_OF_MEMORY;
    } else if (result == CUDA_ERROR_DEVICE_UNAVAILABLE || result == CUDA_ERROR_INVALID_DEVICE) {
        status = CUDEV_NO_DEVICE;
    } else if (is_unsupported(result)) {
        status = CUDEV_UNSUPPORTED;
    } else if (is_fault(result)) {
        fault = result;
        status = CUDEV_DEVICE_FAULT;
    }
    return cudev_error_set(err, status, "%s (error %u from %s)", result_text(result), result, call);
}

cudev_status cudev_cuda_earlier_fault(cudev_error *err)
{
    CUresult result = fault;
    if (result == CUDA_SUCCESS)
        return CUDEV_OK;
    return cudev_error_set(err, CUDEV_DEVICE_FAULT,
                           "a GPU faulted earlier, which lasts until the process ends: %s",
                           result_text(result));
}

static _Atomic CUresult start_result;
static atomic_uint started_in; /* the fork generation; 0 before cuInit has returned */

static void initialise(void *unused)
{
    (void)unused;
    cudev_deadline_note("cuInit");
    start_result = cudev_cu.cuInit(0);
    started_in = cudev_fork_generation();
}

static cudev_status explain_start(CUresult result, cudev_error *err)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (result == CUDA_ERROR_STUB_LIBRARY)
        return cudev_error_set(err, CUDEV_NO_DRIVER, "no NVIDIA driver (libcuda.so.1 is the toolkit's stub)");
    if (result != CUDA_ERROR_NO_DEVICE && result != CUDA_ERROR_INVALID_DEVICE)
        return cudev_error_set(err, CUDEV_NO_DRIVER, "CUDA does not start: %s (error %u from cuInit)",
                               result_text(result), result);
    if (visible)
        return cudev_error_set(err, CUDEV_NO_DEVICE, "CUDA sees no GPU with CUDA_VISIBLE_DEVICES=\"%s\"",
                               visible);
    return cudev_error_set(err, CUDEV_NO_DEVICE, "CUDA sees no GPU");
}

cudev_status cudev_cuda_start(cudev_backend *backend, double timeout, int *count, cudev_error *err)
{
    (void)backend;
    void *handle;
    CUDEV_TRY(cudev_cuda_load(&handle, err));
    if (!started_in)
        CUDEV_TRY(cudev_deadline_run((cudev_job){.run = initialise}, timeout, err));
    if (started_in != cudev_fork_generation())
        return cudev_error_set(
            err, CUDEV_UNSUPPORTED,
            "CUDA was started before this process was forked, and cannot be used in the child");
    CUresult result = start_result;
    if (result == CUDA_SUCCESS)
        result = cudev_cu.cuDeviceGetCount(count);
    if (result == CUDA_SUCCESS && *count == 0)
        result = CUDA_ERROR_NO_DEVICE;
    return result == CUDA_SUCCESS ? CUDEV_OK : explain_start(result, err);
}
