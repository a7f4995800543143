// A reducer is plain data, in whole 8-byte words, whose default value has seen nothing. It has:
//   add(work, value, position)   one element
//   add(work, run)               a run (kernels/run.cuh); runs come in rising position
//   seal()                       after the thread's last add
//   merge(work, other)           another thread's sealed state
//   finish(work, length)         the answer
// src/backend/replay/twins.c states the same operations as plain loops.
#pragma once

#include "kernels/reduction.h"

using Work = cudev_reduction;

struct Reducer {
    __device__ void seal() {}
};

// A reducer may set these for itself.

// It reads two operands, and has add_pair(work, x, y) in place of the first `add`.
template <class R> constexpr bool takes_second = false;

// It has is_settled(), and a SecondPass that gives the answer where that is false (kernels/whole.cuh).
template <class R> constexpr bool has_second_pass = false;

// It has merge_warp(), which merges all the lanes of a warp faster than shuffles do.
template <class R> constexpr bool merges_by_warp = false;

// It has wants_element(work), which is true for a result of ELEMENT; `at` is then that element's position.
// It also has add_later, a quicker `add` for an element that lies after all the others, of which there are
// some.
template <class R> constexpr bool finds_element = false;
