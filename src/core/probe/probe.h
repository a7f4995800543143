/* Reads the machine from NVML, in the shape of a machine file. */
#ifndef CUDEV_CORE_PROBE_PROBE_H
#define CUDEV_CORE_PROBE_PROBE_H

#include "base/error.h"
#include "core/probe/report.h"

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

/* CUDEV_UNSUPPORTED: there is no working NVML. CUDEV_TIMEOUT: one of its calls has not returned. */
cudev_status cudev_probe(cudev_readings wanted, double timeout, cudev_report *out, cudev_error *err);

/* One GPU's health readings, and its error if it has one. */
cudev_status cudev_probe_health(unsigned index, double timeout, cudev_report *out, cudev_error *err);

#endif
