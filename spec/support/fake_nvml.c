/* A stand-in for libnvidia-ml.so.1. A device's handle is its number plus 1; slice s of GPU g is 1000 * (g +
 * 1) + s. */
#include "backend/nvml/nvml_api.h"
#include "fake.h"

const char *nvmlErrorString(unsigned result);

const char *nvmlErrorString(unsigned result)
{
    return result == NVML_ERROR_GPU_IS_LOST      ? "GPU is lost"
           : result == NVML_ERROR_RESET_REQUIRED ? "GPU requires reset"
                                                 : "Unknown Error";
}

/* The values are the bytes of an entry, how many entries to keep back from each call before the last, and
 * pairs of a pid and its memory. Keeping some back makes the list grow between calls. */
static unsigned list_processes(char *values, unsigned *count, char *entries)
{
    static unsigned refusals;
    size_t entry_bytes = next_number(&values);
    unsigned growth = (unsigned)next_number(&values), total = (unsigned)next_number(&values), room = *count;
    *count = total;
    if (room < total || (growth && refusals < 2)) {
        *count = growth && refusals++ < 2 ? 1 : total;
        return NVML_ERROR_INSUFFICIENT_SIZE;
    }
    for (unsigned i = 0; i < total; i++) {
        nvmlProcessInfo_t *entry = memset(entries + i * entry_bytes, 0xff, entry_bytes);
        entry->pid = (unsigned)next_number(&values);
        entry->usedGpuMemory = next_number(&values);
    }
    return NVML_SUCCESS;
}

/* The values are pairs of a pid and its load. */
static unsigned list_loads(char *values, nvmlProcessUtilizationSample_t *samples, unsigned *count)
{
    for (*count = 0; *values; ++*count) {
        samples[*count].pid = (unsigned)next_number(&values);
        samples[*count].smUtil = (unsigned)next_number(&values);
    }
    return NVML_SUCCESS;
}

static unsigned fill_memory(const char *call, char *values, void *out)
{
    unsigned long long total = next_number(&values), free = next_number(&values), used = next_number(&values);
    if (!strstr(call, "_v2"))
        *(nvmlMemory_t *)out = (nvmlMemory_t){total, free, total - free};
    else if (((nvmlMemory_v2_t *)out)->version != nvmlMemory_v2)
        return NVML_ERROR_FUNCTION_NOT_FOUND;
    else
        *(nvmlMemory_v2_t *)out = (nvmlMemory_v2_t){nvmlMemory_v2, total, total - free - used, free, used};
    return NVML_SUCCESS;
}

/* The values are the newest version that the driver knows, then state, status, health mask and summary. */
static unsigned fill_fabric(char *values, nvmlGpuFabricInfoV_t *out)
{
    enum { ARGUMENT_VERSION_MISMATCH = 25 };
    if (out->version >> 24 > next_number(&values))
        return ARGUMENT_VERSION_MISMATCH;
    out->state = (unsigned char)next_number(&values);
    out->status = (unsigned)next_number(&values);
    out->healthMask = (unsigned)next_number(&values);
    if (out->version == nvmlGpuFabricInfo_v3)
        out->healthSummary = (unsigned char)next_number(&values);
    return NVML_SUCCESS;
}

/* Each field has a line, and a status, of its own. */
static unsigned fill_fields(long device, int count, nvmlFieldValue_t *fields)
{
    for (int i = 0; i < count; i++) {
        char key[64], values[ANSWER_BYTES], *at = values;
        snprintf(key, sizeof key, "nvmlDeviceGetFieldValues/%u", fields[i].fieldId);
        fields[i].nvmlReturn = fake_answer(device, key, NVML_ERROR_NOT_SUPPORTED, values);
        fields[i].value.uiVal = (unsigned)next_number(&at);
    }
    return NVML_SUCCESS;
}

static void fill_attributes(char *values, nvmlDeviceAttributes_t *out)
{
    out->multiprocessorCount = (unsigned)next_number(&values);
    out->memorySizeMB = next_number(&values);
}

/* `out` is the call's first argument that is not an input. */
static unsigned fill(const char *call, char *values, uintptr_t *out)
{
    if (strstr(call, "RunningProcesses"))
        return list_processes(values, (unsigned *)out[0], (char *)out[1]);
    if (strstr(call, "ProcessUtilization"))
        return list_loads(values, (void *)out[0], (unsigned *)out[1]);
    if (strstr(call, "MemoryInfo"))
        return fill_memory(call, values, (void *)out[0]);
    if (strstr(call, "FabricInfo"))
        return fill_fabric(values, (void *)out[0]);
    if (strstr(call, "GetName") || strstr(call, "GetUUID") || strstr(call, "GetDriverVersion") ||
        strstr(call, "NVMLVersion"))
        snprintf((char *)out[0], (unsigned)out[1], "%s", values);
    else if (strstr(call, "PciInfo"))
        snprintf(((nvmlPciInfo_t *)out[0])->busId, 32, "%.31s", values);
    else if (strstr(call, "GetAttributes"))
        fill_attributes(values, (void *)out[0]);
    else if (strstr(call, "TemperatureV"))
        ((nvmlTemperature_t *)out[0])->temperature = (int)next_number(&values);
    else if (strstr(call, "Handle") || strstr(call, "Affinity") || strstr(call, "Reasons") ||
             strstr(call, "EccErrors"))
        for (unsigned long long *word = (unsigned long long *)out[0]; *values;)
            *word++ = next_number(&values);
    else
        while (*values)
            *(unsigned *)*out++ = (unsigned)next_number(&values);
    return NVML_SUCCESS;
}

static unsigned serve(const char *call, uintptr_t *arguments)
{
    char key[128], values[ANSWER_BYTES];
    long device = WHOLE_SYSTEM;
    if (IS("nvmlDeviceGet") && !IS("nvmlDeviceGetCount") && !IS("nvmlDeviceGetHandleBy"))
        device = (long)*arguments++ - 1;
    fake_log(call, device);
    if (IS("nvmlDeviceGetFieldValues"))
        return fill_fields(device, (int)arguments[0], (void *)arguments[1]);

    /* An input that picks the answer becomes part of the key; the others are passed over. */
    snprintf(key, sizeof key, "%s", call);
    if (IS("nvmlDeviceGetHandleByUUID"))
        snprintf(key, sizeof key, "%s/%s", call, (const char *)*arguments++);
    else if (strstr(call, "ByIndex") || strstr(call, "NvLink") || strstr(call, "Ancestor"))
        snprintf(key, sizeof key, "%s/%u", call, (unsigned)*arguments++);
    else if (strstr(call, "Affinity") || !strcmp(call, "nvmlDeviceGetTemperature"))
        arguments++;
    else if (strstr(call, "EccErrors"))
        arguments += 2;
    unsigned status = fake_answer(device, key, NVML_ERROR_NOT_SUPPORTED, values);
    return status ? status : fill(call, values, arguments);
}

CUDEV_NVML_CALLS(FAKE_CALL)
