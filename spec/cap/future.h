/* Functions of the fake driver that the cap has never heard of, with more arguments of each kind than fit in
 * registers. The first two add each to `sum`, times its place. */
#ifndef CUDEV_SPEC_CAP_FUTURE_H
#define CUDEV_SPEC_CAP_FUTURE_H

#include "spec/cap/calls.h"

typedef struct {
    long words[100];
} large;

typedef struct {
    float x, y, z;
} small;

#define INTEGERS long a, int b, char c, long d, long e, long f, long g, long h, long i, short j
#define REALS double k, float l, double m, double n, double o, double p, double q, double r, double s, float t

CUresult cuFutureMixed(INTEGERS, REALS, large u, small v, long double w, double *sum);
CUresult cuFutureVariadic(double *sum, int count, ...);
CUresult cuFutureCallback(CUresult (*callback)(void));

#endif
