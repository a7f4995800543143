/* Compiles only if what the cap declares of the driver agrees with cuda.h. spec/support/abi.c explains how.
 */
#ifdef CHECK_CAP
#include "spec/support/abi.c" /* NOLINT(bugprone-suspicious-include): for its macros */

#define CUresult own_CUresult
#define CUuuid own_CUuuid
#define CUmemLocation own_CUmemLocation
#define CUmemAllocationProp own_CUmemAllocationProp
#define CUmemAccessDesc own_CUmemAccessDesc
#define CUarrayMapInfo own_CUarrayMapInfo
#define CUipcMemHandle own_CUipcMemHandle
#define CUmemPoolProps own_CUmemPoolProps
#define CUDA_MEM_ALLOC_NODE_PARAMS own_CUDA_MEM_ALLOC_NODE_PARAMS
#define CUDA_ARRAY_DESCRIPTOR own_CUDA_ARRAY_DESCRIPTOR
#define CUDA_ARRAY3D_DESCRIPTOR own_CUDA_ARRAY3D_DESCRIPTOR
#define CUDA_ARRAY_MEMORY_REQUIREMENTS own_CUDA_ARRAY_MEMORY_REQUIREMENTS
#define CUDA_GRAPH_INSTANTIATE_PARAMS own_CUDA_GRAPH_INSTANTIATE_PARAMS
#include "cap/cuda/api.h"
#undef CUDA_GRAPH_INSTANTIATE_PARAMS
#undef CUresult
#undef CUuuid
#undef CUmemLocation
#undef CUmemAllocationProp
#undef CUmemAccessDesc
#undef CUarrayMapInfo
#undef CUipcMemHandle
#undef CUmemPoolProps
#undef CUDA_MEM_ALLOC_NODE_PARAMS
#undef CUDA_ARRAY_DESCRIPTOR
#undef CUDA_ARRAY3D_DESCRIPTOR
#undef CUDA_ARRAY_MEMORY_REQUIREMENTS

/* With this, cuda.h declares every version of a call under the name of its symbol. */
#define __CUDA_API_VERSION_INTERNAL /* NOLINT */
#include <cuda.h>

CAP_CONSTANTS(SAME_CONSTANT)
CAP_CALLS(SAME_CALL)
_Static_assert((uintptr_t)CU_STREAM_PER_THREAD == CAP_STREAM_PER_THREAD, "CU_STREAM_PER_THREAD differs");
SAME_SIZE(CUresult);
SAME_SIZE(CUuuid);
SAME_SIZE(CUmemLocation);
SAME_FIELD(CUmemLocation, type);
SAME_FIELD(CUmemLocation, id);
SAME_SIZE(CUmemAllocationProp);
SAME_FIELD(CUmemAllocationProp, location);
SAME_SIZE(CUmemAccessDesc);
SAME_FIELD(CUmemAccessDesc, location);
SAME_FIELD(CUmemAccessDesc, flags);
SAME_SIZE(CUarrayMapInfo);
SAME_FIELD(CUarrayMapInfo, memHandle);
SAME_SIZE(CUmemPoolProps);
SAME_FIELD(CUmemPoolProps, allocType);
SAME_FIELD(CUmemPoolProps, location);
SAME_SIZE(CUDA_MEM_ALLOC_NODE_PARAMS);
SAME_FIELD(CUDA_MEM_ALLOC_NODE_PARAMS, poolProps);
SAME_FIELD(CUDA_MEM_ALLOC_NODE_PARAMS, bytesize);
SAME_FIELD(CUDA_MEM_ALLOC_NODE_PARAMS, dptr);
SAME_SIZE(CUDA_GRAPH_INSTANTIATE_PARAMS);
SAME_FIELD(CUDA_GRAPH_INSTANTIATE_PARAMS, flags);
SAME_FIELD(CUDA_GRAPH_INSTANTIATE_PARAMS, hUploadStream);
SAME_FIELD(CUDA_GRAPH_INSTANTIATE_PARAMS, result_out);
SAME_SIZE(CUDA_ARRAY_DESCRIPTOR);
SAME_FIELD(CUDA_ARRAY_DESCRIPTOR, Width);
SAME_FIELD(CUDA_ARRAY_DESCRIPTOR, Height);
SAME_FIELD(CUDA_ARRAY_DESCRIPTOR, Format);
SAME_FIELD(CUDA_ARRAY_DESCRIPTOR, NumChannels);
SAME_SIZE(CUDA_ARRAY3D_DESCRIPTOR);
SAME_FIELD(CUDA_ARRAY3D_DESCRIPTOR, Width);
SAME_FIELD(CUDA_ARRAY3D_DESCRIPTOR, Height);
SAME_FIELD(CUDA_ARRAY3D_DESCRIPTOR, Depth);
SAME_FIELD(CUDA_ARRAY3D_DESCRIPTOR, Format);
SAME_FIELD(CUDA_ARRAY3D_DESCRIPTOR, NumChannels);
SAME_FIELD(CUDA_ARRAY3D_DESCRIPTOR, Flags);
SAME_SIZE(CUDA_ARRAY_MEMORY_REQUIREMENTS);
SAME_FIELD(CUDA_ARRAY_MEMORY_REQUIREMENTS, size);
#endif
