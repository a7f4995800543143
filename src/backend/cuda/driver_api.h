/* The part of the CUDA driver API (libcuda.so.1) that cudev calls. See base/symbols.h. */
#ifndef CUDEV_BACKEND_CUDA_DRIVER_API_H
#define CUDEV_BACKEND_CUDA_DRIVER_API_H

#include <stddef.h>

#include "base/symbols.h"

#define CUDEV_DRIVER_CONSTANTS(X)                         \
    X(CUDA_SUCCESS, 0)                                    \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                        \
    X(CUDA_ERROR_STUB_LIBRARY, 34)                        \
    X(CUDA_ERROR_DEVICE_UNAVAILABLE, 46)                  \
    X(CUDA_ERROR_NO_DEVICE, 100)                          \
    X(CUDA_ERROR_INVALID_DEVICE, 101)                     \
    X(CUDA_ERROR_INVALID_IMAGE, 200)                      \
    X(CUDA_ERROR_NO_BINARY_FOR_GPU, 209)                  \
    X(CUDA_ERROR_ECC_UNCORRECTABLE, 214)                  \
    X(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, 217)            \
    X(CUDA_ERROR_INVALID_PTX, 218)                        \
    X(CUDA_ERROR_NVLINK_UNCORRECTABLE, 220)               \
    X(CUDA_ERROR_JIT_COMPILER_NOT_FOUND, 221)             \
    X(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222)            \
    X(CUDA_ERROR_JIT_COMPILATION_DISABLED, 223)           \
    X(CUDA_ERROR_NOT_READY, 600)                          \
    X(CUDA_ERROR_ILLEGAL_ADDRESS, 700)                    \
    X(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, 701)            \
    X(CUDA_ERROR_LAUNCH_TIMEOUT, 702)                     \
    X(CUDA_ERROR_ASSERT, 710)                             \
    X(CUDA_ERROR_HARDWARE_STACK_ERROR, 714)               \
    X(CUDA_ERROR_LAUNCH_FAILED, 719)                      \
    X(CUDA_ERROR_NOT_SUPPORTED, 801)                      \
    X(CUDA_ERROR_MPS_CLIENT_TERMINATED, 810)              \
    X(CUDA_ERROR_EXTERNAL_DEVICE, 911)                    \
    X(CU_STREAM_NON_BLOCKING, 1)                          \
    X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8) \
    X(CU_EVENT_DISABLE_TIMING, 2)                         \
    X(CU_MEMHOSTALLOC_DEVICEMAP, 2)                       \
    X(CU_MEM_ALLOCATION_TYPE_PINNED, 1)                   \
    X(CU_MEM_LOCATION_TYPE_DEVICE, 1)                     \
    X(CU_MEM_ACCESS_FLAGS_PROT_READWRITE, 3)              \
    X(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 4)               \
    X(CU_MEMORYTYPE_DEVICE, 2)                            \
    X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                \
    X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)

/* Not in every header of CUDA 12. */
#define CUDEV_DRIVER_NEWER_CONSTANTS(X) X(CUDA_ERROR_CONTAINED, 226) X(CUDA_ERROR_TENSOR_MEMORY_LEAK, 721)

#ifndef CUDA_VERSION
enum { CUDEV_DRIVER_CONSTANTS(CUDEV_DEFINE_CONSTANT) CUDEV_DRIVER_NEWER_CONSTANTS(CUDEV_DEFINE_CONSTANT) };
typedef unsigned CUresult;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUmemPoolHandle_st *CUmemoryPool;
typedef struct {
    char bytes[16];
} CUuuid;
typedef struct {
    unsigned type;
    int id;
} CUmemLocation;
typedef struct {
    CUmemLocation location;
    unsigned flags;
} CUmemAccessDesc;
typedef struct {
    unsigned allocType, handleTypes;
    CUmemLocation location;
    void *unused[9];
} CUmemPoolProps;
#endif

_Static_assert(sizeof(CUmemPoolProps) == 88 && offsetof(CUmemPoolProps, location) == 8, "CUmemPoolProps");
_Static_assert(sizeof(CUmemAccessDesc) == 12 && offsetof(CUmemAccessDesc, flags) == 8, "CUmemAccessDesc");

/* All of these are in every driver since CUDA 11.4. */
#define CUDEV_DRIVER_CALLS(X)                                                                            \
    X(cuInit, (unsigned))                                                                                \
    X(cuDriverGetVersion, (int *))                                                                       \
    X(cuGetErrorString, (CUresult, const char **))                                                       \
    X(cuDeviceGetCount, (int *))                                                                         \
    X(cuDeviceGetName, (char *, int, int))                                                               \
    X(cuDeviceGetUuid, (CUuuid *, int))                                                                  \
    X(cuDeviceGetUuid_v2, (CUuuid *, int))                                                               \
    X(cuDeviceGetPCIBusId, (char *, int, int))                                                           \
    X(cuDeviceTotalMem_v2, (size_t *, int))                                                              \
    X(cuDeviceGetAttribute, (int *, unsigned, int))                                                      \
    X(cuDeviceCanAccessPeer, (int *, int, int))                                                          \
    X(cuDevicePrimaryCtxRetain, (CUcontext *, int))                                                      \
    X(cuDevicePrimaryCtxRelease_v2, (int))                                                               \
    X(cuCtxPushCurrent_v2, (CUcontext))                                                                  \
    X(cuCtxPopCurrent_v2, (CUcontext *))                                                                 \
    X(cuCtxSynchronize, (void))                                                                          \
    X(cuStreamCreate, (CUstream *, unsigned))                                                            \
    X(cuStreamDestroy_v2, (CUstream))                                                                    \
    X(cuStreamSynchronize, (CUstream))                                                                   \
    X(cuStreamQuery, (CUstream))                                                                         \
    X(cuStreamWaitEvent, (CUstream, CUevent, unsigned))                                                  \
    X(cuEventCreate, (CUevent *, unsigned))                                                              \
    X(cuEventDestroy_v2, (CUevent))                                                                      \
    X(cuEventRecord, (CUevent, CUstream))                                                                \
    X(cuEventElapsedTime, (float *, CUevent, CUevent))                                                   \
    X(cuMemAlloc_v2, (CUdeviceptr *, size_t))                                                            \
    X(cuMemFree_v2, (CUdeviceptr))                                                                       \
    X(cuMemHostAlloc, (void **, size_t, unsigned))                                                       \
    X(cuMemFreeHost, (void *))                                                                           \
    X(cuMemPoolCreate, (CUmemoryPool *, const CUmemPoolProps *))                                         \
    X(cuMemPoolDestroy, (CUmemoryPool))                                                                  \
    X(cuMemPoolSetAttribute, (CUmemoryPool, unsigned, void *))                                           \
    X(cuMemPoolSetAccess, (CUmemoryPool, const CUmemAccessDesc *, size_t))                               \
    X(cuMemPoolTrimTo, (CUmemoryPool, size_t))                                                           \
    X(cuMemAllocFromPoolAsync, (CUdeviceptr *, size_t, CUmemoryPool, CUstream))                          \
    X(cuMemFreeAsync, (CUdeviceptr, CUstream))                                                           \
    X(cuMemcpyAsync, (CUdeviceptr, CUdeviceptr, size_t, CUstream))                                       \
    X(cuMemcpyPeerAsync, (CUdeviceptr, CUcontext, CUdeviceptr, CUcontext, size_t, CUstream))             \
    X(cuMemsetD8Async, (CUdeviceptr, unsigned char, size_t, CUstream))                                   \
    X(cuPointerGetAttribute, (void *, unsigned, CUdeviceptr))                                            \
    X(cuModuleLoadData, (CUmodule *, const void *))                                                      \
    X(cuModuleUnload, (CUmodule))                                                                        \
    X(cuModuleGetFunction, (CUfunction *, CUmodule, const char *))                                       \
    X(cuFuncSetAttribute, (CUfunction, unsigned, int))                                                   \
    X(cuLaunchKernel, (CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
                       CUstream, void **, void **))

#endif
