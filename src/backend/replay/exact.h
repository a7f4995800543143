/* A sum of products of f64 that loses nothing: one integer, wide enough for them all. */
#ifndef CUDEV_BACKEND_REPLAY_EXACT_H
#define CUDEV_BACKEND_REPLAY_EXACT_H

#include "base/integers.h"

enum { CUDEV_EXACT_LIMBS = 140 };

/* All zeros is the empty sum. */
typedef struct {
    __int128 limbs[CUDEV_EXACT_LIMBS]; /* in base 2^32, with the carries left for the end */
    double not_finite;                 /* the sum of the products that have an infinity or a NaN */
} cudev_exact;

void cudev_exact_add(cudev_exact *sum, double x, double y);

/* The f64 nearest to the sum times 2^scale; of two, the even one. */
double cudev_exact_round(const cudev_exact *sum, int scale);

#endif
