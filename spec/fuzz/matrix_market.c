/* A Matrix Market file gives valid, sorted CSR, and the same again once written out;
 * or an array in proportion to the file. */
#include "core/formats/matrix_market.h"

#include <ctype.h>
#include <math.h>

#include "spec/fuzz/fuzz.h"

/* Six to eight digits can ask for millions of empty rows, which is allowed and would take all of the time.
 * More are refused at once, so those inputs stay. */
static bool may_be_slow(const uint8_t *data, size_t size)
{
    for (size_t i = 0, digits = 0; i <= size; i++) {
        bool is_digit = i < size && isdigit(data[i]);
        if (!is_digit && digits >= 6 && digits <= 8)
            return true;
        digits = is_digit ? digits + (digits > 0 || data[i] != '0') : 0;
    }
    return false;
}

static cudev_status read_text(const void *text, size_t size, cudev_host_csr *out, cudev_error *err)
{
    FILE *file = fmemopen((void *)text, size, "r");
    cudev_status status = cudev_matrix_market_read(file, out, NULL, err);
    fclose(file);
    return status;
}

static void check_and_write(const cudev_host_csr *csr, FILE *out)
{
    assert(csr->offsets[0] == 0 && csr->offsets[csr->rows] == csr->nonzeros);
    fprintf(out, "%%%%MatrixMarket matrix coordinate real general\n%lld %lld %lld\n", (long long)csr->rows,
            (long long)csr->cols, (long long)csr->nonzeros);
    for (int32_t row = 0; row < csr->rows; row++) {
        assert(csr->offsets[row] <= csr->offsets[row + 1]);
        for (int32_t i = csr->offsets[row], previous = -1; i < csr->offsets[row + 1]; i++) {
            assert(csr->columns[i] > previous && csr->columns[i] < csr->cols);
            previous = csr->columns[i];
            fprintf(out, "%d %d %.17g\n", row + 1, csr->columns[i] + 1, csr->values[i]);
        }
    }
}

static void check(const cudev_host_csr *csr)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    check_and_write(csr, out);
    fclose(out);

    cudev_host_csr again = {0};
    cudev_error err;
    assert(cudev_sparse_check(csr, &err) == CUDEV_OK);
    assert(read_text(text, size, &again, &err) == CUDEV_OK);
    assert(again.rows == csr->rows && again.cols == csr->cols && again.nonzeros == csr->nonzeros);
    assert(!memcmp(again.offsets, csr->offsets, (size_t)(csr->rows + 1) * sizeof *csr->offsets));
    for (int64_t i = 0; i < csr->nonzeros; i++)
        assert(again.columns[i] == csr->columns[i] &&
               (again.values[i] == csr->values[i] || (isnan(again.values[i]) && isnan(csr->values[i]))));
    cudev_matrix_market_free(&again);
    free(text);
}

static void check_as_array(const uint8_t *data, size_t size)
{
    cudev_host_dense dense = {0};
    cudev_error err = {0};
    FILE *file = fmemopen((void *)data, size, "r");
    if (!is_refused(cudev_matrix_market_read(file, NULL, &dense, &err), &err))
        assert(dense.rows >= 0 && dense.cols >= 0 && dense.rows * dense.cols <= 2 * (int64_t)size);
    fclose(file);
    free(dense.values);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cudev_host_csr csr = {0};
    cudev_error err = {0};
    if (!may_be_slow(data, size) && !is_refused(read_text(data, size, &csr, &err), &err))
        check(&csr);
    cudev_matrix_market_free(&csr);
    check_as_array(data, size);
    return 0;
}
