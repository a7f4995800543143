#include "backend/nvml/nvml.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

cudev_nvml_calls cudev_nvml;

static const char library_file[] = "libnvidia-ml.so.1";
static void *library;
static const char *(*error_string)(nvmlReturn_t);

/* NVML counts its users. Two threads that start it together both count, so no lock is needed, and none can be
 * left held by a call that hangs. */
static atomic_int starts;

/* In a capped job these give the cap's figures, as they do to any program. Those of cudev_nvml do not. */
static cudev_nvml_calls as_capped;

/* The library's own function, if this one is the cap's. See cap/nvml/entry_points.h. */
static void *uncapped(void *function)
{
#ifdef __GLIBC__
    Dl_info place;
    void *object, *(*original)(void *);
    if (!function || !dladdr1(function, &place, &object, RTLD_DL_LINKMAP) ||
        strcmp(basename(place.dli_fname), "cap.so") != 0)
        return function;
    *(void **)&original = dlsym(object, "cudev_cap_original");
    if (original)
        return original(function);
#endif
    return function;
}

static void load_once(void)
{
    cudev_nvml_calls *table = &cudev_nvml;
    const char *missing = NULL;
    library = dlopen(library_file, RTLD_LAZY | RTLD_LOCAL);
    if (library) {
        CUDEV_NVML_CALLS(CUDEV_FIND_CALL)
        *(void **)&error_string = dlsym(library, "nvmlErrorString");
    }
    as_capped = cudev_nvml;
    *(void **)&table->nvmlDeviceGetMemoryInfo = uncapped((void *)table->nvmlDeviceGetMemoryInfo);
    *(void **)&table->nvmlDeviceGetMemoryInfo_v2 = uncapped((void *)table->nvmlDeviceGetMemoryInfo_v2);
}

const char *cudev_nvml_text(nvmlReturn_t result)
{
    return error_string ? error_string(result) : "NVML error";
}

cudev_status cudev_nvml_start(cudev_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    if (starts > 0)
        return CUDEV_OK;
    if (!library)
        return cudev_error_set(err, CUDEV_UNSUPPORTED, "no NVIDIA driver (%s is not installed)",
                               library_file);
    nvmlReturn_t result = NVML(nvmlInit_v2, );
    switch (result) {
    case NVML_SUCCESS:
        starts++;
        return CUDEV_OK;
    case NVML_ERROR_DRIVER_NOT_LOADED:
        return cudev_error_set(err, CUDEV_UNSUPPORTED, "no NVIDIA driver (its kernel module is not loaded)");
    case NVML_ERROR_LIB_RM_VERSION_MISMATCH:
        return cudev_error_set(
            err, CUDEV_NO_DRIVER,
            "the NVIDIA library and kernel module have different versions, as after a driver "
            "upgrade; reboot, or reload the nvidia kernel modules");
    default:
        return cudev_error_set(err, CUDEV_UNSUPPORTED, "NVML does not start: %s (error %u)",
                               cudev_nvml_text(result), result);
    }
}

static void start_quietly(void *unused)
{
    (void)unused;
    cudev_error ignored;
    cudev_nvml_start(&ignored);
}

void cudev_nvml_start_early(void)
{
    cudev_error ignored;
    cudev_deadline_run((cudev_job){.run = start_quietly}, 0, &ignored);
}

static void stop(void *unused)
{
    (void)unused;
    for (int left = atomic_exchange(&starts, 0); left > 0; left--)
        (void)NVML(nvmlShutdown, );
}

void cudev_nvml_stop(double timeout)
{
    cudev_error ignored;
    cudev_deadline_run((cudev_job){.run = stop}, timeout, &ignored);
}

static nvmlReturn_t read_memory(const cudev_nvml_calls *calls, nvmlDevice_t device, nvmlMemory_t *out)
{
    nvmlMemory_v2_t memory = {.version = nvmlMemory_v2};
    if (NVML_OF(*calls, nvmlDeviceGetMemoryInfo_v2, device, &memory) != NVML_SUCCESS)
        return NVML_OF(*calls, nvmlDeviceGetMemoryInfo, device, out);
    *out = (nvmlMemory_t){.total = memory.total, .free = memory.free, .used = memory.used};
    return NVML_SUCCESS;
}

nvmlReturn_t cudev_nvml_memory(nvmlDevice_t device, nvmlMemory_t *out)
{
    return read_memory(&cudev_nvml, device, out);
}

typedef struct {
    char text[96];
    nvmlMemory_t memory;
    bool answered;
} question;

/* Asks with a copy on the heap, which a call that returns too late can still write to. */
static bool ask(void (*run)(void *), question *asked)
{
    cudev_error ignored;
    question *copy = malloc(sizeof *copy);
    if (!copy)
        return false;
    *copy = *asked;
    if (cudev_deadline_run((cudev_job){run, free, copy}, CUDEV_PATIENT_SECONDS, &ignored) == CUDEV_TIMEOUT)
        return false;
    *asked = *copy;
    free(copy);
    return asked->answered;
}

static void answer_memory(void *data)
{
    question *asked = data;
    nvmlDevice_t device;
    cudev_error ignored;
    asked->answered = cudev_nvml_start(&ignored) == CUDEV_OK &&
                      NVML(nvmlDeviceGetHandleByUUID, asked->text, &device) == NVML_SUCCESS &&
                      read_memory(&as_capped, device, &asked->memory) == NVML_SUCCESS &&
                      asked->memory.total <= INT64_MAX && asked->memory.free <= INT64_MAX;
}

bool cudev_nvml_memory_by_uuid(const char *uuid, int64_t *free_bytes, int64_t *total_bytes)
{
    question asked = {0};
    snprintf(asked.text, sizeof asked.text, "%s", uuid);
    bool answered = ask(answer_memory, &asked);
    *free_bytes = (int64_t)asked.memory.free;
    *total_bytes = (int64_t)asked.memory.total;
    return answered;
}

static void answer_version(void *data)
{
    question *asked = data;
    cudev_error ignored;
    asked->answered = cudev_nvml_start(&ignored) == CUDEV_OK;
    if (asked->answered)
        (void)NVML(nvmlSystemGetNVMLVersion, asked->text, sizeof asked->text);
}

bool cudev_nvml_interface(cudev_interface *out)
{
    question asked = {0};
    if (!ask(answer_version, &asked))
        return false;
    out->handle = library;
    snprintf(out->version, sizeof out->version, "%s", asked.text);
    return true;
}
