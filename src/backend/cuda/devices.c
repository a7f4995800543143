/* Questions about a device that need no context. The driver's handle for a device is its ordinal. */
#include <stdio.h>
#include <string.h>

#include "backend/cuda/cuda.h"
#include "backend/nvml/nvml.h"
#include "base/attributes.h"
#include "config.h"

int cudev_toolkit_version(void)
{
    return CUDEV_TOOLKIT_VERSION;
}

int cudev_cuda_driver_version(cudev_backend *backend)
{
    (void)backend;
    void *library;
    cudev_error ignored;
    int version = 0;
    cudev_cuda_load(&library, &ignored);
    if (!cudev_cu.cuDriverGetVersion || cudev_cu.cuDriverGetVersion(&version) != CUDA_SUCCESS)
        return 0;
    return version;
}

cudev_status cudev_cuda_identify(cudev_backend *backend, int ordinal, cudev_identity *out, cudev_error *err)
{
    (void)backend;
    CUuuid own, chip;
    CUDEV_TRY(CU(cuDeviceGetName, out->name, sizeof out->name, ordinal));
    CUDEV_TRY(CU(cuDeviceGetUuid_v2, &own, ordinal));
    CUDEV_TRY(CU(cuDeviceGetUuid, &chip, ordinal));
    if (cudev_cu.cuDeviceGetPCIBusId(out->pci, sizeof out->pci, ordinal) != CUDA_SUCCESS)
        out->pci[0] = '\0';

    /* The older call names the whole chip, so the two differ for a MIG slice. */
    char *end = stpcpy(out->uuid, memcmp(&own, &chip, sizeof own) ? "MIG" : "GPU");
    for (int i = 0; i < 16; i++) {
        bool dash = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        end += sprintf(end, "%s%02x", dash ? "-" : "", (unsigned char)own.bytes[i]);
    }
    return CUDEV_OK;
}

void cudev_cuda_memory(cudev_backend *backend, int ordinal, int64_t *free_bytes, int64_t *total_bytes)
{
    cudev_identity identity;
    cudev_error ignored;
    size_t total;
    if (cudev_cuda_identify(backend, ordinal, &identity, &ignored) == CUDEV_OK &&
        cudev_nvml_memory_by_uuid(identity.uuid, free_bytes, total_bytes))
        return;
    *free_bytes = CUDEV_UNKNOWN_BYTES;
    *total_bytes = cudev_cu.cuDeviceTotalMem_v2(&total, ordinal) ? CUDEV_UNKNOWN_BYTES : (int64_t)total;
}

bool cudev_cuda_attribute(cudev_backend *backend, int ordinal, int number, int *value)
{
    (void)backend;
    return cudev_cu.cuDeviceGetAttribute(value, (unsigned)number, ordinal) == CUDA_SUCCESS;
}

bool cudev_cuda_can_access_peer(cudev_backend *backend, int ordinal, int peer)
{
    (void)backend;
    int can = 0;
    return cudev_cu.cuDeviceCanAccessPeer(&can, ordinal, peer) == CUDA_SUCCESS && can;
}

cudev_status cudev_cuda_can_run(cudev_backend *backend, int ordinal, cudev_error *err)
{
    int toolkit = cudev_toolkit_version(), driver = cudev_cuda_driver_version(backend), major, minor;
    if (!cudev_kernel_image(CUDEV_F32))
        return cudev_error_set(err, CUDEV_UNSUPPORTED,
                               "cudev was built without a CUDA toolkit, so it has no kernels");
    if (driver / 1000 < toolkit / 1000)
        return cudev_error_set(err, CUDEV_UNSUPPORTED,
                               "the driver supports CUDA %d.%d, but the kernels were built with CUDA %d.%d",
                               MAJOR_MINOR(driver), MAJOR_MINOR(toolkit));
    CUDEV_TRY(CU(cuDeviceGetAttribute, &major, CUDEV_ATTR_compute_capability_major, ordinal));
    CUDEV_TRY(CU(cuDeviceGetAttribute, &minor, CUDEV_ATTR_compute_capability_minor, ordinal));
    if (10 * major + minor < CUDEV_OLDEST_SM)
        return cudev_error_set(
            err, CUDEV_UNSUPPORTED,
            "its compute capability is %d.%d, but the kernels were built for %d.%d and newer", major, minor,
            CUDEV_OLDEST_SM / 10, CUDEV_OLDEST_SM % 10);
    return CUDEV_OK;
}
