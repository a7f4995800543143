/* The readings of one GPU and of its MIG slices. */
#ifndef CUDEV_CORE_PROBE_GPU_H
#define CUDEV_CORE_PROBE_GPU_H

#include "core/probe/ask.h"
#include "core/probe/readings.h"

/* False, with nothing reported, for a device that is no GPU. */
bool cudev_probe_gpu(probed_gpu *gpu, unsigned index, cudev_readings wanted, cudev_report *report);

#endif
