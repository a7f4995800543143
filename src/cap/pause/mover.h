/* The thread that carries out the keeper's orders. */
#ifndef CUDEV_CAP_PAUSE_MOVER_H
#define CUDEV_CAP_PAUSE_MOVER_H

#include <stdbool.h>

/* Joins the job and starts it, if CUDA has started and that is not yet done. False, with a line that says
 * why, if the process cannot be paused and so must not use the GPU. */
bool cap_start_mover(void);

#endif
