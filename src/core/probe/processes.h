/* The processes on a GPU. */
#ifndef CUDEV_CORE_PROBE_PROCESSES_H
#define CUDEV_CORE_PROBE_PROCESSES_H

#include "core/probe/ask.h"

void cudev_probe_processes(probed_gpu *gpu, bool with_loads, cudev_report *report);

#endif
