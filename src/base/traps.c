#include "base/traps.h"

#include <fenv.h>
#include <stdbool.h>
#ifdef __SSE__
#include <xmmintrin.h>
#endif

static _Thread_local struct {
    int depth;
    fenv_t of_host;
} suspension;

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
    if (suspension.depth > 0) {
        suspension.depth++;
    } else if (any_is_on()) {
        feholdexcept(&suspension.of_host);
        suspension.depth = 1;
    }
}

void cudev_traps_resume(void)
{
    if (suspension.depth > 0 && --suspension.depth == 0)
        fesetenv(&suspension.of_host);
}
