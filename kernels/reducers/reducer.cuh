// A reducer is plain data whose default value has seen nothing, with:
//   add(work, value, position)   one element
//   add(work, run)               a run; runs come in rising position
//   seal()                       after the thread's last add
//   merge(work, other)           another thread's sealed state
//   finish(work, length)         the answer
// src/backend/replay/reference.c states the same operations as plain loops.
#pragma once

#include "base/reduction.h"
#include "kernels/run.cuh"

using Work = cudev_reduction;

struct Reducer {
    __device__ void seal() {}
};
