#include "base/traps.h"

#include <fenv.h>
#include <stdatomic.h>
#include <stdbool.h>
#ifdef __SSE__
#include <xmmintrin.h>
#endif

static _Thread_local struct {
    int depth;
    fenv_t of_host;
} suspension;

/* Threads whose depth is above 0. With it, a host that has no traps never touches the thread-local, which in
 * a loaded module costs a call each time, and an allocation the first. */
static atomic_int suspended_threads;

static bool is_suspended(void)
{
    return atomic_load_explicit(&suspended_threads, memory_order_relaxed) > 0 && suspension.depth > 0;
}

static bool any_is_on(void)
{
#ifdef __SSE__
    /* fegetexcept asks the x87 unit alone, and some hosts set only the other. */
    if (_MM_GET_EXCEPTION_MASK() != _MM_MASK_MASK)
        return true;
#endif
    return fegetexcept() > 0;
}

void cudev_traps_suspend(void)
{
    if (is_suspended()) {
        suspension.depth++;
    } else if (any_is_on()) {
        feholdexcept(&suspension.of_host);
        suspension.depth = 1;
        suspended_threads++;
    }
}

void cudev_traps_resume(void)
{
    if (is_suspended() && --suspension.depth == 0) {
        suspended_threads--;
        fesetenv(&suspension.of_host);
    }
}
