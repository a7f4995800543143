/* The binary interface of DLPack, major version 1. spec/support/abi.c checks it against dlpack.h. */
#ifndef CUDEV_CORE_MEMORY_DLPACK_API_H
#define CUDEV_CORE_MEMORY_DLPACK_API_H

#include <stddef.h>
#include <stdint.h>

#include "base/symbols.h"

#define CUDEV_DLPACK_CONSTANTS(X)       \
    X(DLPACK_FLAG_BITMASK_READ_ONLY, 1) \
    X(kDLCPU, 1)                        \
    X(kDLCUDA, 2)                       \
    X(kDLCUDAHost, 3)                   \
    X(kDLInt, 0)                        \
    X(kDLUInt, 1)                       \
    X(kDLFloat, 2)                      \
    X(kDLBfloat, 4)                     \
    X(kDLBool, 6)

#ifndef DLPACK_MAJOR_VERSION
enum { CUDEV_DLPACK_CONSTANTS(CUDEV_DEFINE_CONSTANT) };
typedef struct {
    uint8_t code, bits;
    uint16_t lanes;
} DLDataType;
typedef struct {
    void *data;
    struct {
        int32_t device_type, device_id;
    } device;
    int32_t ndim;
    DLDataType dtype;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} DLTensor;
typedef struct DLManagedTensorVersioned {
    struct {
        uint32_t major, minor;
    } version;
    void *manager_ctx;
    void (*deleter)(struct DLManagedTensorVersioned *self);
    uint64_t flags;
    DLTensor dl_tensor;
} DLManagedTensorVersioned;
#endif

_Static_assert(sizeof(DLTensor) == 48 && offsetof(DLTensor, ndim) == 16 && offsetof(DLTensor, shape) == 24 &&
                   offsetof(DLTensor, byte_offset) == 40,
               "DLTensor");
_Static_assert(offsetof(DLManagedTensorVersioned, deleter) == 16 &&
                   offsetof(DLManagedTensorVersioned, flags) == 24 &&
                   offsetof(DLManagedTensorVersioned, dl_tensor) == 32,
               "DLManagedTensorVersioned");

#endif
