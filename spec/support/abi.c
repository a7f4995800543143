/* Compiles only if what cudev declares of a library agrees with the library's own header. One of the CHECK_
 * macros chooses which; spec/core/abi_spec.lua runs the compiler.
 *
 * cudev's header is read first, with its constants and structures renamed so that both versions can be in
 * scope. Opaque handles keep their names, because C refuses a second typedef that differs from the first. */
#include <stddef.h>

#include "base/symbols.h"

#undef CUDEV_DEFINE_CONSTANT
#define CUDEV_DEFINE_CONSTANT(name, value) own_##name = (value),

#define SAME_CONSTANT(name, value) _Static_assert((name) == (value), #name " differs");

/* An enum with no negative member is compatible with unsigned. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `parameters` is part of a type */
#define SAME_CALL(name, parameters)                                                           \
    _Static_assert(__builtin_types_compatible_p(__typeof__(&(name)), unsigned(*) parameters), \
                   #name " differs");
/* NOLINTEND(bugprone-macro-parentheses) */

#define SAME_SIZE(type)                                                                          \
    _Static_assert(sizeof(type) == sizeof(own_##type) && _Alignof(type) == _Alignof(own_##type), \
                   #type " differs")

#define SAME_FIELD(type, field)                                                    \
    _Static_assert(offsetof(type, field) == offsetof(own_##type, field) &&         \
                       sizeof((type *)0)->field == sizeof((own_##type *)0)->field, \
                   #type "." #field " differs")

#if defined CHECK_DRIVER || defined CHECK_LIBRARIES
#define CUresult own_CUresult
#define CUuuid own_CUuuid
#define CUmemLocation own_CUmemLocation
#define CUmemAccessDesc own_CUmemAccessDesc
#define CUmemPoolProps own_CUmemPoolProps
#include "backend/cuda/library_api.h"
#undef CUresult
#undef CUuuid
#undef CUmemLocation
#undef CUmemAccessDesc
#undef CUmemPoolProps
#endif

#ifdef CHECK_DRIVER
#include <cuda.h>

CUDEV_DRIVER_CONSTANTS(SAME_CONSTANT)
#if CUDA_VERSION >= 13000
CUDEV_DRIVER_NEWER_CONSTANTS(SAME_CONSTANT)
#endif
CUDEV_DRIVER_CALLS(SAME_CALL)
SAME_SIZE(CUresult);
SAME_SIZE(CUuuid);
SAME_SIZE(CUmemLocation);
SAME_FIELD(CUmemLocation, type);
SAME_FIELD(CUmemLocation, id);
SAME_SIZE(CUmemAccessDesc);
SAME_FIELD(CUmemAccessDesc, location);
SAME_FIELD(CUmemAccessDesc, flags);
SAME_SIZE(CUmemPoolProps);
SAME_FIELD(CUmemPoolProps, allocType);
SAME_FIELD(CUmemPoolProps, handleTypes);
SAME_FIELD(CUmemPoolProps, location);
#endif

#ifdef CHECK_LIBRARIES
#include <cublas_v2.h>
#include <cusparse.h>
#include <nvrtc.h>

CUDEV_LIBRARY_CONSTANTS(SAME_CONSTANT)
CUDEV_CUBLAS_CALLS(SAME_CALL)
CUDEV_CUSPARSE_CALLS(SAME_CALL)
CUDEV_NVRTC_CALLS(SAME_CALL)
#if CUSPARSE_VERSION >= 12300
CUDEV_CUSPARSE_NEWER_CALLS(SAME_CALL)
#endif
#endif

#ifdef CHECK_NVML
#define nvmlReturn_t own_nvmlReturn_t
#define nvmlDevice_t own_nvmlDevice_t
#define nvmlPciInfo_t own_nvmlPciInfo_t
#define nvmlMemory_t own_nvmlMemory_t
#define nvmlMemory_v2_t own_nvmlMemory_v2_t
#define nvmlUtilization_t own_nvmlUtilization_t
#define nvmlProcessInfo_t own_nvmlProcessInfo_t
#define nvmlProcessUtilizationSample_t own_nvmlProcessUtilizationSample_t
#define nvmlTemperature_t own_nvmlTemperature_t
#define nvmlDeviceAttributes_t own_nvmlDeviceAttributes_t
#define nvmlFieldValue_t own_nvmlFieldValue_t
#define nvmlGpuFabricInfoV_t own_nvmlGpuFabricInfoV_t
#include "backend/nvml/nvml_api.h"
#undef nvmlReturn_t
#undef nvmlDevice_t
#undef nvmlPciInfo_t
#undef nvmlMemory_t
#undef nvmlMemory_v2_t
#undef nvmlUtilization_t
#undef nvmlProcessInfo_t
#undef nvmlProcessUtilizationSample_t
#undef nvmlTemperature_t
#undef nvmlDeviceAttributes_t
#undef nvmlFieldValue_t
#undef nvmlGpuFabricInfoV_t

/* Declares the older versions of calls too. */
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

CUDEV_NVML_CONSTANTS(SAME_CONSTANT)
CUDEV_NVML_CALLS(SAME_CALL)
SAME_SIZE(nvmlReturn_t);
SAME_SIZE(nvmlDevice_t);
SAME_SIZE(nvmlPciInfo_t);
SAME_FIELD(nvmlPciInfo_t, domain);
SAME_FIELD(nvmlPciInfo_t, bus);
SAME_FIELD(nvmlPciInfo_t, device);
SAME_FIELD(nvmlPciInfo_t, busId);
SAME_SIZE(nvmlMemory_t);
SAME_FIELD(nvmlMemory_t, total);
SAME_FIELD(nvmlMemory_t, free);
SAME_FIELD(nvmlMemory_t, used);
SAME_SIZE(nvmlMemory_v2_t);
SAME_FIELD(nvmlMemory_v2_t, version);
SAME_FIELD(nvmlMemory_v2_t, total);
SAME_FIELD(nvmlMemory_v2_t, reserved);
SAME_FIELD(nvmlMemory_v2_t, free);
SAME_FIELD(nvmlMemory_v2_t, used);
SAME_SIZE(nvmlUtilization_t);
SAME_FIELD(nvmlUtilization_t, gpu);
SAME_FIELD(nvmlUtilization_t, memory);
SAME_SIZE(nvmlProcessInfo_t);
SAME_FIELD(nvmlProcessInfo_t, pid);
SAME_FIELD(nvmlProcessInfo_t, usedGpuMemory);
SAME_FIELD(nvmlProcessInfo_t, gpuInstanceId);
SAME_FIELD(nvmlProcessInfo_t, computeInstanceId);
SAME_SIZE(nvmlProcessUtilizationSample_t);
SAME_FIELD(nvmlProcessUtilizationSample_t, pid);
SAME_FIELD(nvmlProcessUtilizationSample_t, smUtil);
SAME_SIZE(nvmlTemperature_t);
SAME_FIELD(nvmlTemperature_t, version);
SAME_FIELD(nvmlTemperature_t, sensorType);
SAME_FIELD(nvmlTemperature_t, temperature);
SAME_SIZE(nvmlDeviceAttributes_t);
SAME_FIELD(nvmlDeviceAttributes_t, multiprocessorCount);
SAME_FIELD(nvmlDeviceAttributes_t, memorySizeMB);
SAME_SIZE(nvmlFieldValue_t);
SAME_FIELD(nvmlFieldValue_t, fieldId);
SAME_FIELD(nvmlFieldValue_t, nvmlReturn);
SAME_FIELD(nvmlFieldValue_t, value.uiVal);
SAME_SIZE(nvmlGpuFabricInfoV_t);
SAME_FIELD(nvmlGpuFabricInfoV_t, version);
SAME_FIELD(nvmlGpuFabricInfoV_t, status);
SAME_FIELD(nvmlGpuFabricInfoV_t, state);
SAME_FIELD(nvmlGpuFabricInfoV_t, healthMask);
SAME_FIELD(nvmlGpuFabricInfoV_t, healthSummary);
#endif

#ifdef CHECK_DLPACK
#define DLDataType own_DLDataType
#define DLTensor own_DLTensor
#define DLManagedTensorVersioned own_DLManagedTensorVersioned
#include "core/memory/dlpack_api.h"
#undef DLDataType
#undef DLTensor
#undef DLManagedTensorVersioned

#include <dlpack/dlpack.h>

CUDEV_DLPACK_CONSTANTS(SAME_CONSTANT)
SAME_SIZE(DLTensor);
SAME_FIELD(DLTensor, data);
SAME_FIELD(DLTensor, device.device_type);
SAME_FIELD(DLTensor, device.device_id);
SAME_FIELD(DLTensor, ndim);
SAME_FIELD(DLTensor, dtype.code);
SAME_FIELD(DLTensor, dtype.bits);
SAME_FIELD(DLTensor, dtype.lanes);
SAME_FIELD(DLTensor, shape);
SAME_FIELD(DLTensor, strides);
SAME_FIELD(DLTensor, byte_offset);
SAME_SIZE(DLManagedTensorVersioned);
SAME_FIELD(DLManagedTensorVersioned, version.major);
SAME_FIELD(DLManagedTensorVersioned, version.minor);
SAME_FIELD(DLManagedTensorVersioned, manager_ctx);
SAME_FIELD(DLManagedTensorVersioned, deleter);
SAME_FIELD(DLManagedTensorVersioned, flags);
SAME_FIELD(DLManagedTensorVersioned, dl_tensor);
#endif

#ifdef CHECK_ATTRIBUTES
#include <cuda_runtime_api.h>

#define ATTRIBUTE(number, name, cuda_name, kind) SAME_CONSTANT(cudaDevAttr##cuda_name, number)
#include "base/attributes.def"
#endif
