#include "core/formats/matrix_market.h"

#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/traps.h"
#include "core/formats/decimal.h"
#include "core/formats/wrappers.h"

/* Each row costs memory whether or not the file mentions it, hence the limit on empty ones. */
enum { LONGEST_LINE = 1 << 16, MOST_EMPTY_ROWS = 1 << 24 };

typedef enum { REAL, INTEGER, PATTERN } field;
typedef enum { GENERAL, SYMMETRIC, SKEW } symmetry;

typedef struct {
    int32_t row, column;
    int64_t line; /* negative for the mirror image of a stored entry */
    double value;
} entry;

typedef struct {
    FILE *file;
    locale_t numbers; /* the host's locale may write 1,5 */
    int64_t line_number;
    char *at;
    bool dense; /* the format is array, not coordinate */
    field field;
    symmetry symmetry;
    int64_t rows, cols, promised;
    entry *entries;       /* of a coordinate file */
    cudev_scalar *values; /* of an array file, in its order */
    int64_t count, capacity;
    char line[LONGEST_LINE + 2];
} reader;

#define BAD_LINE(...)                                    \
    (cudev_error_set(err, CUDEV_BAD_INPUT, __VA_ARGS__), \
     cudev_error_wrap(err, "line %lld", (long long)in->line_number), CUDEV_BAD_INPUT)

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

static char *skip_blanks(char *at)
{
    while (is_blank(*at))
        at++;
    return at;
}

/* Leaves in->at at the first word of the next line that has one, or NULL at the end of the file. */
static cudev_status next_line(reader *in, bool skip_comments, cudev_error *err)
{
    while (fgets_unlocked(in->line, sizeof in->line, in->file)) {
        if (++in->line_number == 1)
            CUDEV_TRY(cudev_refuse_wrapper(in->line, strlen(in->line), err));
        char *carriage_return = in->line_number == 1 ? strchr(in->line, '\r') : NULL;
        if (carriage_return && *skip_blanks(carriage_return))
            return BAD_LINE("it ends with CR alone; save the file with LF or CRLF line ends");
        if (!strchr(in->line, '\n') && !feof(in->file))
            return BAD_LINE(
                "it is longer than %d bytes, or not plain text (save UTF-16 as UTF-8; unpack an archive)",
                LONGEST_LINE);
        bool marked = in->line_number == 1 && !strncmp(in->line, "\xef\xbb\xbf", 3);
        in->at = skip_blanks(in->line + (marked ? 3 : 0));
        if (*in->at && !(skip_comments && *in->at == '%'))
            return CUDEV_OK;
    }
    in->at = NULL;
    return ferror(in->file) ? cudev_error_errno(err, "cannot read it") : CUDEV_OK;
}

/* Ends the next word with a NUL. It is empty at the end of the line. */
static char *next_word(reader *in)
{
    char *word = skip_blanks(in->at), *end = word;
    while (*end && !is_blank(*end))
        end++;
    in->at = *end ? end + 1 : end;
    *end = '\0';
    return word;
}

static cudev_status read_field(reader *in, cudev_error *err)
{
    const char *word = next_word(in);
    if (!strcasecmp(word, "real") || !strcasecmp(word, "double"))
        in->field = REAL;
    else if (!strcasecmp(word, "integer") || !strcasecmp(word, "unsigned-integer"))
        in->field = INTEGER;
    else if (!strcasecmp(word, "pattern") && !in->dense)
        in->field = PATTERN;
    else
        return BAD_LINE("the values are \"%.20s\"; only real, integer and coordinate pattern are read", word);
    return CUDEV_OK;
}

static cudev_status read_symmetry(reader *in, cudev_error *err)
{
    const char *word = next_word(in);
    if (!strcasecmp(word, "general"))
        in->symmetry = GENERAL;
    else if (!strcasecmp(word, "symmetric") || !strcasecmp(word, "hermitian")) /* the values are real */
        in->symmetry = SYMMETRIC;
    else if (!strcasecmp(word, "skew-symmetric"))
        in->symmetry = SKEW;
    else
        return BAD_LINE("the symmetry is \"%.20s\", not general, symmetric, hermitian or skew-symmetric",
                        word);
    return CUDEV_OK;
}

static cudev_status read_banner(reader *in, cudev_error *err)
{
    CUDEV_TRY(next_line(in, false, err));
    if (!in->at)
        return cudev_error_set(err, CUDEV_BAD_INPUT, "it is empty");
    if (strstr(in->at, "\xc2\xa0"))
        return BAD_LINE("it has no-break spaces, as text from a web page does; replace them with spaces");
    const char *mark = next_word(in), *object = next_word(in), *format = next_word(in);
    if (strcasecmp(mark + strspn(mark, "%"), "MatrixMarket") != 0 || strcasecmp(object, "matrix") != 0)
        return BAD_LINE("a Matrix Market file starts with \"%%%%MatrixMarket matrix\"");
    if (strcasecmp(format, in->dense ? "array" : "coordinate") != 0)
        return BAD_LINE("the format is \"%.20s\"; m:load_matrix reads coordinate, and m:load reads array",
                        format);
    CUDEV_TRY(read_field(in, err));
    return read_symmetry(in, err);
}

static cudev_status read_integer(reader *in, const char *what, int64_t low, int64_t high, int64_t *value,
                                 cudev_error *err)
{
    char *word = next_word(in), *end = "";
    if (!*word)
        return BAD_LINE("the %s is missing", what);
    bool overflows = false;
    if (!cudev_decimal_integer(word, value)) {
        errno = 0;
        *value = strtoll_l(word, &end, 10, in->numbers);
        overflows = errno == ERANGE;
    }
    if (*end)
        return BAD_LINE("the %s \"%.30s\" is not a whole number", what, word);
    if (overflows || *value < low || *value > high)
        return BAD_LINE("the %s %.30s is out of range (%lld to %lld)", what, word, (long long)low,
                        (long long)high);
    return CUDEV_OK;
}

/* Fortran writes 1.5D+03, and 1.5+103 when the exponent needs three digits. A real may be nan or inf
 * where that is spelt out. */
static cudev_status read_real(reader *in, double *value, cudev_error *err)
{
    char *word = next_word(in), *end, respelt[128];
    if (!*word)
        return BAD_LINE("the value is missing");
    if (cudev_decimal_real(word, value))
        return CUDEV_OK;
    *value = strtod_l(word, &end, in->numbers);
    if (*end && end > word && strlen(word) < sizeof respelt - 1 && strchr("dD+-", *end)) {
        snprintf(respelt, sizeof respelt, "%.*se%s", (int)(end - word), word,
                 end + (*end == 'd' || *end == 'D'));
        *value = strtod_l(respelt, &end, in->numbers);
    }
    bool may_be_nonfinite = in->field == REAL && strpbrk(word, "nN");
    if (*end || !(isfinite(*value) || may_be_nonfinite))
        return BAD_LINE("the value \"%.30s\" is not a finite number", word);
    return CUDEV_OK;
}

static cudev_status end_line(reader *in, cudev_error *err)
{
    const char *extra = next_word(in);
    return *extra && *extra != '%' ? BAD_LINE("unexpected \"%.30s\" at its end", extra) : CUDEV_OK;
}

/* An array file has each column in turn: all of it, or what is on and below the diagonal, or below it. */
static int64_t stored_count(const reader *in)
{
    if (in->symmetry == GENERAL)
        return in->rows * in->cols;
    return in->rows * (in->symmetry == SKEW ? in->rows - 1 : in->rows + 1) / 2;
}

static cudev_status read_size(reader *in, cudev_error *err)
{
    CUDEV_TRY(next_line(in, true, err));
    if (!in->at)
        return BAD_LINE("the file ends before the matrix's size");
    CUDEV_TRY(read_integer(in, "number of rows", 0, INT32_MAX, &in->rows, err));
    CUDEV_TRY(read_integer(in, "number of columns", 0, INT32_MAX, &in->cols, err));
    if (in->symmetry != GENERAL && in->rows != in->cols)
        return BAD_LINE("a symmetric matrix must be square");
    if (in->dense) {
        in->promised = stored_count(in);
    } else {
        CUDEV_TRY(read_integer(in, "number of entries", 0, INT32_MAX, &in->promised, err));
        if (in->rows > 2 * in->promised + MOST_EMPTY_ROWS)
            return BAD_LINE("more than %d rows would be empty, which is the limit", MOST_EMPTY_ROWS);
    }
    return end_line(in, err);
}

/* Grows with what the file holds, not with what it promises. NULL if there is no memory. */
static void *with_room(reader *in, void *list, size_t item_bytes)
{
    if (in->count < in->capacity)
        return list;
    in->capacity = 2 * in->capacity + 1024;
    return realloc(list, (size_t)in->capacity * item_bytes);
}

static cudev_status append(reader *in, entry item, cudev_error *err)
{
    if (in->count == INT32_MAX)
        return BAD_LINE("more than %d nonzeros, which is the limit", INT32_MAX);
    entry *entries = with_room(in, in->entries, sizeof item);
    if (!entries)
        return cudev_error_no_host_memory(err);
    in->entries = entries;
    in->entries[in->count++] = item;
    return CUDEV_OK;
}

static cudev_status read_entry(reader *in, cudev_error *err)
{
    int64_t row, column;
    double value = 1;
    CUDEV_TRY(read_integer(in, "row", 1, in->rows, &row, err));
    CUDEV_TRY(read_integer(in, "column", 1, in->cols, &column, err));
    if (in->field != PATTERN) { /* a pattern's values, if it has any, mean nothing */
        CUDEV_TRY(read_real(in, &value, err));
        CUDEV_TRY(end_line(in, err));
    }
    if (in->symmetry == SKEW && row == column && value != 0)
        return BAD_LINE("a skew-symmetric matrix has zeros on its diagonal");
    CUDEV_TRY(append(in, (entry){(int32_t)row - 1, (int32_t)column - 1, in->line_number, value}, err));
    if (in->symmetry == GENERAL || row == column)
        return CUDEV_OK;
    return append(in,
                  (entry){(int32_t)column - 1, (int32_t)row - 1, -in->line_number,
                          in->symmetry == SKEW ? -value : value},
                  err);
}

static cudev_status read_value(reader *in, cudev_error *err)
{
    cudev_scalar value;
    if (in->field == INTEGER)
        CUDEV_TRY(
            read_integer(in, "value", INT64_MIN + (in->symmetry == SKEW), INT64_MAX, &value.integer, err));
    else
        CUDEV_TRY(read_real(in, &value.real, err));
    cudev_scalar *values = with_room(in, in->values, sizeof value);
    if (!values)
        return cudev_error_no_host_memory(err);
    in->values = values;
    in->values[in->count++] = value;
    return end_line(in, err);
}

static cudev_status read_entries(reader *in, cudev_error *err)
{
    for (int64_t i = 0; i < in->promised; i++) {
        CUDEV_TRY(next_line(in, true, err));
        if (!in->at)
            return BAD_LINE("the file is truncated: it ends after %lld of %lld entries", (long long)i,
                            (long long)in->promised);
        CUDEV_TRY(in->dense ? read_value(in, err) : read_entry(in, err));
    }
    CUDEV_TRY(next_line(in, true, err));
    return in->at ? BAD_LINE("there are more entries than the %lld promised", (long long)in->promised)
                  : CUDEV_OK;
}

/* Positions in `entries`, by column; equal columns stay in the file's order, which fixes their sum's bits. */
static int by_column(const void *left, const void *right, void *entries)
{
    int32_t a = *(const int32_t *)left, b = *(const int32_t *)right;
    int32_t difference = ((const entry *)entries)[a].column - ((const entry *)entries)[b].column;
    return difference ? difference : a - b;
}

static void sort_row(int32_t *order, int32_t length, entry *entries)
{
    for (int32_t i = 1; i < length; i++) {
        if (by_column(&order[i - 1], &order[i], entries) > 0) {
            qsort_r(order, (size_t)length, sizeof *order, by_column, entries);
            return;
        }
    }
}

/* A counting sort by row leaves entry positions in `columns`, which are then replaced from the front. */
static cudev_status compress(reader *in, cudev_host_csr *out, cudev_error *err)
{
    *out = (cudev_host_csr){.rows = in->rows,
                            .cols = in->cols,
                            .offsets = calloc((size_t)in->rows + 2, sizeof(int32_t)),
                            .columns = calloc((size_t)in->count + 1, sizeof(int32_t)),
                            .values = calloc((size_t)in->count + 1, sizeof(double))};
    if (!out->offsets || !out->columns || !out->values)
        return cudev_error_no_host_memory(err);
    int32_t *ends = out->offsets + 1, *order = out->columns, kept = 0;
    for (int64_t i = 0; i < in->count; i++)
        ends[in->entries[i].row + 1]++;
    for (int64_t row = 1; row < in->rows; row++)
        ends[row] += ends[row - 1];
    for (int64_t i = 0; i < in->count; i++)
        order[ends[in->entries[i].row]++] = (int32_t)i;

    for (int32_t row = 0, next = 0; row < in->rows; row++) {
        sort_row(order + next, ends[row] - next, in->entries);
        for (const entry *previous = NULL; next < ends[row]; next++) {
            const entry *item = &in->entries[order[next]];
            if (!previous || previous->column != item->column) {
                out->columns[kept++] = item->column;
            } else if ((previous->line < 0) != (item->line < 0)) {
                in->line_number = llabs(item->line);
                return BAD_LINE("it mirrors line %lld, but a symmetric file stores one triangle",
                                llabs(previous->line));
            }
            bool are_finite = isfinite(out->values[kept - 1]) && isfinite(item->value);
            out->values[kept - 1] += item->value;
            if (are_finite && !isfinite(out->values[kept - 1])) {
                in->line_number = llabs(item->line);
                return BAD_LINE("it repeats an earlier entry, and their sum is not a finite number");
            }
            previous = item;
        }
        ends[row] = kept;
    }
    out->nonzeros = kept;
    return CUDEV_OK;
}

static cudev_status arrange_in_rows(const reader *in, cudev_host_dense *out, cudev_error *err)
{
    *out = (cudev_host_dense){in->rows, in->cols, in->field == INTEGER ? CUDEV_I64 : CUDEV_F64,
                              calloc((size_t)(in->rows * in->cols) + 1, sizeof *out->values)};
    if (!out->values)
        return cudev_error_no_host_memory(err);
    for (int64_t column = 0, next = 0; next < in->count; column++) {
        int64_t top = in->symmetry == GENERAL ? 0 : column + (in->symmetry == SKEW);
        for (int64_t row = top; row < in->rows && next < in->count; row++) {
            cudev_scalar value = in->values[next++];
            out->values[row * in->cols + column] = value;
            if (in->symmetry == SKEW && in->field == INTEGER)
                value.integer = -value.integer;
            else if (in->symmetry == SKEW)
                value.real = -value.real;
            if (in->symmetry != GENERAL)
                out->values[column * in->cols + row] = value;
        }
    }
    return CUDEV_OK;
}

static cudev_status read_all(reader *in, cudev_error *err)
{
    if (!in->numbers)
        return cudev_error_no_host_memory(err);
    CUDEV_TRY(read_banner(in, err));
    CUDEV_TRY(read_size(in, err));
    return read_entries(in, err);
}

cudev_status cudev_matrix_market_read(FILE *file, cudev_host_csr *sparse, cudev_host_dense *dense,
                                      cudev_error *err)
{
    reader *in = calloc(1, sizeof *in);
    if (!in)
        return cudev_error_no_host_memory(err);
    in->file = file;
    in->dense = dense != NULL;
    in->numbers = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    cudev_traps_suspend();
    cudev_status status = read_all(in, err);
    if (status == CUDEV_OK)
        status = dense ? arrange_in_rows(in, dense, err) : compress(in, sparse, err);
    cudev_traps_resume();
    if (in->numbers)
        freelocale(in->numbers);
    free(in->entries);
    free(in->values);
    free(in);
    return status;
}

cudev_status cudev_matrix_market_load(const char *path, cudev_host_csr *sparse, cudev_host_dense *dense,
                                      cudev_error *err)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return cudev_error_errno(err, "%s", path);
    cudev_status status = cudev_matrix_market_read(file, sparse, dense, err);
    fclose(file);
    return status == CUDEV_OK ? CUDEV_OK : cudev_error_wrap(err, "%s", path);
}

void cudev_matrix_market_free(cudev_host_csr *csr)
{
    free(csr->offsets);
    free(csr->columns);
    free(csr->values);
    *csr = (cudev_host_csr){0};
}
