#include "core/formats/npy.h"

#include <byteswap.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"

static cudev_status read_header(cudev_npy *file, cudev_error *err)
{
    struct stat status;
    char start[CUDEV_NPY_HEADER_LIMIT];
    if (fstat(file->fd, &status) != 0)
        return cudev_error_errno(err, "cannot read it");
    if (!S_ISREG(status.st_mode))
        return cudev_error_set(err, CUDEV_BAD_INPUT, "it is not a regular file");
    size_t length = status.st_size < (off_t)sizeof start ? (size_t)status.st_size : sizeof start;
    CUDEV_TRY(cudev_file_read(file->fd, start, length, 0, err));
    return cudev_npy_header_parse(start, length, status.st_size, &file->header, err);
}

cudev_status cudev_npy_open(const char *path, cudev_npy *out, cudev_error *err)
{
    out->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (out->fd < 0)
        return cudev_error_errno(err, "%s", path);
    out->is_open = true;
    if (read_header(out, err) == CUDEV_OK)
        return CUDEV_OK;
    cudev_npy_close(out);
    return cudev_error_wrap(err, "%s", path);
}

void cudev_npy_close(cudev_npy *file)
{
    if (file->is_open)
        close(file->fd);
    file->is_open = false;
}

cudev_status cudev_npy_read(const cudev_npy *file, int64_t first, int64_t count, void *host, cudev_error *err)
{
    const cudev_npy_header *header = &file->header;
    size_t size = cudev_dtype_size(header->dtype);
    CUDEV_TRY(cudev_file_read(file->fd, host, (size_t)count * size,
                              header->data_offset + first * (int64_t)size, err));
    for (int64_t i = 0; header->boolean && i < count; i++)
        ((uint8_t *)host)[i] = ((uint8_t *)host)[i] != 0;
    for (int64_t i = 0; header->big_endian && i < count; i++) {
        if (size == 2)
            ((uint16_t *)host)[i] = bswap_16(((uint16_t *)host)[i]);
        else if (size == 4)
            ((uint32_t *)host)[i] = bswap_32(((uint32_t *)host)[i]);
        else if (size == 8)
            ((uint64_t *)host)[i] = bswap_64(((uint64_t *)host)[i]);
    }
    return CUDEV_OK;
}

static int64_t chunk_length(const cudev_array *array, int64_t first)
{
    return cudev_npy_chunk_length(array->dtype, array->count - first);
}

static char *new_chunk(const cudev_array *array)
{
    return malloc((size_t)chunk_length(array, 0) * cudev_dtype_size(array->dtype) + 1);
}

/* A chunk of a Fortran-order file belongs all over the array, so that is put together in `whole` first. */
static cudev_status load_through(const cudev_npy *file, const cudev_array *array, char *chunk, char *whole,
                                 cudev_error *err)
{
    size_t size = cudev_dtype_size(array->dtype);
    for (int64_t first = 0, length; (length = chunk_length(array, first)) > 0; first += length) {
        CUDEV_TRY(cudev_npy_read(file, first, length, chunk, err));
        if (!whole)
            CUDEV_TRY(cudev_array_write(array, first, length, chunk, err));
        for (int64_t i = 0; whole && i < length; i++)
            memcpy(whole + (size_t)cudev_npy_row_major(&file->header, first + i) * size,
                   chunk + (size_t)i * size, size);
    }
    return whole ? cudev_array_write(array, 0, array->count, whole, err) : CUDEV_OK;
}

cudev_status cudev_npy_load(const cudev_npy *file, const cudev_array *array, cudev_error *err)
{
    char *chunk = new_chunk(array),
         *whole = file->header.fortran_order ? malloc(cudev_array_bytes(array) + 1) : NULL;
    cudev_status status = chunk && (whole || !file->header.fortran_order)
                              ? load_through(file, array, chunk, whole, err)
                              : cudev_error_no_host_memory(err);
    free(whole);
    free(chunk);
    return status;
}

static cudev_status write_contents(int fd, const cudev_array *array, const cudev_shape *shape, char *chunk,
                                   cudev_error *err)
{
    char header[CUDEV_NPY_HEADER_LIMIT];
    size_t header_bytes;
    if (!chunk)
        return cudev_error_no_host_memory(err);
    CUDEV_TRY(cudev_npy_header_format(array->dtype, shape, header, &header_bytes, err));
    CUDEV_TRY(cudev_file_write(fd, header, header_bytes, err));
    for (int64_t first = 0, length; (length = chunk_length(array, first)) > 0; first += length) {
        CUDEV_TRY(cudev_array_read(array, first, length, chunk, err));
        CUDEV_TRY(cudev_file_write(fd, chunk, (size_t)length * cudev_dtype_size(array->dtype), err));
    }
    return CUDEV_OK;
}

cudev_status cudev_npy_save(const char *path, const cudev_array *array, const cudev_shape *shape,
                            cudev_error *err)
{
    cudev_replacement file;
    cudev_status status = cudev_replacement_begin(path, &file, err);
    if (status == CUDEV_OK) {
        char *chunk = new_chunk(array);
        status = cudev_replacement_end(&file, write_contents(file.fd, array, shape, chunk, err), err);
        free(chunk);
    }
    return status == CUDEV_OK ? CUDEV_OK : cudev_error_wrap(err, "cannot save %s", path);
}
