#include "backend/replay/reference.h"

#include "backend/replay/interpreter.h"
#include "base/random.h"

static void put_bits(size_t size, void *out, int64_t i, uint64_t bits)
{
    memcpy((char *)out + (size_t)i * size, &bits, size);
}

void cudev_reference_fill(cudev_dtype dtype, void *out, int64_t count, uint64_t bits)
{
    for (int64_t i = 0; i < count; i++)
        put_bits(cudev_dtype_size(dtype), out, i, bits);
}

void cudev_reference_random(cudev_dtype dtype, void *out, int64_t count, uint64_t seed)
{
    for (int64_t i = 0; i < count; i++)
        put_bits(cudev_dtype_size(dtype), out, i, cudev_random_bits(dtype, seed, i));
}

static double get(cudev_dtype dtype, const void *data, int64_t i)
{
    return cudev_dtype_load(dtype, data, i).real;
}

static void set(cudev_dtype dtype, void *data, int64_t i, double value)
{
    cudev_dtype_store(dtype, data, i, (cudev_scalar){.real = value});
}

/* cuBLAS takes its factor in the vector's type. */
static double narrowed(cudev_dtype dtype, double alpha)
{
    return dtype == CUDEV_F32 ? (float)alpha : alpha;
}

void cudev_reference_multiply(cudev_dtype dtype, void *y, const void *x, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        set(dtype, y, i, get(dtype, y, i) * get(dtype, x, i));
}

void cudev_reference_scale(cudev_dtype dtype, void *y, double alpha, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        set(dtype, y, i, narrowed(dtype, alpha) * get(dtype, y, i));
}

void cudev_reference_axpy(cudev_dtype dtype, void *y, double alpha, const void *x, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        set(dtype, y, i, narrowed(dtype, alpha) * get(dtype, x, i) + get(dtype, y, i));
}

void cudev_reference_assign(const cudev_formula *formula, void *out, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        cudev_dtype_store(formula->dtype, out, i, cudev_interpret(formula, i));
}

void cudev_reference_matmul(const cudev_product *p)
{
    for (int64_t row = 0; row < p->rows; row++) {
        for (int64_t col = 0; col < p->cols; col++) {
            double total = 0;
            for (int64_t i = 0; i < p->inner; i++)
                total += get(p->dtype, p->a, row * p->inner + i) * get(p->dtype, p->b, i * p->cols + col);
            set(p->dtype, p->c, row * p->cols + col, total);
        }
    }
}

void cudev_reference_spmv(const cudev_csr *matrix, const void *x, void *y)
{
    for (int64_t row = 0; row < matrix->rows; row++) {
        double total = 0;
        for (int32_t i = matrix->offsets[row]; i < matrix->offsets[row + 1]; i++)
            total += get(matrix->dtype, matrix->values, i) * get(matrix->dtype, x, matrix->columns[i]);
        set(matrix->dtype, y, row, total);
    }
}
