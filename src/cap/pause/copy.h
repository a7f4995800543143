/* Copying blocks between the GPU and the host, in several threads. */
#ifndef CUDEV_CAP_PAUSE_COPY_H
#define CUDEV_CAP_PAUSE_COPY_H

#include "cap/cuda/driver.h"
#include "cap/pause/job.h"

enum { CAP_CHUNK = 4 << 20 };

/* Every block that has a window. */
cap_problem cap_copy_blocks(CUcontext context, bool is_out);

/* Makes one of the mover's calls, and returns from the function if that fails. */
#define CAP_STEP(call, ...)                        \
    do {                                           \
        CUresult stepped = real.call(__VA_ARGS__); \
        if (stepped != CUDA_SUCCESS)               \
            return (cap_problem){#call, stepped};  \
    } while (0)

#define CAP_PASS_ON(expression)            \
    do {                                   \
        cap_problem passed = (expression); \
        if (passed.what)                   \
            return passed;                 \
    } while (0)

#endif
