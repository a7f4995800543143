#include "cap/nvml/entry_points.h"

#include <string.h>

#include "backend/nvml/nvml_api.h"
#include "cap/account/budget.h"
#include "cap/loader/start.h"
#include "cap/support/say.h"

static struct {
    CUDEV_NVML_CALLS(CUDEV_DECLARE_CALL)
} nvml;

/* A GPU outside the lease keeps its figures. So do all, in a shell that has outlived its lease. */
static nvmlReturn_t limit(nvmlDevice_t device, cap_sizes *sizes)
{
    char uuid[96];
    nvmlReturn_t result = NVML_ERROR_FUNCTION_NOT_FOUND;
    for (int tries = 0; tries < 2 && result != NVML_SUCCESS && nvml.nvmlDeviceGetUUID; tries++)
        result = nvml.nvmlDeviceGetUUID(device, uuid, sizeof uuid);
    if (result == NVML_SUCCESS)
        cudev_budget_look(cap_account_list, uuid, sizes);
    else
        CAP_SAY_ONCE(
            "a GPU's memory is not shown: NVML gives no UUID, so the cap cannot tell which GPU it is");
    return result;
}

/* What the driver reserves is no part of a cap. */
static nvmlReturn_t limit_memory(nvmlDevice_t device, nvmlMemory_v2_t *memory)
{
    cap_sizes sizes = {memory->free, memory->total};
    nvmlReturn_t result = limit(device, &sizes);
    if (sizes.total != memory->total || sizes.free != memory->free)
        *memory = (nvmlMemory_v2_t){memory->version, sizes.total, 0, sizes.free, sizes.total - sizes.free};
    return result;
}

static nvmlReturn_t get_memory_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory)
{
    nvmlReturn_t result = nvml.nvmlDeviceGetMemoryInfo_v2(device, memory);
    return result == NVML_SUCCESS ? limit_memory(device, memory) : result;
}

static nvmlReturn_t get_memory(nvmlDevice_t device, nvmlMemory_t *memory)
{
    nvmlReturn_t result = nvml.nvmlDeviceGetMemoryInfo(device, memory);
    if (result != NVML_SUCCESS)
        return result;
    nvmlMemory_v2_t newer = {.total = memory->total, .free = memory->free, .used = memory->used};
    result = limit_memory(device, &newer);
    *memory = (nvmlMemory_t){.total = newer.total, .free = newer.free, .used = newer.used};
    return result;
}

/* Of a MIG slice. */
static nvmlReturn_t get_attributes(nvmlDevice_t device, nvmlDeviceAttributes_t *attributes)
{
    nvmlReturn_t result = nvml.nvmlDeviceGetAttributes_v2(device, attributes);
    if (result != NVML_SUCCESS)
        return result;
    cap_sizes sizes = {.total = attributes->memorySizeMB << 20};
    result = limit(device, &sizes);
    attributes->memorySizeMB = sizes.total >> 20;
    return result;
}

#define CALL(name, hook)                           \
    {                                              \
#name, (void **)&nvml.name, (void *)(hook) \
    }

static const struct {
    const char *name;
    void **real, *hook;
} calls[] = {CALL(nvmlDeviceGetMemoryInfo, get_memory), CALL(nvmlDeviceGetMemoryInfo_v2, get_memory_v2),
             CALL(nvmlDeviceGetAttributes_v2, get_attributes), CALL(nvmlDeviceGetUUID, NULL)};

enum { CALL_COUNT = sizeof calls / sizeof *calls };

void cap_learn_nvml(const struct link_map *library)
{
    for (int i = 0; i < CALL_COUNT; i++)
        *calls[i].real = cap_find_function(library, calls[i].name);
}

void *cap_replace_nvml(const char *name, void *function)
{
    for (int i = 0; i < CALL_COUNT; i++)
        if (calls[i].hook && strcmp(name, calls[i].name) == 0)
            return calls[i].hook;
    return function;
}

void *cudev_cap_original(void *function)
{
    for (int i = 0; i < CALL_COUNT; i++)
        if (function && function == calls[i].hook)
            return *calls[i].real;
    return function;
}
