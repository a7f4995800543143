#include "core/compute/scan.h"

cudev_status cudev_scan_open(cudev_manager *manager, cudev_scan *scan, cudev_error *err)
{
    CUDEV_TRY(cudev_array_pin(manager, CUDEV_U8, CUDEV_NPY_CHUNK, &scan->buffers[0], err));
    return cudev_array_pin(manager, CUDEV_U8, CUDEV_NPY_CHUNK, &scan->buffers[1], err);
}

void cudev_scan_close(cudev_scan *scan)
{
    cudev_npy_close(&scan->file);
    cudev_array_close(&scan->buffers[0]);
    cudev_array_close(&scan->buffers[1]);
}

static int64_t chunk_length(const cudev_scan *scan)
{
    return cudev_npy_chunk_length(scan->file.header.dtype, scan->end - scan->next);
}

static cudev_status fill_other_buffer(cudev_scan *scan, cudev_error *err)
{
    scan->filled ^= 1;
    return cudev_npy_read(&scan->file, scan->next, chunk_length(scan), scan->buffers[scan->filled].data, err);
}

cudev_status cudev_scan_start(cudev_scan *scan, const char *path, int64_t first, int64_t count,
                              cudev_error *err)
{
    cudev_npy_close(&scan->file);
    scan->next = scan->end = 0;
    CUDEV_TRY(cudev_npy_open(path, &scan->file, err));
    if (first < 0 || count < 0 || count > scan->file.header.count - first)
        return cudev_error_set(err, CUDEV_IO, "%s: it changed while it was read", path);
    scan->next = first;
    scan->end = first + count;
    return fill_other_buffer(scan, err) == CUDEV_OK ? CUDEV_OK : cudev_error_wrap(err, "%s", path);
}

/* The kernel found the chunk's first extreme at `found`. In Fortran order an equal element later in the file
 * may come earlier in the array. Positions in and out start at 1. */
static int64_t locate(const cudev_npy_header *header, const cudev_reduction *chunk, int64_t first,
                      int64_t found)
{
    int64_t earliest = cudev_npy_row_major(header, first + found - 1);
    cudev_scalar extreme = cudev_dtype_load(chunk->dtype, chunk->x, found - 1);
    for (int64_t i = found; header->fortran_order && i < chunk->cols; i++) {
        cudev_scalar value = cudev_dtype_load(chunk->dtype, chunk->x, i);
        if (cudev_dtype_is_real(chunk->dtype) ? value.real == extreme.real
                                              : value.integer == extreme.integer) {
            int64_t position = cudev_npy_row_major(header, first + i);
            earliest = position < earliest ? position : earliest;
        }
    }
    return earliest + 1;
}

cudev_status cudev_scan_step(cudev_scan *scan, cudev_stats *out, cudev_error *err)
{
    const cudev_npy_header *header = &scan->file.header;
    cudev_manager *manager = cudev_array_manager(&scan->buffers[0]);
    cudev_reduction chunk = {CUDEV_STATS, header->dtype,
                             CUDEV_WHOLE, scan->buffers[scan->filled].data,
                             .rows = 1,   .cols = chunk_length(scan)};
    int64_t first = scan->next;
    cudev_answer answer;

    CUDEV_TRY(cudev_manager_enter(manager, err));
    cudev_status status = manager->ops->reduce(manager->context, &chunk, err), read_status = CUDEV_OK;
    if (status == CUDEV_OK) {
        scan->next += chunk.cols;
        read_status = fill_other_buffer(scan, err);
        status = manager->ops->answer(manager->context, &answer, err);
    }
    cudev_manager_leave(manager);
    CUDEV_TRY(status);
    CUDEV_TRY(read_status);

    *out = answer.stats;
    if (out->count > 0) {
        out->argmin = locate(header, &chunk, first, out->argmin);
        out->argmax = locate(header, &chunk, first, out->argmax);
    }
    return CUDEV_OK;
}
