#include "core/probe/health.h"

#include <limits.h>

static void report_memory_faults(probed_gpu *gpu, cudev_report *report)
{
    unsigned long long errors = 0;
    unsigned corrected = 0, uncorrected = 0, pending = 0, failed = 0;
    if (ASK(nvmlDeviceGetTotalEccErrors, NVML_MEMORY_ERROR_TYPE_UNCORRECTED, NVML_VOLATILE_ECC, &errors))
        report_reading(report, "ecc_errors", errors);
    if (ASK(nvmlDeviceGetRemappedRows, &corrected, &uncorrected, &pending, &failed)) {
        cudev_report_flag(report, "remap_pending", pending);
        cudev_report_flag(report, "remap_failed", failed);
    } else if (ASK(nvmlDeviceGetRetiredPagesPendingStatus, &pending)) {
        cudev_report_flag(report, "remap_pending", pending);
    }
}

static void report_slowdown(probed_gpu *gpu, cudev_report *report)
{
    enum {
        SLOWDOWNS = nvmlClocksThrottleReasonHwSlowdown | nvmlClocksThrottleReasonHwThermalSlowdown |
                    nvmlClocksThrottleReasonHwPowerBrakeSlowdown
    };
    unsigned long long reasons = 0;
    if ((ASK(nvmlDeviceGetCurrentClocksEventReasons, &reasons) ||
         ASK(nvmlDeviceGetCurrentClocksThrottleReasons, &reasons)) &&
        reasons != ULLONG_MAX)
        cudev_report_flag(report, "hardware_slowdown", reasons & SLOWDOWNS);
}

static bool read_field(probed_gpu *gpu, unsigned id, unsigned *value)
{
    nvmlFieldValue_t field = {.fieldId = id};
    if (!ASK(nvmlDeviceGetFieldValues, 1, &field) || !cudev_probe_answered(gpu, field.nvmlReturn))
        return false;
    *value = field.value.uiVal;
    return *value != UINT_MAX;
}

static const char *recovery_word(unsigned action)
{
    switch (action) {
    case NVML_GPU_RECOVERY_ACTION_NONE:
        return "none";
    case NVML_GPU_RECOVERY_ACTION_GPU_RESET:
        return "reset";
    case NVML_GPU_RECOVERY_ACTION_NODE_REBOOT:
        return "reboot";
    case NVML_GPU_RECOVERY_ACTION_DRAIN_P2P:
        return "drain";
    case NVML_GPU_RECOVERY_ACTION_DRAIN_AND_RESET:
        return "drain_and_reset";
    default:
        return "other";
    }
}

/* Drivers that lack the recovery action may have the two flags that it replaced. */
static void report_recovery(probed_gpu *gpu, cudev_report *report)
{
    unsigned value = 0;
    if (read_field(gpu, NVML_FI_DEV_GET_GPU_RECOVERY_ACTION, &value))
        cudev_report_text(report, "recovery_action", recovery_word(value));
    else if (read_field(gpu, NVML_FI_DEV_DRAIN_AND_RESET_STATUS, &value) && value)
        cudev_report_text(report, "recovery_action", "drain_and_reset");
    else if (read_field(gpu, NVML_FI_DEV_RESET_STATUS, &value))
        cudev_report_text(report, "recovery_action", value ? "reset" : "none");
}

/* A GPU that is still joining its fabric, or that has lost only some bandwidth, is not unhealthy. */
static void report_fabric(probed_gpu *gpu, cudev_report *report)
{
    /* Version 2 is version 3 without its last member. */
    nvmlGpuFabricInfoV_t info = {.version = nvmlGpuFabricInfo_v3};
    if (!ASK(nvmlDeviceGetGpuFabricInfoV, &info)) {
        info = (nvmlGpuFabricInfoV_t){.version = nvmlGpuFabricInfo_v2};
        if (!ASK(nvmlDeviceGetGpuFabricInfoV, &info))
            return;
    }
    if (info.state != NVML_GPU_FABRIC_STATE_COMPLETED || info.status == NVML_ERROR_NOT_SUPPORTED)
        return;
    unsigned route = info.healthMask >> NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_UNHEALTHY &
                     NVML_GPU_FABRIC_HEALTH_MASK_WIDTH_ROUTE_UNHEALTHY;
    cudev_report_flag(report, "fabric_unhealthy",
                      info.status != NVML_SUCCESS ||
                          info.healthSummary == NVML_GPU_FABRIC_HEALTH_SUMMARY_UNHEALTHY ||
                          route == NVML_GPU_FABRIC_HEALTH_MASK_ROUTE_UNHEALTHY_TRUE);
}

void cudev_probe_gpu_health(probed_gpu *gpu, cudev_report *report)
{
    report_memory_faults(gpu, report);
    report_slowdown(gpu, report);
    report_recovery(gpu, report);
    report_fabric(gpu, report);
}
