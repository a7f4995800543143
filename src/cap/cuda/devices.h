/* From CUDA's devices to the lease's GPUs and their budgets. */
#ifndef CUDEV_CAP_CUDA_DEVICES_H
#define CUDEV_CAP_CUDA_DEVICES_H

#include "cap/account/budget.h"
#include "cap/cuda/driver.h"

enum { CAP_MAX_GPUS = 64 };

/* For a call that would take the device's memory. It fails, and says why, if the process may have none. */
CUresult cap_budget_of(int device, cap_budget **out);

/* How many it can run at once, each of which has a stack. */
CUresult cap_count_threads(int device, int64_t *count);

/* Lowers the driver's figures for a device to the cap's. */
CUresult cap_limit_sizes(int device, cap_sizes *sizes);

#endif
