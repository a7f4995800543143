/* Shared by the files of the cuda backend. It speaks to the driver directly: the CUDA runtime would keep a
 * hold of its own on each context it saw, and closing a manager could then never give a context back. */
#ifndef CUDEV_BACKEND_CUDA_CUDA_H
#define CUDEV_BACKEND_CUDA_CUDA_H

#include "backend/backend.h"
#include "backend/cuda/library_api.h"
#include "kernels/kernels.h"

typedef struct {
    CUDEV_DRIVER_CALLS(CUDEV_DECLARE_CALL)
} cudev_driver_calls;

/* Filled once cudev_cuda_load has succeeded. */
extern cudev_driver_calls cudev_cu;

typedef enum { KERNEL_FILL, KERNEL_RANDOM, KERNEL_MULTIPLY, ELEMENTWISE_KERNELS } elementwise_kernel;

/* One element type's kernels. Each member is NULL until it is first needed. */
typedef struct {
    CUmodule module;
    CUfunction reductions[CUDEV_REDUCER_COUNT][CUDEV_TRAVERSAL_COUNT], elementwise[ELEMENTWISE_KERNELS];
} cuda_image;

typedef struct {
    cudev_context base;
    int ordinal;
    CUcontext primary;
    CUstream stream;
    CUevent event;
    CUevent ticks[2];     /* the clock's last reading, and its next; NULL until it is first read */
    double clock_seconds; /* at the last */
    CUmemoryPool pool;    /* NULL where the device has no pools */
    cublasHandle_t cublas;
    cusparseHandle_t cusparse;

    cuda_image images[CUDEV_DTYPE_COUNT];
    int resident_blocks;   /* how many run at once on the whole device */
    CUdeviceptr workspace; /* the tagged partials, a cudev_second_pass, and the tickets */
    cudev_mailbox *mailbox;
    unsigned sequence;
    void *compiled; /* the kernels from NVRTC, in a tsearch tree */
} cuda_context;

static inline cuda_context *as_cuda(cudev_context *context)
{
    return (cuda_context *)context;
}
static inline CUdeviceptr device_address(const void *pointer)
{
    return (CUdeviceptr)(uintptr_t)pointer;
}

/* A CUDA version, such as 13000, as the arguments of "%d.%d". */
#define MAJOR_MINOR(version) (version) / 1000, (version) % 1000 / 10

/* Each file below calls only those above it. */

/* driver.c */
cudev_status cudev_cuda_load(void **library, cudev_error *err);
cudev_status cudev_cuda_start(cudev_backend *backend, double timeout, int *count, cudev_error *err);
cudev_status cudev_cuda_explain(CUresult result, const char *call, cudev_error *err);
cudev_status cudev_cuda_earlier_fault(cudev_error *err);

static inline cudev_status cudev_cuda_check(CUresult result, const char *call, cudev_error *err)
{
    return result == CUDA_SUCCESS ? CUDEV_OK : cudev_cuda_explain(result, call, err);
}

/* A driver call as a cudev_status; expects `err`. */
#define CU(call, ...) cudev_cuda_check(cudev_cu.call(__VA_ARGS__), #call, err)

/* The rest fill the backend table, so each has the type of its member. */
#define CUDEV_CUDA_OP(member) __typeof__(*((cudev_backend_ops *)0)->member) cudev_cuda_##member

/* devices.c */
CUDEV_CUDA_OP(driver_version);
CUDEV_CUDA_OP(identify);
CUDEV_CUDA_OP(memory);
CUDEV_CUDA_OP(attribute);
CUDEV_CUDA_OP(can_access_peer);
CUDEV_CUDA_OP(can_run);

/* context.c */
CUDEV_CUDA_OP(enter);
CUDEV_CUDA_OP(leave);
CUDEV_CUDA_OP(sync);
CUDEV_CUDA_OP(drain);
CUDEV_CUDA_OP(follow);
CUDEV_CUDA_OP(clock);

/* memory.c */
CUDEV_CUDA_OP(alloc);
CUDEV_CUDA_OP(free);
CUDEV_CUDA_OP(trim);
CUDEV_CUDA_OP(allow_peer);
CUDEV_CUDA_OP(check_pointer);
CUDEV_CUDA_OP(copy);

/* compiled.c. These give the kernel for a formula, and the parameters that it takes after its others. */
typedef struct {
    uint64_t cols, reciprocal; /* UINT64_MAX / cols */
    int64_t head;              /* how many elements come before the first pack */
    cudev_operand operands[CUDEV_MOST_STEPS];
} cudev_operands;

cudev_status cudev_cuda_find_reduction(cuda_context *context, const cudev_reduction *work,
                                       cudev_traversal traversal, CUfunction *function,
                                       cudev_operands operands[2], cudev_error *err);
cudev_status cudev_cuda_find_assignment(cuda_context *context, const cudev_formula *formula, const void *out,
                                        CUfunction *function, cudev_operands *operands, cudev_error *err);
void cudev_cuda_drop_compiled(cuda_context *context);
CUDEV_CUDA_OP(compile);

/* launch.c */
cudev_status cudev_cuda_prepare_kernels(cuda_context *context, cudev_error *err);
void cudev_cuda_drop_kernels(cuda_context *context);
CUDEV_CUDA_OP(fill);
CUDEV_CUDA_OP(random);
CUDEV_CUDA_OP(multiply);
CUDEV_CUDA_OP(reduce);
CUDEV_CUDA_OP(answer);
CUDEV_CUDA_OP(poll);
CUDEV_CUDA_OP(assign);
CUDEV_CUDA_OP(launch);

/* libraries.c */
void cudev_cuda_drop_handles(cuda_context *context);
CUDEV_CUDA_OP(find_interface);
CUDEV_CUDA_OP(handle);
CUDEV_CUDA_OP(scale);
CUDEV_CUDA_OP(axpy);
CUDEV_CUDA_OP(matmul);
CUDEV_CUDA_OP(plan_spmv);
CUDEV_CUDA_OP(drop_plan);
CUDEV_CUDA_OP(spmv);

/* lifetime.c */
CUDEV_CUDA_OP(open);
CUDEV_CUDA_OP(close);

#endif
