/* Waiting, but not for ever, until the GPU has done all that this process gave it. */
#ifndef CUDEV_CAP_PAUSE_DRAIN_H
#define CUDEV_CAP_PAUSE_DRAIN_H

#include "cap/pause/job.h"

/* With the gate shut. */
cap_problem cap_drain(void);

#endif
