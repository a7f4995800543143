#include "core/compute/sparse.h"

#include <stdlib.h>
#include <string.h>

#include "base/traps.h"

cudev_status cudev_sparse_check(const cudev_host_csr *csr, cudev_error *err)
{
    if (csr->offsets[0] != 0)
        return cudev_error_set(err, CUDEV_BAD_INPUT, "offsets[1] is %d, not 0: they count as C does",
                               csr->offsets[0]);
    for (int64_t row = 1; row <= csr->rows; row++)
        if (csr->offsets[row] < csr->offsets[row - 1])
            return cudev_error_set(err, CUDEV_BAD_INPUT, "offsets[%lld] is %d, less than the one before",
                                   (long long)row + 1, csr->offsets[row]);
    if (csr->offsets[csr->rows] != csr->nonzeros)
        return cudev_error_set(err, CUDEV_BAD_INPUT, "the offsets end at %d, but there are %lld values",
                               csr->offsets[csr->rows], (long long)csr->nonzeros);
    for (int64_t i = 0; i < csr->nonzeros; i++)
        if (csr->columns[i] < 0 || csr->columns[i] >= csr->cols)
            return cudev_error_set(err, CUDEV_BAD_INPUT, "columns[%lld] is %d, outside 0 to %lld",
                                   (long long)i + 1, csr->columns[i], (long long)csr->cols - 1);
    return CUDEV_OK;
}

static cudev_status narrow_in_place(double *values, int64_t count, cudev_error *err)
{
    for (int64_t i = 0; i < count; i++) {
        float narrow;
        if (!cudev_dtype_store(CUDEV_F32, &narrow, 0, (cudev_scalar){.real = values[i]}))
            return cudev_error_set(err, CUDEV_BAD_INPUT, "the value %g does not fit f32", values[i]);
        memcpy((char *)values + (size_t)i * sizeof narrow, &narrow, sizeof narrow);
    }
    return CUDEV_OK;
}

static cudev_csr on_device(const cudev_sparse *matrix)
{
    return (cudev_csr){matrix->values.dtype, matrix->rows,         matrix->cols,       matrix->nonzeros,
                       matrix->offsets.data, matrix->columns.data, matrix->values.data};
}

cudev_status cudev_sparse_upload(cudev_sparse *matrix, cudev_host_csr *csr, size_t *work_bytes,
                                 cudev_error *err)
{
    cudev_manager *manager = cudev_array_manager(&matrix->values);
    matrix->rows = csr->rows;
    matrix->cols = csr->cols;
    matrix->nonzeros = csr->nonzeros;
    *work_bytes = 0;
    if (matrix->values.dtype == CUDEV_F32)
        CUDEV_TRY(narrow_in_place(csr->values, csr->nonzeros, err));
    CUDEV_TRY(cudev_array_write(&matrix->offsets, 0, csr->rows + 1, csr->offsets, err));
    CUDEV_TRY(cudev_array_write(&matrix->columns, 0, csr->nonzeros, csr->columns, err));
    CUDEV_TRY(cudev_array_write(&matrix->values, 0, csr->nonzeros, csr->values, err));
    if (csr->nonzeros == 0)
        return CUDEV_OK;

    cudev_csr view = on_device(matrix);
    CUDEV_TRY(cudev_manager_enter(manager, err));
    cudev_status status = manager->ops->plan_spmv(manager->context, &view, &matrix->plan, work_bytes, err);
    cudev_manager_leave(manager);
    return status;
}

void cudev_sparse_close(cudev_sparse *matrix)
{
    if (matrix->plan && !cudev_manager_is_inherited(cudev_array_manager(&matrix->values)))
        cudev_array_manager(&matrix->values)->ops->drop_plan(matrix->plan);
    matrix->plan = NULL;
    cudev_array_close(&matrix->work);
    cudev_array_close(&matrix->offsets);
    cudev_array_close(&matrix->columns);
    cudev_array_close(&matrix->values);
}

static cudev_status check_operand(const cudev_sparse *matrix, int64_t length, const cudev_array *vector,
                                  const char *name, cudev_error *err)
{
    cudev_array expected = matrix->values;
    expected.count = length;
    if (cudev_array_check_alike(&expected, vector, err) == CUDEV_OK)
        return CUDEV_OK;
    return cudev_error_wrap(err, "a %lld by %lld matrix does not suit %s", (long long)matrix->rows,
                            (long long)matrix->cols, name);
}

cudev_status cudev_sparse_multiply(const cudev_sparse *matrix, const cudev_array *x, const cudev_array *y,
                                   cudev_error *err)
{
    CUDEV_TRY(check_operand(matrix, matrix->cols, x, "x", err));
    CUDEV_TRY(check_operand(matrix, matrix->rows, y, "y", err));
    if (cudev_array_overlaps(x, y))
        return cudev_error_set(err, CUDEV_BAD_INPUT, "x and y overlap");
    if (matrix->nonzeros == 0)
        return cudev_array_fill(y, 0, err);

    cudev_manager *manager = cudev_array_manager(y);
    cudev_csr view = on_device(matrix);
    CUDEV_TRY(cudev_array_begin(y, CUDEV_WRITING, x, err));
    cudev_status status =
        manager->ops->spmv(manager->context, &view, matrix->plan, matrix->work.data, x->data, y->data, err);
    return cudev_array_end(y, x, status, err);
}

/* Gives NULL, with the error set, on failure. */
static void *download(const cudev_array *array, cudev_error *err)
{
    void *host = malloc(cudev_array_bytes(array) + 1);
    if (!host) {
        cudev_error_no_host_memory(err);
    } else if (cudev_array_read(array, 0, array->count, host, err) != CUDEV_OK) {
        free(host);
        host = NULL;
    }
    return host;
}

cudev_status cudev_sparse_diagonal(const cudev_sparse *matrix, const cudev_array *out, cudev_error *err)
{
    int32_t *offsets = download(&matrix->offsets, err);
    int32_t *columns = offsets ? download(&matrix->columns, err) : NULL;
    void *values = columns ? download(&matrix->values, err) : NULL;
    void *diagonal = values ? download(out, err) : NULL;
    cudev_traps_suspend();
    for (int64_t row = 0; diagonal && row < out->count; row++) {
        cudev_scalar sum = {.real = 0};
        for (int32_t i = offsets[row]; i < offsets[row + 1]; i++)
            if (columns[i] == row)
                sum.real += cudev_dtype_load(out->dtype, values, i).real;
        cudev_dtype_store(out->dtype, diagonal, row, sum);
    }
    cudev_traps_resume();
    cudev_status status = diagonal ? cudev_array_write(out, 0, out->count, diagonal, err) : err->status;
    free(diagonal);
    free(values);
    free(columns);
    free(offsets);
    return status;
}
