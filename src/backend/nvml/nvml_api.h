/* The part of NVML (libnvidia-ml.so.1) that cudev calls. See base/symbols.h. */
#ifndef CUDEV_BACKEND_NVML_NVML_API_H
#define CUDEV_BACKEND_NVML_NVML_API_H

#include <stddef.h>

#include "base/symbols.h"

#define CUDEV_NVML_CONSTANTS(X)                             \
    X(NVML_SUCCESS, 0)                                      \
    X(NVML_ERROR_NOT_SUPPORTED, 3)                          \
    X(NVML_ERROR_NO_PERMISSION, 4)                          \
    X(NVML_ERROR_NOT_FOUND, 6)                              \
    X(NVML_ERROR_INSUFFICIENT_SIZE, 7)                      \
    X(NVML_ERROR_INSUFFICIENT_POWER, 8)                     \
    X(NVML_ERROR_DRIVER_NOT_LOADED, 9)                      \
    X(NVML_ERROR_IRQ_ISSUE, 11)                             \
    X(NVML_ERROR_FUNCTION_NOT_FOUND, 13)                    \
    X(NVML_ERROR_GPU_IS_LOST, 15)                           \
    X(NVML_ERROR_RESET_REQUIRED, 16)                        \
    X(NVML_ERROR_OPERATING_SYSTEM, 17)                      \
    X(NVML_ERROR_LIB_RM_VERSION_MISMATCH, 18)               \
    X(NVML_TEMPERATURE_GPU, 0)                              \
    X(NVML_MEMORY_ERROR_TYPE_UNCORRECTED, 1)                \
    X(NVML_VOLATILE_ECC, 0)                                 \
    X(NVML_AFFINITY_SCOPE_NODE, 0)                          \
    X(NVML_NVLINK_DEVICE_TYPE_SWITCH, 2)                    \
    X(NVML_TOPOLOGY_SINGLE, 10)                             \
    X(NVML_TOPOLOGY_MULTIPLE, 20)                           \
    X(NVML_TOPOLOGY_HOSTBRIDGE, 30)                         \
    X(NVML_TOPOLOGY_NODE, 40)                               \
    X(NVML_DRIVER_WDDM, 0)                                  \
    X(NVML_FI_DEV_RESET_STATUS, 226)                        \
    X(NVML_FI_DEV_DRAIN_AND_RESET_STATUS, 227)              \
    X(NVML_FI_DEV_GET_GPU_RECOVERY_ACTION, 230)             \
    X(NVML_GPU_RECOVERY_ACTION_NONE, 0)                     \
    X(NVML_GPU_RECOVERY_ACTION_GPU_RESET, 1)                \
    X(NVML_GPU_RECOVERY_ACTION_NODE_REBOOT, 2)              \
    X(NVML_GPU_RECOVERY_ACTION_DRAIN_P2P, 3)                \
    X(NVML_GPU_RECOVERY_ACTION_DRAIN_AND_RESET, 4)          \
    X(NVML_GPU_FABRIC_STATE_COMPLETED, 3)                   \
    X(NVML_GPU_FABRIC_HEALTH_SUMMARY_UNHEALTHY, 2)          \
    X(NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_UNHEALTHY, 4) \
    X(NVML_GPU_FABRIC_HEALTH_MASK_WIDTH_ROUTE_UNHEALTHY, 3) \
    X(NVML_GPU_FABRIC_HEALTH_MASK_ROUTE_UNHEALTHY_TRUE, 1)  \
    X(nvmlGpuFabricInfo_v2, 0x02000024)                     \
    X(nvmlGpuFabricInfo_v3, 0x03000028)                     \
    X(nvmlMemory_v2, 0x02000028)                            \
    X(nvmlTemperature_v1, 0x0100000c)                       \
    X(nvmlClocksThrottleReasonHwSlowdown, 0x8)              \
    X(nvmlClocksThrottleReasonHwThermalSlowdown, 0x40)      \
    X(nvmlClocksThrottleReasonHwPowerBrakeSlowdown, 0x80)

#ifndef NVML_API_VERSION
enum { CUDEV_NVML_CONSTANTS(CUDEV_DEFINE_CONSTANT) };
typedef unsigned nvmlReturn_t;
typedef struct nvmlDevice_st *nvmlDevice_t;
typedef struct {
    char busIdLegacy[16];
    unsigned domain, bus, device, pciDeviceId, pciSubSystemId;
    char busId[32];
} nvmlPciInfo_t;
typedef struct {
    unsigned long long total, free, used;
} nvmlMemory_t;
typedef struct {
    unsigned version;
    unsigned long long total, reserved, free, used;
} nvmlMemory_v2_t;
typedef struct {
    unsigned gpu, memory;
} nvmlUtilization_t;
typedef struct {
    unsigned pid;
    unsigned long long usedGpuMemory;
    unsigned gpuInstanceId, computeInstanceId;
} nvmlProcessInfo_t;
typedef struct {
    unsigned pid;
    unsigned long long timeStamp;
    unsigned smUtil, memUtil, encUtil, decUtil;
} nvmlProcessUtilizationSample_t;
typedef struct {
    unsigned version, sensorType;
    int temperature;
} nvmlTemperature_t;
typedef struct {
    unsigned multiprocessorCount, unused[7];
    unsigned long long memorySizeMB;
} nvmlDeviceAttributes_t;
typedef struct {
    unsigned fieldId, scopeId;
    long long timestamp, latencyUsec;
    unsigned valueType;
    nvmlReturn_t nvmlReturn;
    union {
        unsigned uiVal;
        unsigned long long ullVal;
    } value;
} nvmlFieldValue_t;
typedef struct {
    unsigned version;
    unsigned char clusterUuid[16];
    nvmlReturn_t status;
    unsigned cliqueId;
    unsigned char state;
    unsigned healthMask;
    unsigned char healthSummary;
} nvmlGpuFabricInfoV_t;
#endif

_Static_assert(sizeof(nvmlPciInfo_t) == 68 && offsetof(nvmlPciInfo_t, busId) == 36, "nvmlPciInfo_t");
_Static_assert(sizeof(nvmlMemory_t) == 24 && offsetof(nvmlMemory_t, free) == 8, "nvmlMemory_t");
_Static_assert(sizeof(nvmlMemory_v2_t) == 40 && offsetof(nvmlMemory_v2_t, free) == 24, "nvmlMemory_v2_t");
_Static_assert(sizeof(nvmlProcessInfo_t) == 24 && offsetof(nvmlProcessInfo_t, usedGpuMemory) == 8, "process");
_Static_assert(sizeof(nvmlProcessUtilizationSample_t) == 32 &&
                   offsetof(nvmlProcessUtilizationSample_t, smUtil) == 16,
               "sample");
_Static_assert(sizeof(nvmlTemperature_t) == 12 && offsetof(nvmlTemperature_t, temperature) == 8,
               "temperature");
_Static_assert(sizeof(nvmlDeviceAttributes_t) == 40 &&
                   offsetof(nvmlDeviceAttributes_t, multiprocessorCount) == 0,
               "nvmlDeviceAttributes_t");
_Static_assert(sizeof(nvmlFieldValue_t) == 40 && offsetof(nvmlFieldValue_t, value) == 32, "field");
_Static_assert(sizeof(nvmlGpuFabricInfoV_t) == 40 && offsetof(nvmlGpuFabricInfoV_t, healthSummary) == 36,
               "fabric");

/* Any of these may be missing from a given driver. */
#define CUDEV_NVML_CALLS(X)                                                                        \
    X(nvmlInit_v2, (void))                                                                         \
    X(nvmlShutdown, (void))                                                                        \
    X(nvmlSystemGetDriverVersion, (char *, unsigned))                                              \
    X(nvmlSystemGetNVMLVersion, (char *, unsigned))                                                \
    X(nvmlSystemGetCudaDriverVersion_v2, (int *))                                                  \
    X(nvmlSystemGetCudaDriverVersion, (int *))                                                     \
    X(nvmlDeviceGetCount_v2, (unsigned *))                                                         \
    X(nvmlDeviceGetHandleByIndex_v2, (unsigned, nvmlDevice_t *))                                   \
    X(nvmlDeviceGetHandleByUUID, (const char *, nvmlDevice_t *))                                   \
    X(nvmlDeviceGetName, (nvmlDevice_t, char *, unsigned))                                         \
    X(nvmlDeviceGetUUID, (nvmlDevice_t, char *, unsigned))                                         \
    X(nvmlDeviceGetPciInfo_v3, (nvmlDevice_t, nvmlPciInfo_t *))                                    \
    X(nvmlDeviceGetMinorNumber, (nvmlDevice_t, unsigned *))                                        \
    X(nvmlDeviceGetMemoryInfo_v2, (nvmlDevice_t, nvmlMemory_v2_t *))                               \
    X(nvmlDeviceGetMemoryInfo, (nvmlDevice_t, nvmlMemory_t *))                                     \
    X(nvmlDeviceGetNumaNodeId, (nvmlDevice_t, unsigned *))                                         \
    X(nvmlDeviceGetDriverModel, (nvmlDevice_t, unsigned *, unsigned *))                            \
    X(nvmlDeviceGetUtilizationRates, (nvmlDevice_t, nvmlUtilization_t *))                          \
    X(nvmlDeviceGetComputeMode, (nvmlDevice_t, unsigned *))                                        \
    X(nvmlDeviceGetCudaComputeCapability, (nvmlDevice_t, int *, int *))                            \
    X(nvmlDeviceGetNumGpuCores, (nvmlDevice_t, unsigned *))                                        \
    X(nvmlDeviceGetDisplayActive, (nvmlDevice_t, unsigned *))                                      \
    X(nvmlDeviceGetComputeRunningProcesses_v3, (nvmlDevice_t, unsigned *, nvmlProcessInfo_t *))    \
    X(nvmlDeviceGetComputeRunningProcesses_v2, (nvmlDevice_t, unsigned *, nvmlProcessInfo_t *))    \
    X(nvmlDeviceGetGraphicsRunningProcesses_v3, (nvmlDevice_t, unsigned *, nvmlProcessInfo_t *))   \
    X(nvmlDeviceGetGraphicsRunningProcesses_v2, (nvmlDevice_t, unsigned *, nvmlProcessInfo_t *))   \
    X(nvmlDeviceGetMPSComputeRunningProcesses_v3, (nvmlDevice_t, unsigned *, nvmlProcessInfo_t *)) \
    X(nvmlDeviceGetMPSComputeRunningProcesses_v2, (nvmlDevice_t, unsigned *, nvmlProcessInfo_t *)) \
    X(nvmlDeviceGetProcessUtilization,                                                             \
      (nvmlDevice_t, nvmlProcessUtilizationSample_t *, unsigned *, unsigned long long))            \
    X(nvmlDeviceGetMigMode, (nvmlDevice_t, unsigned *, unsigned *))                                \
    X(nvmlDeviceGetMaxMigDeviceCount, (nvmlDevice_t, unsigned *))                                  \
    X(nvmlDeviceGetMigDeviceHandleByIndex, (nvmlDevice_t, unsigned, nvmlDevice_t *))               \
    X(nvmlDeviceGetGpuInstanceId, (nvmlDevice_t, unsigned *))                                      \
    X(nvmlDeviceGetComputeInstanceId, (nvmlDevice_t, unsigned *))                                  \
    X(nvmlDeviceGetAttributes_v2, (nvmlDevice_t, nvmlDeviceAttributes_t *))                        \
    X(nvmlDeviceGetTopologyCommonAncestor, (nvmlDevice_t, nvmlDevice_t, unsigned *))               \
    X(nvmlDeviceGetNvLinkState, (nvmlDevice_t, unsigned, unsigned *))                              \
    X(nvmlDeviceGetNvLinkRemotePciInfo_v2, (nvmlDevice_t, unsigned, nvmlPciInfo_t *))              \
    X(nvmlDeviceGetNvLinkRemoteDeviceType, (nvmlDevice_t, unsigned, unsigned *))                   \
    X(nvmlDeviceGetCpuAffinity, (nvmlDevice_t, unsigned, unsigned long *))                         \
    X(nvmlDeviceGetMemoryAffinity, (nvmlDevice_t, unsigned, unsigned long *, unsigned))            \
    X(nvmlDeviceGetTemperatureV, (nvmlDevice_t, nvmlTemperature_t *))                              \
    X(nvmlDeviceGetTemperature, (nvmlDevice_t, unsigned, unsigned *))                              \
    X(nvmlDeviceGetPowerUsage, (nvmlDevice_t, unsigned *))                                         \
    X(nvmlDeviceGetFieldValues, (nvmlDevice_t, int, nvmlFieldValue_t *))                           \
    X(nvmlDeviceGetGpuFabricInfoV, (nvmlDevice_t, nvmlGpuFabricInfoV_t *))                         \
    X(nvmlDeviceGetTotalEccErrors, (nvmlDevice_t, unsigned, unsigned, unsigned long long *))       \
    X(nvmlDeviceGetRemappedRows, (nvmlDevice_t, unsigned *, unsigned *, unsigned *, unsigned *))   \
    X(nvmlDeviceGetRetiredPagesPendingStatus, (nvmlDevice_t, unsigned *))                          \
    X(nvmlDeviceGetCurrentClocksEventReasons, (nvmlDevice_t, unsigned long long *))                \
    X(nvmlDeviceGetCurrentClocksThrottleReasons, (nvmlDevice_t, unsigned long long *))

#endif
