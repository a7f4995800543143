#include "core/probe/gpu.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/arch.h"
#include "base/attributes.h"
#include "core/probe/health.h"
#include "core/probe/processes.h"

/* False if there is no figure. */
static bool report_memory(probed_gpu *gpu, cudev_report *report)
{
    nvmlMemory_t memory;
    if (!cudev_probe_answered(gpu, cudev_nvml_memory(gpu->handle, &memory)) || memory.total == 0)
        return false;
    report_reading(report, "memory_total", memory.total);
    report_reading(report, "memory_free", memory.free);
    report_reading(report, "memory_used", memory.used);
    return true;
}

/* True if an operating system manages its memory, and not the driver. /dev/dxg is how WSL2 reaches a GPU. */
static bool report_memory_kind(probed_gpu *gpu, cudev_report *report)
{
    unsigned model, pending, node;
    if (access("/dev/dxg", F_OK) == 0 ||
        (ASK(nvmlDeviceGetDriverModel, &model, &pending) && model == NVML_DRIVER_WDDM))
        cudev_report_text(report, "memory_kind", "windows");
    else if (ASK(nvmlDeviceGetNumaNodeId, &node) && node != UINT_MAX)
        cudev_report_text(report, "memory_kind", "numa");
    else
        return false;
    return true;
}

static void report_location(probed_gpu *gpu, cudev_report *report)
{
    nvmlPciInfo_t info;
    if (ASK(nvmlDeviceGetPciInfo_v3, &info) && cudev_probe_location(&info, gpu->pci))
        cudev_report_text(report, "pci", gpu->pci);
}

static void report_chip(probed_gpu *gpu, bool with_multiprocessors, cudev_report *report)
{
    int major, minor;
    unsigned cores;
    char text[32];
    if (!ASK(nvmlDeviceGetCudaComputeCapability, &major, &minor) || major < 1 || major > 99 || minor < 0 ||
        minor > 9)
        return;
    snprintf(text, sizeof text, "%d.%d", major, minor);
    cudev_report_text(report, "compute_capability", text);
    unsigned each = (unsigned)cudev_arch_cores_per_multiprocessor(10 * major + minor);
    if (with_multiprocessors && each && ASK(nvmlDeviceGetNumGpuCores, &cores) && cores && cores % each == 0)
        cudev_report_integer(report, "multiprocessors", cores / each);
}

/* True if it admits one process only. */
static bool report_compute_mode(probed_gpu *gpu, cudev_report *report)
{
    enum { EXCLUSIVE_THREAD = 1, EXCLUSIVE_PROCESS = 3 };
    unsigned mode;
    if (!ASK(nvmlDeviceGetComputeMode, &mode) || mode > EXCLUSIVE_PROCESS)
        return false;
    mode = mode == EXCLUSIVE_THREAD ? EXCLUSIVE_PROCESS : mode;
    cudev_report_text(report, "compute_mode", cudev_attribute_word(CUDEV_KIND_COMPUTE_MODE, (int)mode));
    return mode == EXCLUSIVE_PROCESS;
}

static void report_temperature(probed_gpu *gpu, cudev_report *report)
{
    nvmlTemperature_t reading = {.version = nvmlTemperature_v1, .sensorType = NVML_TEMPERATURE_GPU};
    unsigned degrees;
    if (ASK(nvmlDeviceGetTemperatureV, &reading)) {
        if (reading.temperature != -1)
            cudev_report_integer(report, "temperature", reading.temperature);
    } else if (ASK(nvmlDeviceGetTemperature, NVML_TEMPERATURE_GPU, &degrees) && degrees != UINT_MAX) {
        cudev_report_integer(report, "temperature", degrees);
    }
}

static void report_bits(cudev_report *report, const char *key, const unsigned long *mask, int words)
{
    cudev_report_open(report, key);
    for (int bit = 0; bit < words * LONG_BIT; bit++)
        if (mask[bit / LONG_BIT] >> (bit % LONG_BIT) & 1)
            cudev_report_integer(report, NULL, bit);
    cudev_report_close(report);
}

/* As lists of numbers, from which lua/cudev/machine/snapshot.lua makes `cpus` and `numa_node`. */
static void report_affinity(probed_gpu *gpu, cudev_readings wanted, cudev_report *report)
{
    enum { CPU_WORDS = 8192 / LONG_BIT, NODE_WORDS = 1024 / LONG_BIT }; /* the most that Linux is built for */
    unsigned long cpus[CPU_WORDS] = {0}, nodes[NODE_WORDS] = {0};
    if (wanted.cpus && ASK(nvmlDeviceGetCpuAffinity, CPU_WORDS, cpus))
        report_bits(report, "near_cpus", cpus, CPU_WORDS);
    if (wanted.nodes && ASK(nvmlDeviceGetMemoryAffinity, NODE_WORDS, nodes, NVML_AFFINITY_SCOPE_NODE))
        report_bits(report, "near_nodes", nodes, NODE_WORDS);
}

static void report_slice(probed_gpu *gpu, cudev_readings wanted, cudev_report *report)
{
    char text[96];
    unsigned id;
    nvmlDeviceAttributes_t attributes;
    cudev_report_open(report, NULL);
    if (ASK(nvmlDeviceGetUUID, text, sizeof text))
        cudev_report_text(report, "uuid", text);
    if (ASK(nvmlDeviceGetName, text, sizeof text)) {
        const char *profile = strstr(text, "MIG "); /* "NVIDIA A100-SXM4-80GB MIG 3g.40gb" */
        cudev_report_text(report, "name", profile ? profile + 4 : text);
    }
    if (ASK(nvmlDeviceGetGpuInstanceId, &id) && id != UINT_MAX)
        cudev_report_integer(report, "gpu_instance", id);
    if (ASK(nvmlDeviceGetComputeInstanceId, &id) && id != UINT_MAX)
        cudev_report_integer(report, "compute_instance", id);
    if (ASK(nvmlDeviceGetAttributes_v2, &attributes))
        cudev_report_integer(report, "multiprocessors", attributes.multiprocessorCount);
    report_memory(gpu, report);
    if (wanted.processes)
        cudev_probe_processes(gpu, wanted.loads, report);
    cudev_report_close(report);
}

static void report_slices(probed_gpu *gpu, cudev_readings wanted, cudev_report *report)
{
    enum { MOST_SLOTS = 64 };
    unsigned enabled, pending, slots;
    if (!ASK(nvmlDeviceGetMigMode, &enabled, &pending) || !enabled)
        return;
    if (!ASK(nvmlDeviceGetMaxMigDeviceCount, &slots))
        slots = 0;
    cudev_report_open(report, "mig");
    for (unsigned slot = 0; slot < slots && slot < MOST_SLOTS; slot++) {
        probed_gpu slice = {0};
        if (ASK(nvmlDeviceGetMigDeviceHandleByIndex, slot, &slice.handle))
            report_slice(&slice, wanted, report);
    }
    cudev_report_close(report);
}

static void report_readings(probed_gpu *gpu, cudev_readings wanted, cudev_report *report)
{
    unsigned value;
    nvmlUtilization_t utilization;
    report_location(gpu, report);
    report_chip(gpu, wanted.multiprocessors, report);
    wanted.processes |= report_compute_mode(gpu, report); /* every pick must know if such a GPU is taken */
    bool has_memory = report_memory(gpu, report);
    /* Where memory in use proves nothing, only its load can show a job that is not listed. */
    if (wanted.processes && (!has_memory || report_memory_kind(gpu, report)))
        wanted.utilization = true;
    if (wanted.minor && ASK(nvmlDeviceGetMinorNumber, &value) && value != UINT_MAX)
        cudev_report_integer(report, "minor", value);
    if (wanted.utilization && ASK(nvmlDeviceGetUtilizationRates, &utilization) && utilization.gpu <= 100)
        cudev_report_integer(report, "utilization", utilization.gpu);
    if (wanted.temperature)
        report_temperature(gpu, report);
    if (wanted.power && ASK(nvmlDeviceGetPowerUsage, &value) && value != UINT_MAX)
        cudev_report_real(report, "power", value / 1000.0);
    if (wanted.display && ASK(nvmlDeviceGetDisplayActive, &value))
        cudev_report_flag(report, "display", value);
    if (wanted.health)
        cudev_probe_gpu_health(gpu, report);
    report_affinity(gpu, wanted, report);
    if (wanted.processes)
        cudev_probe_processes(gpu, wanted.loads, report);
    report_slices(gpu, wanted, report);
}

/* A UUID starts with the kind of its device, as in "GPU-" or "DLA-"; Jetson's GPU has no such prefix. */
static bool has_prefix(const char *uuid)
{
    return strcspn(uuid, "-") == strlen("GPU");
}

bool cudev_probe_gpu(probed_gpu *gpu, unsigned index, cudev_readings wanted, cudev_report *report)
{
    char text[96], uuid[sizeof "GPU-" + sizeof text] = "";
    bool has_handle = !gpu->ailment;
    if (has_handle)
        gpu->ailment = NVML(nvmlDeviceGetUUID, gpu->handle, text, sizeof text);
    if (!gpu->ailment) {
        snprintf(uuid, sizeof uuid, "%s%s", has_prefix(text) ? "" : "GPU-", text);
        if (strncmp(uuid, "GPU-", strlen("GPU-")) != 0)
            return false;
    }
    cudev_report_open(report, NULL);
    cudev_report_integer(report, "index", index);
    if (*uuid)
        cudev_report_text(report, "uuid", uuid);
    if (has_handle) {
        if (ASK(nvmlDeviceGetName, text, sizeof text))
            cudev_report_text(report, "name", text);
        report_readings(gpu, wanted, report);
    }
    if (gpu->ailment)
        cudev_report_text(report, "error", cudev_nvml_text(gpu->ailment));
    cudev_report_close(report);
    return true;
}
