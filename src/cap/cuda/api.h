/* The part of the CUDA driver API that the cap replaces or calls. See base/symbols.h. */
#ifndef CUDEV_CAP_CUDA_API_H
#define CUDEV_CAP_CUDA_API_H

#include <stddef.h>
#include <stdint.h>

#include "base/symbols.h"

#define CAP_CONSTANTS(X)                                      \
    X(CUDA_SUCCESS, 0)                                        \
    X(CUDA_ERROR_INVALID_VALUE, 1)                            \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                            \
    X(CUDA_ERROR_NOT_INITIALIZED, 3)                          \
    X(CUDA_ERROR_DEINITIALIZED, 4)                            \
    X(CUDA_ERROR_DEVICE_UNAVAILABLE, 46)                      \
    X(CUDA_ERROR_INVALID_DEVICE, 101)                         \
    X(CUDA_ERROR_INVALID_CONTEXT, 201)                        \
    X(CUDA_ERROR_INVALID_HANDLE, 400)                         \
    X(CUDA_ERROR_ILLEGAL_ADDRESS, 700)                        \
    X(CUDA_ERROR_LAUNCH_FAILED, 719)                          \
    X(CUDA_ERROR_NOT_SUPPORTED, 801)                          \
    X(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906)                \
    X(CU_MEM_ACCESS_FLAGS_PROT_READWRITE, 3)                  \
    X(CU_MEM_ALLOC_GRANULARITY_MINIMUM, 0)                    \
    X(CU_STREAM_NON_BLOCKING, 1)                              \
    X(CU_MEM_ALLOCATION_TYPE_PINNED, 1)                       \
    X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)                      \
    X(CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD, 2)                  \
    X(CUDA_GRAPH_INSTANTIATE_ERROR, 1)                        \
    X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)           \
    X(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 39) \
    X(CU_LIMIT_STACK_SIZE, 0)                                 \
    X(CU_LIMIT_PRINTF_FIFO_SIZE, 1)                           \
    X(CU_LIMIT_MALLOC_HEAP_SIZE, 2)                           \
    X(CU_MEM_LOCATION_TYPE_DEVICE, 1)                         \
    X(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, 5)                \
    X(CU_MEMPOOL_ATTR_USED_MEM_CURRENT, 7)                    \
    X(CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, 2)              \
    X(CU_GRAPH_NODE_TYPE_GRAPH, 4)                            \
    X(CU_GRAPH_NODE_TYPE_MEM_ALLOC, 10)                       \
    X(CU_STREAM_CAPTURE_STATUS_NONE, 0)                       \
    X(CUDA_ARRAY3D_SPARSE, 0x40)                              \
    X(CUDA_ARRAY3D_DEFERRED_MAPPING, 0x80)

#define CAP_STREAM_PER_THREAD 2

#ifndef CUDA_VERSION
enum { CAP_CONSTANTS(CUDEV_DEFINE_CONSTANT) };
typedef unsigned CUresult;
typedef unsigned long long CUdeviceptr, CUmemGenericAllocationHandle;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUarray_st *CUarray;
typedef struct CUmipmappedArray_st *CUmipmappedArray;
typedef struct CUmemPoolHandle_st *CUmemoryPool;
typedef struct CUgraph_st *CUgraph;
typedef struct CUgraphNode_st *CUgraphNode;
typedef struct CUgraphExec_st *CUgraphExec;
typedef struct CUexecAffinityParam_st CUexecAffinityParam;
typedef struct CUctxCreateParams_st CUctxCreateParams;
typedef struct CUgraphEdgeData_st CUgraphEdgeData;
typedef struct CUipcMemHandle_st CUipcMemHandle;
typedef struct CUgreenCtx_st *CUgreenCtx;
typedef struct CUdevResourceDesc_st *CUdevResourceDesc;
typedef struct {
    uint64_t flags;
    CUstream hUploadStream;
    CUgraphNode hErrNode_out;
    unsigned result_out;
} CUDA_GRAPH_INSTANTIATE_PARAMS;
typedef struct {
    char bytes[16];
} CUuuid;
typedef struct {
    unsigned type;
    int id;
} CUmemLocation;
typedef struct {
    unsigned type, requestedHandleTypes;
    CUmemLocation location;
    void *unused[2];
} CUmemAllocationProp;
typedef struct {
    CUmemLocation location;
    unsigned flags;
} CUmemAccessDesc;
typedef struct {
    void *unused[8];
    CUmemGenericAllocationHandle memHandle;
    void *unused_too[3];
} CUarrayMapInfo;
typedef struct {
    unsigned allocType, handleTypes;
    CUmemLocation location;
    void *unused[9];
} CUmemPoolProps;
typedef struct {
    CUmemPoolProps poolProps;
    void *unused[2];
    size_t bytesize;
    CUdeviceptr dptr;
} CUDA_MEM_ALLOC_NODE_PARAMS;
typedef struct {
    size_t Width, Height;
    unsigned Format, NumChannels;
} CUDA_ARRAY_DESCRIPTOR;
typedef struct {
    size_t Width, Height, Depth;
    unsigned Format, NumChannels, Flags;
} CUDA_ARRAY3D_DESCRIPTOR;
typedef struct {
    size_t size, unused[3];
} CUDA_ARRAY_MEMORY_REQUIREMENTS;
#endif

/* Each is replaced by hook_NAME, if the driver has it. */
#define CAP_HOOKED_CALLS(X)                                                                         \
    X(cuGetProcAddress, (const char *, void **, int, uint64_t))                                     \
    X(cuGetProcAddress_v2, (const char *, void **, int, uint64_t, unsigned *))                      \
    X(cuDeviceTotalMem_v2, (size_t *, int))                                                         \
    X(cuMemGetInfo_v2, (size_t *, size_t *))                                                        \
    X(cuDevicePrimaryCtxRetain, (CUcontext *, int))                                                 \
    X(cuDevicePrimaryCtxRelease, (int))                                                             \
    X(cuDevicePrimaryCtxRelease_v2, (int))                                                          \
    X(cuDevicePrimaryCtxReset, (int))                                                               \
    X(cuDevicePrimaryCtxReset_v2, (int))                                                            \
    X(cuCtxCreate, (CUcontext *, unsigned, int))                                                    \
    X(cuCtxCreate_v2, (CUcontext *, unsigned, int))                                                 \
    X(cuCtxCreate_v3, (CUcontext *, CUexecAffinityParam *, int, unsigned, int))                     \
    X(cuCtxCreate_v4, (CUcontext *, CUctxCreateParams *, unsigned, int))                            \
    X(cuGreenCtxCreate, (CUgreenCtx *, CUdevResourceDesc, int, unsigned))                           \
    X(cuGreenCtxDestroy, (CUgreenCtx))                                                              \
    X(cuCtxDestroy, (CUcontext))                                                                    \
    X(cuCtxDestroy_v2, (CUcontext))                                                                 \
    X(cuCtxSetLimit, (unsigned, size_t))                                                            \
    X(cuMemAlloc_v2, (CUdeviceptr *, size_t))                                                       \
    X(cuMemAllocPitch_v2, (CUdeviceptr *, size_t *, size_t, size_t, unsigned))                      \
    X(cuMemAllocManaged, (CUdeviceptr *, size_t, unsigned))                                         \
    X(cuMemFree_v2, (CUdeviceptr))                                                                  \
    X(cuMemFreeAsync, (CUdeviceptr, CUstream))                                                      \
    X(cuMemFreeAsync_ptsz, (CUdeviceptr, CUstream))                                                 \
    X(cuArrayCreate_v2, (CUarray *, const CUDA_ARRAY_DESCRIPTOR *))                                 \
    X(cuArray3DCreate_v2, (CUarray *, const CUDA_ARRAY3D_DESCRIPTOR *))                             \
    X(cuArrayDestroy, (CUarray))                                                                    \
    X(cuMipmappedArrayCreate, (CUmipmappedArray *, const CUDA_ARRAY3D_DESCRIPTOR *, unsigned))      \
    X(cuMipmappedArrayDestroy, (CUmipmappedArray))                                                  \
    X(cuMemCreate,                                                                                  \
      (CUmemGenericAllocationHandle *, size_t, const CUmemAllocationProp *, unsigned long long))    \
    X(cuMemRetainAllocationHandle, (CUmemGenericAllocationHandle *, void *))                        \
    X(cuMemRelease, (CUmemGenericAllocationHandle))                                                 \
    X(cuMemMap, (CUdeviceptr, size_t, size_t, CUmemGenericAllocationHandle, unsigned long long))    \
    X(cuMemUnmap, (CUdeviceptr, size_t))                                                            \
    X(cuMemAllocAsync, (CUdeviceptr *, size_t, CUstream))                                           \
    X(cuMemAllocAsync_ptsz, (CUdeviceptr *, size_t, CUstream))                                      \
    X(cuMemAllocFromPoolAsync, (CUdeviceptr *, size_t, CUmemoryPool, CUstream))                     \
    X(cuMemAllocFromPoolAsync_ptsz, (CUdeviceptr *, size_t, CUmemoryPool, CUstream))                \
    X(cuDeviceGetMemPool, (CUmemoryPool *, int))                                                    \
    X(cuDeviceGetDefaultMemPool, (CUmemoryPool *, int))                                             \
    X(cuMemGetMemPool, (CUmemoryPool *, CUmemLocation *, unsigned))                                 \
    X(cuMemGetDefaultMemPool, (CUmemoryPool *, CUmemLocation *, unsigned))                          \
    X(cuMemPoolCreate, (CUmemoryPool *, const CUmemPoolProps *))                                    \
    X(cuMemPoolDestroy, (CUmemoryPool))                                                             \
    X(cuMemPoolTrimTo, (CUmemoryPool, size_t))                                                      \
    X(cuDeviceGraphMemTrim, (int))                                                                  \
    X(cuStreamSynchronize, (CUstream))                                                              \
    X(cuStreamSynchronize_ptsz, (CUstream))                                                         \
    X(cuEventSynchronize, (CUevent))                                                                \
    X(cuCtxSynchronize, (void))                                                                     \
    X(cuCtxSynchronize_v2, (CUcontext))                                                             \
    X(cuGraphInstantiate, (CUgraphExec *, CUgraph, CUgraphNode *, char *, size_t))                  \
    X(cuGraphInstantiate_v2, (CUgraphExec *, CUgraph, CUgraphNode *, char *, size_t))               \
    X(cuGraphInstantiateWithFlags, (CUgraphExec *, CUgraph, unsigned long long))                    \
    X(cuGraphInstantiateWithParams, (CUgraphExec *, CUgraph, CUDA_GRAPH_INSTANTIATE_PARAMS *))      \
    X(cuGraphInstantiateWithParams_ptsz, (CUgraphExec *, CUgraph, CUDA_GRAPH_INSTANTIATE_PARAMS *)) \
    X(cuGraphExecDestroy, (CUgraphExec))                                                            \
    X(cuGraphUpload, (CUgraphExec, CUstream))                                                       \
    X(cuGraphUpload_ptsz, (CUgraphExec, CUstream))                                                  \
    X(cuGraphLaunch, (CUgraphExec, CUstream))                                                       \
    X(cuGraphLaunch_ptsz, (CUgraphExec, CUstream))

/* These too, in a job that can be paused. */
#define CAP_PAUSE_HOOKED_CALLS(X)                                                                         \
    X(cuMemSetAccess, (CUdeviceptr, size_t, const CUmemAccessDesc *, size_t))                             \
    X(cuMemGetAddressRange_v2, (CUdeviceptr *, size_t *, CUdeviceptr))                                    \
    X(cuMemGetAllocationPropertiesFromHandle, (CUmemAllocationProp *, CUmemGenericAllocationHandle))      \
    X(cuMemExportToShareableHandle, (void *, CUmemGenericAllocationHandle, unsigned, unsigned long long)) \
    X(cuMulticastBindMem, (CUmemGenericAllocationHandle, size_t, CUmemGenericAllocationHandle, size_t,    \
                           size_t, unsigned long long))                                                   \
    X(cuMemMapArrayAsync, (CUarrayMapInfo *, unsigned, CUstream))                                         \
    X(cuMemMapArrayAsync_ptsz, (CUarrayMapInfo *, unsigned, CUstream))                                    \
    X(cuIpcGetMemHandle, (CUipcMemHandle *, CUdeviceptr))                                                 \
    X(cuStreamBeginCapture_v2, (CUstream, unsigned))                                                      \
    X(cuStreamBeginCapture_v2_ptsz, (CUstream, unsigned))                                                 \
    X(cuStreamBeginCaptureToGraph,                                                                        \
      (CUstream, CUgraph, const CUgraphNode *, const CUgraphEdgeData *, size_t, unsigned))                \
    X(cuStreamBeginCaptureToGraph_ptsz,                                                                   \
      (CUstream, CUgraph, const CUgraphNode *, const CUgraphEdgeData *, size_t, unsigned))                \
    X(cuStreamEndCapture, (CUstream, CUgraph *))                                                          \
    X(cuStreamEndCapture_ptsz, (CUstream, CUgraph *))                                                     \
    X(cuStreamDestroy_v2, (CUstream))

/* All of these are in every driver since CUDA 11.4. */
#define CAP_NEEDED_CALLS(X)                                    \
    X(cuDeviceGetUuid_v2, (CUuuid *, int))                     \
    X(cuDeviceGetAttribute, (int *, unsigned, int))            \
    X(cuDevicePrimaryCtxGetState, (int, unsigned *, int *))    \
    X(cuCtxGetCurrent, (CUcontext *))                          \
    X(cuCtxGetDevice, (int *))                                 \
    X(cuStreamGetCtx, (CUstream, CUcontext *))                 \
    X(cuStreamIsCapturing, (CUstream, unsigned *))             \
    X(cuThreadExchangeStreamCaptureMode, (unsigned *))         \
    X(cuMemPoolGetAttribute, (CUmemoryPool, unsigned, void *)) \
    X(cuDeviceGetGraphMemAttribute, (int, unsigned, void *))   \
    X(cuGraphGetNodes, (CUgraph, CUgraphNode *, size_t *))     \
    X(cuGraphNodeGetType, (CUgraphNode, unsigned *))           \
    X(cuGraphChildGraphNodeGetGraph, (CUgraphNode, CUgraph *)) \
    X(cuGraphMemAllocNodeGetParams, (CUgraphNode, CUDA_MEM_ALLOC_NODE_PARAMS *))

/* And so are these, which only a job that can be paused needs. */
#define CAP_PAUSE_NEEDED_CALLS(X)                                                            \
    X(cuCtxSetCurrent, (CUcontext))                                                          \
    X(cuStreamCreate, (CUstream *, unsigned))                                                \
    X(cuMemGetAllocationGranularity, (size_t *, const CUmemAllocationProp *, unsigned))      \
    X(cuMemAddressReserve, (CUdeviceptr *, size_t, size_t, CUdeviceptr, unsigned long long)) \
    X(cuMemAddressFree, (CUdeviceptr, size_t))                                               \
    X(cuMemHostAlloc, (void **, size_t, unsigned))                                           \
    X(cuMemFreeHost, (void *))                                                               \
    X(cuMemcpyDtoHAsync_v2, (void *, CUdeviceptr, size_t, CUstream))                         \
    X(cuMemcpyHtoDAsync_v2, (CUdeviceptr, const void *, size_t, CUstream))                   \
    X(cuMemsetD8Async, (CUdeviceptr, unsigned char, size_t, CUstream))

#define CAP_NEWER_CALLS(X)                  \
    X(cuStreamGetDevice, (CUstream, int *)) \
    X(cuMipmappedArrayGetMemoryRequirements, (CUDA_ARRAY_MEMORY_REQUIREMENTS *, CUmipmappedArray, int))

#define CAP_CALLS(X)    \
    CAP_HOOKED_CALLS(X) \
    CAP_PAUSE_HOOKED_CALLS(X) CAP_NEEDED_CALLS(X) CAP_PAUSE_NEEDED_CALLS(X) CAP_NEWER_CALLS(X)

#endif
