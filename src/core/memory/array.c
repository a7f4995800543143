#include "core/memory/array.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are passed as the low bytes of a word");

bool cudev_shape_count(const cudev_shape *shape, cudev_dtype dtype, int64_t *count)
{
    /* A zero does not excuse the other dimensions, which callers multiply too. */
    int64_t bytes = (int64_t)cudev_dtype_size(dtype);
    bool empty = false;
    for (int i = 0; i < shape->ndim; i++) {
        empty |= shape->dims[i] == 0;
        if (shape->dims[i] < 0 ||
            (shape->dims[i] > 0 && __builtin_mul_overflow(bytes, shape->dims[i], &bytes)))
            return false;
    }
    *count = empty ? 0 : bytes / (int64_t)cudev_dtype_size(dtype);
    return true;
}

const char *cudev_array_why_closed(const cudev_array *array)
{
    if (!array->storage)
        return "the array is closed";
    if (cudev_array_manager(array)->closed)
        return "the array's manager is closed";
    return "the array is a view of one that is closed";
}

static void let_go(cudev_array *array, bool revoke)
{
    cudev_storage *storage = array->storage;
    array->storage = NULL;
    if (storage)
        cudev_storage_drop(storage, CUDEV_BY_ARRAY, revoke);
}

void cudev_array_close(cudev_array *array)
{
    let_go(array, !array->is_view);
}

void cudev_array_forget(cudev_array *array)
{
    let_go(array, false);
}

static cudev_status cover(cudev_storage *storage, cudev_dtype dtype, int64_t count, cudev_array *out)
{
    *out = (cudev_array){.storage = storage, .data = storage->memory, .count = count, .dtype = dtype};
    return CUDEV_OK;
}

cudev_status cudev_array_new(cudev_manager *manager, cudev_dtype dtype, int64_t count,
                             cudev_lifetime lifetime, cudev_array *out, cudev_error *err)
{
    cudev_storage *storage;
    CUDEV_TRY(cudev_storage_new(manager, (size_t)count * cudev_dtype_size(dtype), lifetime, &storage, err));
    return cover(storage, dtype, count, out);
}

cudev_status cudev_array_pin(cudev_manager *manager, cudev_dtype dtype, int64_t count, cudev_array *out,
                             cudev_error *err)
{
    cudev_storage *storage;
    if (cudev_storage_pin(manager, (size_t)count * cudev_dtype_size(dtype), &storage, err) != CUDEV_OK)
        return cudev_error_wrap(err, "cannot pin host memory for GPU %d", manager->ordinal);
    return cover(storage, dtype, count, out);
}

cudev_status cudev_array_wrap(cudev_manager *manager, void *memory, cudev_dtype dtype, int64_t count,
                              cudev_loan loan, cudev_array *out, cudev_error *err)
{
    cudev_storage *storage;
    size_t size = cudev_dtype_size(dtype);
    if (!memory && count > 0)
        cudev_error_set(err, CUDEV_BAD_INPUT, "the pointer is null");
    else if ((uintptr_t)memory % size != 0)
        cudev_error_set(err, CUDEV_BAD_INPUT, "it is not aligned to %zu bytes", size);
    else if (cudev_storage_borrow(manager, memory, (size_t)count * size, loan, &storage, err) == CUDEV_OK)
        return cover(storage, dtype, count, out);
    return cudev_error_wrap(err, "cannot borrow %lld %s at %p", (long long)count, cudev_dtype_names[dtype],
                            memory);
}

static void *element(const cudev_array *array, int64_t at)
{
    return at ? (char *)array->data + (size_t)at * cudev_dtype_size(array->dtype) : array->data;
}

void cudev_array_view(const cudev_array *base, int64_t first, int64_t count, cudev_array *out)
{
    cudev_storage_hold(base->storage, CUDEV_BY_ARRAY);
    *out = (cudev_array){base->storage, element(base, first), count, base->dtype, .is_view = true};
}

static cudev_status follow_lenders(cudev_manager *manager, const cudev_array *const *arrays, int count,
                                   bool reverse, cudev_error *err)
{
    for (int i = 0; i < count; i++)
        if (arrays[i]->storage->kind == CUDEV_BORROWED)
            CUDEV_TRY(manager->ops->follow(manager->context, arrays[i]->storage->loan.stream, reverse, err));
    return CUDEV_OK;
}

cudev_status cudev_arrays_begin(cudev_manager *manager, const cudev_array *const *arrays, int count,
                                cudev_error *err)
{
    CUDEV_TRY(cudev_manager_enter(manager, err));
    cudev_status status = follow_lenders(manager, arrays, count, false, err);
    if (status != CUDEV_OK)
        cudev_manager_leave(manager);
    return status;
}

cudev_status cudev_arrays_end(cudev_manager *manager, const cudev_array *const *arrays, int count,
                              cudev_status status, cudev_error *err)
{
    if (status == CUDEV_OK)
        status = follow_lenders(manager, arrays, count, true, err);
    cudev_manager_leave(manager);
    return status;
}

cudev_status cudev_array_check_writable(const cudev_array *array, cudev_error *err)
{
    if (array->storage->loan.read_only)
        return cudev_error_set(err, CUDEV_BAD_INPUT, "the array is read-only");
    return CUDEV_OK;
}

cudev_status cudev_array_note_write(const cudev_array *array, cudev_error *err)
{
    return cudev_writes_note(&cudev_array_manager(array)->writes, array->data, cudev_array_bytes(array), err);
}

cudev_status cudev_array_begin(const cudev_array *target, cudev_access access, const cudev_array *other,
                               cudev_error *err)
{
    if (access == CUDEV_WRITING) {
        CUDEV_TRY(cudev_array_check_writable(target, err));
        CUDEV_TRY(cudev_array_note_write(target, err));
    }
    const cudev_array *both[] = {target, other};
    return cudev_arrays_begin(cudev_array_manager(target), both, other ? 2 : 1, err);
}

cudev_status cudev_array_end(const cudev_array *target, const cudev_array *other, cudev_status status,
                             cudev_error *err)
{
    const cudev_array *both[] = {target, other};
    return cudev_arrays_end(cudev_array_manager(target), both, other ? 2 : 1, status, err);
}

/* Copies to or from `array` and waits. `source` is the context of another manager that holds `from`. */
static cudev_status copy_now(const cudev_array *array, cudev_access access, void *to, const void *from,
                             int64_t count, cudev_context *source, cudev_error *err)
{
    cudev_manager *manager = cudev_array_manager(array);
    size_t bytes = (size_t)count * cudev_dtype_size(array->dtype);
    bool on_host = array->storage->kind == CUDEV_PINNED;
    CUDEV_TRY(cudev_array_begin(array, access, NULL, err));
    cudev_status status = CUDEV_OK;
    if (bytes > 0 && !on_host)
        status = manager->ops->copy(manager->context, to, from, bytes, source, err);
    if (status == CUDEV_OK)
        status = manager->ops->sync(manager->context, err);
    if (status == CUDEV_OK && bytes > 0 && on_host)
        memcpy(to, from, bytes);
    return cudev_array_end(array, NULL, status, err);
}

cudev_status cudev_array_read(const cudev_array *array, int64_t first, int64_t count, void *host,
                              cudev_error *err)
{
    return copy_now(array, CUDEV_READING, host, element(array, first), count, NULL, err);
}

cudev_status cudev_array_write(const cudev_array *array, int64_t first, int64_t count, const void *host,
                               cudev_error *err)
{
    cudev_array part = {array->storage, element(array, first), count, array->dtype, .is_view = true};
    return copy_now(&part, CUDEV_WRITING, part.data, host, count, NULL, err);
}

cudev_status cudev_array_settle(const cudev_array *array, cudev_error *err)
{
    return copy_now(array, CUDEV_READING, array->data, array->data, 0, NULL, err);
}

cudev_status cudev_array_transfer(const cudev_array *to, const cudev_array *from, cudev_error *err)
{
    cudev_context *source = from->storage->kind == CUDEV_PINNED ? NULL : cudev_array_manager(from)->context;
    CUDEV_TRY(cudev_array_settle(from, err));
    return copy_now(to, CUDEV_WRITING, to->data, from->data, to->count, source, err);
}

static cudev_status generate(const cudev_array *array, __typeof__(((cudev_backend_ops *)0)->fill) kernel,
                             uint64_t operand, cudev_error *err)
{
    CUDEV_TRY(cudev_array_begin(array, CUDEV_WRITING, NULL, err));
    cudev_status status =
        kernel(cudev_array_manager(array)->context, array->dtype, array->data, array->count, operand, err);
    return cudev_array_end(array, NULL, status, err);
}

cudev_status cudev_array_fill(const cudev_array *array, uint64_t bits, cudev_error *err)
{
    return generate(array, cudev_array_manager(array)->ops->fill, bits, err);
}

cudev_status cudev_array_randomise(const cudev_array *array, uint64_t seed, cudev_error *err)
{
    return generate(array, cudev_array_manager(array)->ops->random, seed, err);
}

cudev_status cudev_array_check_together(const cudev_array *a, const cudev_array *b, cudev_error *err)
{
    if (cudev_array_manager(a) != cudev_array_manager(b))
        return cudev_error_set(err, CUDEV_BAD_INPUT, "the devices differ: GPU %d and GPU %d",
                               cudev_array_manager(a)->ordinal, cudev_array_manager(b)->ordinal);
    return CUDEV_OK;
}

cudev_status cudev_array_check_alike(const cudev_array *a, const cudev_array *b, cudev_error *err)
{
    CUDEV_TRY(cudev_array_check_together(a, b, err));
    if (a->dtype != b->dtype)
        return cudev_error_set(err, CUDEV_BAD_INPUT, "the types differ: %s and %s",
                               cudev_dtype_names[a->dtype], cudev_dtype_names[b->dtype]);
    if (a->count != b->count)
        return cudev_error_set(err, CUDEV_BAD_INPUT, "the lengths differ: %lld and %lld", (long long)a->count,
                               (long long)b->count);
    return CUDEV_OK;
}

bool cudev_array_overlaps(const cudev_array *a, const cudev_array *b)
{
    uintptr_t a_start = (uintptr_t)a->data, b_start = (uintptr_t)b->data;
    return a->count > 0 && b->count > 0 && a_start < b_start + cudev_array_bytes(b) &&
           b_start < a_start + cudev_array_bytes(a);
}
