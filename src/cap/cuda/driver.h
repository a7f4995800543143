/* The driver's own functions, and how the cap calls them for its own ends. */
#ifndef CUDEV_CAP_CUDA_DRIVER_H
#define CUDEV_CAP_CUDA_DRIVER_H

#include <stdbool.h>

#include "cap/cuda/api.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): `parameters` is part of a type */
#define CAP_DECLARE_POINTER(name, parameters) CUresult(*name) parameters;
#define CAP_DECLARE_HOOK(name, parameters) CUresult hook_##name parameters;
/* NOLINTEND(bugprone-macro-parentheses) */

typedef struct {
    CAP_CALLS(CAP_DECLARE_POINTER)
} cap_driver;
extern cap_driver real;

CAP_HOOKED_CALLS(CAP_DECLARE_HOOK)
CAP_PAUSE_HOOKED_CALLS(CAP_DECLARE_HOOK)

enum { CAP_PAGE = 2 << 20 }; /* the driver takes memory from the GPU in these */

/* A call that the program did not ask for. One that fails is made once more, so that the program does not pay
 * for a passing failure. */
#define CAP_ASK(call, ...) (real.call(__VA_ARGS__) == CUDA_SUCCESS ? CUDA_SUCCESS : real.call(__VA_ARGS__))

/* One without which memory cannot be counted. Its error is for the program, whose own call must not be made.
 */
#define CAP_NEED(call, ...) cap_explain(#call, CAP_ASK(call, __VA_ARGS__))

/* Says why the program is refused, unless the driver would have refused it so too. Returns `result`. */
CUresult cap_explain(const char *call, CUresult result);

#define CAP_TRY(expression)            \
    do {                               \
        CUresult tried = (expression); \
        if (tried != CUDA_SUCCESS)     \
            return tried;              \
    } while (0)

/* A call that the driver holds unsafe spoils a stream capture, even another thread's, unless it is made in
 * the relaxed mode. So the cap's calls about pools, graphs' memory and arrays come between these two. */
CUresult cap_begin_unsafe_calls(unsigned *mode);
void cap_end_unsafe_calls(unsigned mode);

/* A _ptsz function differs from its twin only in what the null stream means. */
static inline CUstream cap_per_thread(CUstream stream)
{
    return stream ? stream : (CUstream)CAP_STREAM_PER_THREAD;
}

/* A stream that is being captured allocates nothing: its graph will. */
CUresult cap_is_capturing(CUstream stream, bool *is_capturing);

#endif
