/* Which readings a probe takes. */
#ifndef CUDEV_CORE_PROBE_READINGS_H
#define CUDEV_CORE_PROBE_READINGS_H

#include <stdbool.h>

/* Identity, memory, compute mode and capability, and MIG slices are always read. These cost time, up to
 * 16 ms a GPU, and are read on request. */
/* clang-format off */
#define CUDEV_READINGS(X) \
    X(versions) X(minor) X(multiprocessors) X(utilization) X(temperature) X(power) X(display) X(health) \
    X(cpus) X(nodes) X(processes) X(loads) X(links)
/* clang-format on */

#define CUDEV_READING_FLAG(name) bool name;
typedef struct {
    CUDEV_READINGS(CUDEV_READING_FLAG)
    int only; /* the index of the one GPU to read, or -1 for all */
} cudev_readings;

#endif
