#include "core/formats/transfer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "core/formats/npy_header.h"

enum { SAVE_BUFFER_BYTES = 16 << 20 };

static void scatter(const cudev_tensor *tensor, cudev_chunk chunk, char *rearranged)
{
    size_t size = cudev_dtype_size(tensor->type->dtype);
    for (int64_t i = 0; i < chunk.count; i++)
        memcpy(rearranged + (size_t)cudev_tensor_row_major(tensor, chunk.first + i) * size,
               (const char *)chunk.data + (size_t)i * size, size);
}

/* A chunk of a Fortran-order file belongs all over the array, so that is put together in `rearranged`. */
static cudev_status load_chunks(cudev_reader *reader, const cudev_array *array, char *rearranged,
                                cudev_error *err)
{
    for (;;) {
        cudev_chunk chunk;
        CUDEV_TRY(cudev_reader_next(reader, &chunk, err));
        if (chunk.count == 0)
            return rearranged ? cudev_array_write(array, 0, array->count, rearranged, err) : CUDEV_OK;
        if (rearranged)
            scatter(reader->stretch.tensor, chunk, rearranged);
        else
            CUDEV_TRY(cudev_array_write(array, chunk.first, chunk.count, chunk.data, err));
    }
}

cudev_status cudev_load(cudev_stretch whole, const cudev_array *array, cudev_error *err)
{
    char *rearranged = NULL;
    if (whole.tensor->fortran_order) {
        rearranged = malloc(cudev_array_bytes(array) + 1);
        if (!rearranged)
            return cudev_error_no_host_memory(err);
    }
    cudev_reader reader;
    cudev_reader_start(&reader, whole);
    cudev_status status = load_chunks(&reader, array, rearranged, err);
    cudev_reader_stop(&reader);
    free(rearranged);
    return status;
}

/* Its length in 8 bytes, then JSON, padded so that the data is aligned. */
static size_t format_safetensors_header(const cudev_array *array, const cudev_shape *shape, char *out)
{
    uint64_t text_bytes;
    char *end = out + sizeof text_bytes;
    end += sprintf(end, "{\"array\":{\"dtype\":\"%s\",\"shape\":[", cudev_stored_types[array->dtype].name);
    for (int i = 0; i < shape->ndim; i++)
        end += sprintf(end, "%s%lld", i ? "," : "", (long long)shape->dims[i]);
    end += sprintf(end, "],\"data_offsets\":[0,%zu]}}", cudev_array_bytes(array));
    while ((end - out) % 8 != 0)
        *end++ = ' ';
    text_bytes = (uint64_t)(end - out) - sizeof text_bytes;
    memcpy(out, &text_bytes, sizeof text_bytes);
    return (size_t)(end - out);
}

/* Without its dot; empty if there is none. */
static const char *extension_of(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot && !strchr(dot, '/') ? dot + 1 : "";
}

/* Whatever then opened the file would expect that format. Names that promise none, such as x.tmp, get .npy.
 */
static cudev_status refuse_other_format(const char *path, cudev_error *err)
{
    static const char *const others[] = {
        "csv",  "tsv", "txt",  "json", "jsonl",   "xml",   "yaml",    "yml",    "xls",  "xlsx", "mtx",
        "mm",   "mat", "npz",  "pt",   "pth",     "ckpt",  "pkl",     "pickle", "onnx", "gguf", "h5",
        "hdf5", "nc",  "fits", "zarr", "parquet", "arrow", "feather", "png",    "jpg",  "jpeg", "tif",
        "tiff", "gz",  "bz2",  "xz",   "zst",     "zip",   "tar",     NULL};
    for (const char *const *other = others; *other; other++)
        if (!strcasecmp(extension_of(path), *other))
            return cudev_error_set(err, CUDEV_UNSUPPORTED,
                                   "cudev does not write .%s; name it .npy or .safetensors", *other);
    return CUDEV_OK;
}

static cudev_status write_header(int fd, const char *path, const cudev_array *array, const cudev_shape *shape,
                                 cudev_error *err)
{
    char header[CUDEV_NPY_HEADER_LIMIT];
    size_t bytes;
    if (!strcasecmp(extension_of(path), "safetensors"))
        bytes = format_safetensors_header(array, shape, header);
    else
        CUDEV_TRY(cudev_npy_header_format(array->dtype, shape, header, &bytes, err));
    return cudev_file_write(fd, header, bytes, err);
}

static cudev_status write_elements(int fd, const cudev_array *array, cudev_error *err)
{
    size_t size = cudev_dtype_size(array->dtype);
    int64_t length = SAVE_BUFFER_BYTES / (int64_t)size;
    char *buffer = malloc((size_t)(array->count < length ? array->count : length) * size + 1);
    cudev_status status = buffer ? CUDEV_OK : cudev_error_no_host_memory(err);
    for (int64_t first = 0; status == CUDEV_OK && first < array->count; first += length) {
        if (length > array->count - first)
            length = array->count - first;
        status = cudev_array_read(array, first, length, buffer, err);
        if (status == CUDEV_OK)
            status = cudev_file_write(fd, buffer, (size_t)length * size, err);
    }
    free(buffer);
    return status;
}

cudev_status cudev_save(const char *path, const cudev_array *array, const cudev_shape *shape,
                        cudev_error *err)
{
    cudev_replacement file;
    cudev_status status = refuse_other_format(path, err);
    if (status == CUDEV_OK)
        status = cudev_replacement_begin(path, &file, err);
    if (status == CUDEV_OK) {
        status = write_header(file.fd, path, array, shape, err);
        if (status == CUDEV_OK)
            status = write_elements(file.fd, array, err);
        status = cudev_replacement_end(&file, status, err);
    }
    return status == CUDEV_OK ? CUDEV_OK : cudev_error_wrap(err, "cannot save %s", path);
}
