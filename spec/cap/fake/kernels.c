/* Kernels and copies. A kernel runs as late as it may, so that whoever should have waited for it is caught.
 * "add" adds 1 to each of some words, and "endless" runs until a file exists. */
#include <stdatomic.h>
#include <unistd.h>

#include "spec/cap/fake/fake.h"

/* NOLINTBEGIN(misc-unused-parameters) */

enum { MOST_PENDING = 256 };

static struct {
    CUstream stream;
    uint32_t *words;
    size_t count;
} pending[MOST_PENDING];
static int pending_count;

static _Atomic(const char *) endless_until;

void finish_kernels(CUstream stream)
{
    int kept = 0;
    for (int i = 0; i < pending_count; i++) {
        if (stream && pending[i].stream != stream) {
            pending[kept++] = pending[i];
            continue;
        }
        for (size_t j = 0; j < pending[i].count; j++)
            pending[i].words[j]++;
    }
    pending_count = kept;
}

void await_endless_kernel(void)
{
    while (endless_until && access(endless_until, F_OK) != 0)
        usleep(1000);
}

CUresult cuModuleLoadData(void **module, const void *image)
{
    ENTER_CONTEXT;
    *module = pending;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(void *module)
{
    ENTER;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(void **function, void *module, const char *name)
{
    ENTER;
    *function = (void *)name;
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared, CUstream stream,
                        void **arguments, void **extra)
{
    ENTER_CONTEXT;
    if (strcmp(function, "endless") == 0) {
        endless_until = arguments[0];
        return CUDA_SUCCESS;
    }
    if (pending_count == MOST_PENDING)
        finish_kernels(NULL);
    pending[pending_count].stream = stream;
    pending[pending_count].words = *(uint32_t **)arguments[0];
    pending[pending_count++].count = (size_t)grid_x * block_x;
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    ENTER_CONTEXT;
    finish_kernels(stream);
    memcpy(to, (void *)from, bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes, CUstream stream)
{
    ENTER_CONTEXT;
    finish_kernels(stream);
    memcpy((void *)to, from, bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream)
{
    ENTER_CONTEXT;
    finish_kernels(stream);
    memset((void *)to, value, bytes);
    return CUDA_SUCCESS;
}

/* NOLINTEND(misc-unused-parameters) */
