/* An .npy header promises no more than its file holds, and is read back as it is written. */
#include "core/formats/npy_header.h"

#include "spec/fuzz/fuzz.h"

static void check_round_trip(const cudev_tensor *header)
{
    char text[CUDEV_NPY_HEADER_LIMIT];
    size_t length;
    cudev_tensor again;
    cudev_error err;
    assert(cudev_npy_header_format(header->type->dtype, &header->shape, text, &length, &err) == CUDEV_OK);
    assert(length % 64 == 0);
    if (header->count * (int64_t)cudev_dtype_size(header->type->dtype) > INT64_MAX - (int64_t)length)
        return;
    assert(cudev_npy_header_parse(text, length, INT64_MAX, &again, &err) == CUDEV_OK);
    assert(again.type->dtype == header->type->dtype && again.offset == (int64_t)length);
    assert(again.shape.ndim == header->shape.ndim && again.count == header->count);
    assert(!memcmp(again.shape.dims, header->shape.dims, (size_t)again.shape.ndim * sizeof(int64_t)));
}

/* Each element of a small array lands in a place of its own, and the last of any array lands last. */
static void check_order(const cudev_tensor *header)
{
    enum { SMALL = 256 };
    bool taken[SMALL] = {false};
    for (int64_t i = 0; header->count <= SMALL && i < header->count; i++) {
        int64_t place = cudev_tensor_row_major(header, i);
        assert(place >= 0 && place < header->count && !taken[place]);
        taken[place] = true;
    }
    assert(!header->count || cudev_tensor_row_major(header, header->count - 1) == header->count - 1);
}

static void check(const char *start, size_t length, int64_t file_bytes)
{
    cudev_tensor header;
    cudev_error err = {0};
    if (is_refused(cudev_npy_header_parse(start, length, file_bytes, &header, &err), &err))
        return;
    assert(header.shape.ndim >= 0 && header.shape.ndim <= CUDEV_MAX_DIMENSIONS);
    assert(header.offset > 0 && header.offset <= (int64_t)length);
    int64_t product = 1;
    for (int i = 0; i < header.shape.ndim; i++)
        product *= header.shape.dims[i];
    assert(header.count == product && product >= 0);
    assert(product <= (file_bytes - header.offset) / (int64_t)header.type->size);
    check_order(&header);
    check_round_trip(&header);
}

/* The input is taken as a whole file, and as the start of the largest one. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check((const char *)data, size, (int64_t)size);
    check((const char *)data, size, INT64_MAX);
    return 0;
}
