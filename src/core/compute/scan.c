#include "core/compute/scan.h"

#include "base/clock.h"

#define MOST_SECONDS 0.25

/* The kernel found the chunk's first extreme at `found`. In Fortran order an equal element later in the file
 * may come earlier in the array. Positions in and out start at 1. */
static int64_t locate(const cudev_tensor *tensor, const cudev_reduction *chunk, int64_t first, int64_t found)
{
    int64_t earliest = cudev_tensor_row_major(tensor, first + found - 1);
    cudev_scalar extreme = cudev_dtype_load(chunk->dtype, chunk->x, found - 1);
    for (int64_t i = found; tensor->fortran_order && i < chunk->cols; i++) {
        cudev_scalar value = cudev_dtype_load(chunk->dtype, chunk->x, i);
        if (cudev_dtype_is_real(chunk->dtype) ? value.real == extreme.real
                                              : value.integer == extreme.integer) {
            int64_t position = cudev_tensor_row_major(tensor, first + i);
            earliest = position < earliest ? position : earliest;
        }
    }
    return earliest + 1;
}

static cudev_status reduce_chunk(cudev_manager *manager, const cudev_tensor *tensor, cudev_chunk chunk,
                                 cudev_stats *out, cudev_error *err)
{
    cudev_reduction work = {.op = CUDEV_STATS,
                            .dtype = tensor->type->dtype,
                            .axis = CUDEV_WHOLE,
                            .x = chunk.data,
                            .rows = 1,
                            .cols = chunk.count};
    cudev_answer answer;
    CUDEV_TRY(cudev_manager_enter(manager, err));
    cudev_status status = manager->ops->reduce(manager->context, &work, err);
    if (status == CUDEV_OK)
        status = manager->ops->answer(manager->context, &answer, err);
    cudev_manager_leave(manager);
    CUDEV_TRY(status);

    *out = answer.stats;
    if (out->count > 0) {
        out->argmin = locate(tensor, &work, chunk.first, out->argmin);
        out->argmax = locate(tensor, &work, chunk.first, out->argmax);
    }
    return CUDEV_OK;
}

static cudev_status reduce_chunks(cudev_manager *manager, cudev_reader *reader, cudev_scan *out,
                                  cudev_error *err)
{
    const int room = sizeof out->chunks / sizeof *out->chunks;
    double until = cudev_now(CLOCK_MONOTONIC) + MOST_SECONDS;
    out->count = 0;
    do {
        cudev_chunk chunk;
        CUDEV_TRY(cudev_reader_next(reader, &chunk, err));
        if (chunk.count == 0)
            break;
        CUDEV_TRY(reduce_chunk(manager, reader->stretch.tensor, chunk, &out->chunks[out->count++], err));
    } while (out->count < room && cudev_now(CLOCK_MONOTONIC) < until);
    return CUDEV_OK;
}

cudev_status cudev_scan_some(cudev_manager *manager, cudev_stretch stretch, cudev_scan *out, cudev_error *err)
{
    cudev_reader reader;
    cudev_reader_start(&reader, stretch);
    cudev_status status = reduce_chunks(manager, &reader, out, err);
    cudev_reader_stop(&reader);
    return status;
}
