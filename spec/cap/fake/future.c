#include "spec/cap/future.h"

#include <stdarg.h>

CUresult cuFutureMixed(INTEGERS, REALS, large u, small v, long double w, double *sum)
{
    double all[] = {(double)a,
                    b,
                    c,
                    (double)d,
                    (double)e,
                    (double)f,
                    (double)g,
                    (double)h,
                    (double)i,
                    j,
                    k,
                    l,
                    m,
                    n,
                    o,
                    p,
                    q,
                    r,
                    s,
                    t,
                    (double)u.words[0],
                    (double)u.words[99],
                    v.x,
                    v.y,
                    v.z,
                    (double)w};
    for (size_t at = 0; at < sizeof all / sizeof *all; at++)
        *sum += all[at] * (double)(at + 1);
    return FUTURE;
}

CUresult cuFutureVariadic(double *sum, int count, ...)
{
    va_list rest;
    va_start(rest, count);
    for (int at = 0; at < count; at++)
        *sum += va_arg(rest, double) * (at + 1); /* NOLINT(clang-analyzer-valist.*): it has been started */
    va_end(rest);
    return FUTURE + 1;
}

CUresult cuFutureCallback(CUresult (*callback)(void))
{
    return callback() + 1;
}
