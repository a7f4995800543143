/* Reads the machine from NVML, in the shape of a machine file. */
#ifndef CUDEV_CORE_PROBE_PROBE_H
#define CUDEV_CORE_PROBE_PROBE_H

#include "base/error.h"
#include "core/probe/readings.h"
#include "core/probe/report.h"

/* CUDEV_UNSUPPORTED: there is no working NVML. CUDEV_TIMEOUT: one of its calls has not returned. */
cudev_status cudev_probe(cudev_readings wanted, double timeout, cudev_report *out, cudev_error *err);

/* One GPU's health readings, and its error if it has one. */
cudev_status cudev_probe_health(unsigned index, double timeout, cudev_report *out, cudev_error *err);

#endif
