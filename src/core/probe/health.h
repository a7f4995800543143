/* The readings that say whether a GPU is sound. */
#ifndef CUDEV_CORE_PROBE_HEALTH_H
#define CUDEV_CORE_PROBE_HEALTH_H

#include "core/probe/ask.h"

void cudev_probe_gpu_health(probed_gpu *gpu, cudev_report *report);

#endif
