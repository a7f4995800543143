/* What the client asks of NVML. */
#ifndef CUDEV_SPEC_CAP_NVML_STEPS_H
#define CUDEV_SPEC_CAP_NVML_STEPS_H

#include <string.h>

#include "backend/nvml/nvml_api.h"

/* The MiB of a figure: total, free or used, perhaps with _v2, or reserved_v2; or attributes. With slice_ in
 * front, of the GPU's first MIG slice. -1 if it is not given. */
static long nvml_step(const char *figure, unsigned index)
{
    struct {
        CUDEV_NVML_CALLS(CUDEV_DECLARE_CALL)
    } nvml, *table = &nvml;
    const char *missing = NULL;
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    CUDEV_NVML_CALLS(CUDEV_FIND_CALL)
    nvmlDevice_t device;
    nvmlMemory_t old;
    nvmlMemory_v2_t memory = {.version = nvmlMemory_v2};
    nvmlDeviceAttributes_t attributes;
    if (nvml.nvmlInit_v2() || nvml.nvmlDeviceGetHandleByIndex_v2(index, &device) ||
        (strstr(figure, "slice") && nvml.nvmlDeviceGetMigDeviceHandleByIndex(device, 0, &device)))
        return -1;
    if (strstr(figure, "attributes"))
        return nvml.nvmlDeviceGetAttributes_v2(device, &attributes) ? -1 : (long)attributes.memorySizeMB;
    if (strstr(figure, "_v2") ? nvml.nvmlDeviceGetMemoryInfo_v2(device, &memory)
                              : nvml.nvmlDeviceGetMemoryInfo(device, &old))
        return -1;
    if (!strstr(figure, "_v2"))
        memory = (nvmlMemory_v2_t){.total = old.total, .free = old.free, .used = old.used};
    if (strstr(figure, "total"))
        return (long)(memory.total >> 20);
    if (strstr(figure, "reserved"))
        return (long)(memory.reserved >> 20);
    return (long)((strstr(figure, "free") ? memory.free : memory.used) >> 20);
}

#endif
