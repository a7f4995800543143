/* A call's way through the gate. */
#ifndef CUDEV_CAP_PAUSE_ADMISSION_H
#define CUDEV_CAP_PAUSE_ADMISSION_H

#include "cap/cuda/api.h"
#include "cap/pause/kinds.h"

/* What a call returns if it is not admitted. */
#define CAP_REFUSED CUDA_ERROR_DEVICE_UNAVAILABLE

/* Waits until the call may be made. False, with a line that says why, if it is not to be. */
bool cap_admit_call(const char *name, cap_call_kind kind);

/* After one that was admitted. */
void cap_dismiss(void);

/* For a hook that finds its call to be of a stricter kind, and holds no lock. */
CUresult cap_readmit(const char *name, cap_call_kind kind);

#endif
