/* Each reduction's CPU twin: what the replay backend computes with, and what the GPU's answers are compared
 * with. */
#ifndef CUDEV_BACKEND_REPLAY_TWINS_H
#define CUDEV_BACKEND_REPLAY_TWINS_H

#include "kernels/reduction.h"

/* Fills `answer` for CUDEV_WHOLE, and work->out otherwise. */
void cudev_twin_reduce(const cudev_reduction *work, cudev_answer *answer);

#endif
