/* Asking NVML about one GPU, as every part of the probe does. */
#ifndef CUDEV_CORE_PROBE_ASK_H
#define CUDEV_CORE_PROBE_ASK_H

#include "backend/nvml/nvml.h"
#include "core/probe/pci.h"
#include "core/probe/report.h"

typedef struct {
    nvmlDevice_t handle;
    nvmlReturn_t ailment; /* the first result which said that the GPU is unwell */
    char pci[CUDEV_PCI_TEXT];
} probed_gpu;

/* True if the call gave its reading; otherwise that is unknown. */
static inline bool cudev_probe_answered(probed_gpu *gpu, nvmlReturn_t result)
{
    bool unwell = result == NVML_ERROR_GPU_IS_LOST || result == NVML_ERROR_RESET_REQUIRED ||
                  result == NVML_ERROR_INSUFFICIENT_POWER || result == NVML_ERROR_IRQ_ISSUE;
    if (unwell && !gpu->ailment)
        gpu->ailment = result;
    return result == NVML_SUCCESS;
}

#define ASK(call, ...) cudev_probe_answered(gpu, NVML(call, gpu->handle, __VA_ARGS__))

/* Some drivers answer with all ones where they have no figure. */
static inline void report_reading(cudev_report *report, const char *key, unsigned long long value)
{
    if (value <= INT64_MAX)
        cudev_report_integer(report, key, (int64_t)value);
}

/* Spells it as a machine file does; false if it cannot be read. */
bool cudev_probe_location(const nvmlPciInfo_t *info, char text[CUDEV_PCI_TEXT]);

#endif
