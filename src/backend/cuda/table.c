#include "backend/cuda/cuda.h"

/* The backend lasts as long as the process. */
static void cudev_cuda_release(cudev_backend *backend)
{
    (void)backend;
}

#define OP(member) .member = cudev_cuda_##member

static const cudev_backend_ops ops = {
    .name = "cuda",
    OP(release),
    OP(driver_version),
    OP(find_interface),
    OP(start),
    OP(identify),
    OP(memory),
    OP(attribute),
    OP(can_access_peer),
    OP(can_run),
    OP(open),
    OP(close),
    OP(enter),
    OP(leave),
    OP(handle),
    OP(sync),
    OP(drain),
    OP(follow),
    OP(clock),
    OP(alloc),
    OP(free),
    OP(trim),
    OP(allow_peer),
    OP(check_pointer),
    OP(copy),
    OP(fill),
    OP(random),
    OP(reduce),
    OP(answer),
    OP(poll),
    OP(assign),
    OP(compile),
    OP(launch),
    OP(multiply),
    OP(scale),
    OP(axpy),
    OP(matmul),
    OP(plan_spmv),
    OP(drop_plan),
    OP(spmv),
};

cudev_backend *cudev_cuda_backend(void)
{
    static cudev_backend backend = {&ops};
    return &backend;
}
