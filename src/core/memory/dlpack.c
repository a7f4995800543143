#include "core/memory/dlpack.h"

#include <stdlib.h>

static const uint8_t type_codes[CUDEV_DTYPE_COUNT] = {
    [CUDEV_F16] = kDLFloat, [CUDEV_BF16] = kDLBfloat, [CUDEV_F32] = kDLFloat, [CUDEV_F64] = kDLFloat,
    [CUDEV_I32] = kDLInt,   [CUDEV_I64] = kDLInt,     [CUDEV_U8] = kDLUInt};

#define BAD(...) cudev_error_set(err, CUDEV_BAD_INPUT, "the DLPack tensor " __VA_ARGS__)

static cudev_status read_type(DLDataType type, cudev_dtype *out, cudev_error *err)
{
    int code = type.code == kDLBool ? kDLUInt : type.code;
    for (*out = 0; *out < (int)CUDEV_DTYPE_COUNT; ++*out)
        if (code == type_codes[*out] && type.bits == 8 * cudev_dtype_size(*out) && type.lanes == 1)
            return CUDEV_OK;
    return BAD("has a type that cudev lacks (code %d, %d bits, %d lanes)", type.code, type.bits, type.lanes);
}

static cudev_status check_device(const cudev_manager *manager, const DLTensor *tensor, cudev_error *err)
{
    int type = tensor->device.device_type, id = tensor->device.device_id;
    if (type == kDLCPU)
        return manager->ops->on_host ? CUDEV_OK : BAD("is in host memory, not on a GPU");
    if (type != kDLCUDA)
        return BAD("is on device type %d, not in CUDA device memory", type);
    return id == manager->ordinal ? CUDEV_OK : BAD("is on GPU %d, not on GPU %d", id, manager->ordinal);
}

static cudev_status read_layout(const DLTensor *tensor, cudev_dtype dtype, cudev_shape *shape, int64_t *count,
                                cudev_error *err)
{
    if (tensor->ndim < 0 || tensor->ndim > CUDEV_MAX_DIMENSIONS || (tensor->ndim > 0 && !tensor->shape))
        return BAD("has no shape of 0 to %d dimensions", CUDEV_MAX_DIMENSIONS);
    shape->ndim = tensor->ndim;
    for (int i = 0; i < shape->ndim; i++)
        shape->dims[i] = tensor->shape[i];
    if (!cudev_shape_count(shape, dtype, count))
        return BAD("has a negative or overflowing shape");

    /* The stride of a dimension that is never stepped along means nothing. */
    int64_t expected = 1;
    for (int i = shape->ndim - 1; tensor->strides && *count > 0 && i >= 0; expected *= shape->dims[i--])
        if (shape->dims[i] > 1 && tensor->strides[i] != expected)
            return BAD("is strided (dimension %d has stride %lld, not %lld); make it contiguous", i + 1,
                       (long long)tensor->strides[i], (long long)expected);
    return CUDEV_OK;
}

void cudev_dlpack_delete(void *tensor)
{
    DLManagedTensorVersioned *managed = tensor;
    if (managed->deleter)
        managed->deleter(managed);
}

cudev_status cudev_dlpack_import(cudev_manager *manager, DLManagedTensorVersioned *managed, void *stream,
                                 cudev_array *out, cudev_shape *shape, cudev_error *err)
{
    if (managed->version.major != 1)
        return BAD("has major version %u, not 1", managed->version.major);
    const DLTensor *tensor = &managed->dl_tensor;
    cudev_dtype dtype;
    int64_t count;
    CUDEV_TRY(read_type(tensor->dtype, &dtype, err));
    CUDEV_TRY(check_device(manager, tensor, err));
    CUDEV_TRY(read_layout(tensor, dtype, shape, &count, err));
    cudev_loan loan = {stream, cudev_dlpack_delete, managed, managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY};
    return cudev_array_wrap(manager, tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL, dtype,
                            count, loan, out, err);
}

typedef struct {
    DLManagedTensorVersioned managed;
    int64_t shape_then_strides[];
} exported;

static void delete_export(DLManagedTensorVersioned *managed)
{
    cudev_storage_drop(managed->manager_ctx, CUDEV_BY_EXPORT, false);
    free(managed);
}

cudev_status cudev_dlpack_export(const cudev_array *array, const cudev_shape *shape,
                                 DLManagedTensorVersioned **out, cudev_error *err)
{
    CUDEV_TRY(cudev_array_settle(array, err));
    exported *export = malloc(sizeof *export + 2 * (size_t)shape->ndim * sizeof(int64_t));
    if (!export)
        return cudev_error_no_host_memory(err);
    int64_t *dims = export->shape_then_strides, *strides = dims + shape->ndim, stride = 1;
    for (int i = shape->ndim - 1; i >= 0; stride *= dims[i--]) {
        dims[i] = shape->dims[i];
        strides[i] = stride;
    }

    cudev_storage *storage = array->storage;
    int type = kDLCUDA;
    if (storage->manager->ops->on_host)
        type = kDLCPU;
    else if (storage->kind == CUDEV_PINNED)
        type = kDLCUDAHost;
    export->managed = (DLManagedTensorVersioned){
        .version = {1, 0},
        .manager_ctx = storage,
        .deleter = delete_export,
        .flags = storage->loan.read_only ? DLPACK_FLAG_BITMASK_READ_ONLY : 0,
        .dl_tensor = {.data = array->data,
                      .device = {type, type == kDLCUDA ? storage->manager->ordinal : 0},
                      .ndim = shape->ndim,
                      .dtype = {type_codes[array->dtype], (uint8_t)(8 * cudev_dtype_size(array->dtype)), 1},
                      .shape = dims,
                      .strides = strides}};
    cudev_storage_hold(storage, CUDEV_BY_EXPORT);
    *out = &export->managed;
    return CUDEV_OK;
}
