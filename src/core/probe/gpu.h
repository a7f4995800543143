/* Shared by the files of the probe. */
#ifndef CUDEV_CORE_PROBE_GPU_H
#define CUDEV_CORE_PROBE_GPU_H

#include "backend/nvml/nvml.h"
#include "core/probe/pci.h"
#include "core/probe/probe.h"

typedef struct {
    nvmlDevice_t handle;
    nvmlReturn_t ailment; /* the first result which said that the GPU is unwell */
    char pci[CUDEV_PCI_TEXT];
} probed_gpu;

/* True if the call gave its reading; otherwise that is unknown. */
bool cudev_probe_answered(probed_gpu *gpu, nvmlReturn_t result);
#define ASK(call, ...) cudev_probe_answered(gpu, NVML(call, gpu->handle, __VA_ARGS__))

/* Some drivers answer with all ones where they have no figure. */
static inline void report_reading(cudev_report *report, const char *key, unsigned long long value)
{
    if (value <= INT64_MAX)
        cudev_report_integer(report, key, (int64_t)value);
}

/* Spells it as a machine file does; false if it cannot be read. */
bool cudev_probe_location(const nvmlPciInfo_t *info, char text[CUDEV_PCI_TEXT]);

/* False, with nothing reported, for a device that is no GPU. */
bool cudev_probe_gpu(probed_gpu *gpu, unsigned index, cudev_readings wanted, cudev_report *report);
void cudev_probe_gpu_health(probed_gpu *gpu, cudev_report *report);
void cudev_probe_processes(probed_gpu *gpu, bool with_loads, cudev_report *report);
void cudev_probe_links(probed_gpu *gpus, unsigned count, cudev_report *report);

#endif
