/* Computes a formula on the CPU, an element at a time: the twin of kernels/operations.cuh. */
#ifndef CUDEV_BACKEND_REPLAY_INTERPRETER_H
#define CUDEV_BACKEND_REPLAY_INTERPRETER_H

#include "backend/formula.h"

cudev_scalar cudev_interpret(const cudev_formula *formula, int64_t index);

#endif
