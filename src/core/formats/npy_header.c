#include "core/formats/npy_header.h"

#include <stdio.h>
#include <string.h>

#include "core/formats/wrappers.h"

static const char magic[] = "\x93NUMPY";
enum { MAGIC_BYTES = 6, V1_PREAMBLE = 10, V2_PREAMBLE = 12, DATA_ALIGNMENT = 64 };

#define BAD(...) cudev_error_set(err, CUDEV_BAD_INPUT, __VA_ARGS__)

/* The header is the text of a Python dict. */
typedef struct {
    const char *at, *end;
} cursor;

static bool eat(cursor *text, const char *token)
{
    while (text->at < text->end && (*text->at == ' ' || *text->at == '\n' || *text->at == '\t'))
        text->at++;
    size_t length = strlen(token);
    if ((size_t)(text->end - text->at) < length || memcmp(text->at, token, length) != 0)
        return false;
    text->at += length;
    return true;
}

enum { WORD = 32 };

static bool read_quoted(cursor *text, char word[WORD])
{
    if (!eat(text, "'") && !eat(text, "\""))
        return false;
    const char *close = memchr(text->at, text->at[-1], (size_t)(text->end - text->at));
    if (!close || close - text->at >= WORD)
        return false;
    memcpy(word, text->at, (size_t)(close - text->at));
    word[close - text->at] = '\0';
    text->at = close + 1;
    return true;
}

static cudev_status read_type(cursor *text, cudev_tensor *out, cudev_error *err)
{
    char descr[WORD];
    if (eat(text, "["))
        return BAD("it is a structured array; save one field of it");
    if (!read_quoted(text, descr))
        return BAD("the header's descr is damaged");
    const char *code = descr + (*descr && strchr("<>|=", *descr));
    out->big_endian = *descr == '>';
    for (out->type = cudev_stored_types; out->type->name; out->type++)
        if (out->type->npy_code && !strcmp(code, out->type->npy_code))
            return CUDEV_OK;
    if (*code == 'O')
        return BAD("it holds pickled Python objects");
    if (*code == 'c')
        return BAD("it holds complex numbers (%s)", descr);
    return BAD("its type %s is none of float16, float32, float64, the integers and bool", descr);
}

static bool read_dimension(cursor *text, int64_t *value)
{
    eat(text, "");
    const char *first = text->at;
    for (*value = 0; text->at < text->end && *text->at >= '0' && *text->at <= '9'; text->at++)
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, *text->at - '0', value))
            return false;
    bool found = text->at > first;
    eat(text, "L"); /* Python 2 */
    return found;
}

static cudev_status read_shape(cursor *text, cudev_tensor *out, cudev_error *err)
{
    cudev_shape *shape = &out->shape;
    bool more = true;
    if (!eat(text, "("))
        return BAD("the header's shape is damaged");
    for (shape->ndim = 0; !eat(text, ")"); more = eat(text, ",")) {
        if (shape->ndim == CUDEV_MAX_DIMENSIONS)
            return BAD("it has more than %d dimensions", CUDEV_MAX_DIMENSIONS);
        if (!more || !read_dimension(text, &shape->dims[shape->ndim++]))
            return BAD("the header's shape is damaged");
    }
    return CUDEV_OK;
}

static cudev_status read_order(cursor *text, cudev_tensor *out, cudev_error *err)
{
    out->fortran_order = eat(text, "True");
    return out->fortran_order || eat(text, "False") ? CUDEV_OK : BAD("the header's fortran_order is damaged");
}

static cudev_status read_dict(cursor text, cudev_tensor *out, cudev_error *err)
{
    static const struct {
        const char *key;
        cudev_status (*read)(cursor *, cudev_tensor *, cudev_error *);
    } fields[] = {{"descr", read_type}, {"fortran_order", read_order}, {"shape", read_shape}};
    enum { FIELDS = 3 };
    bool seen[FIELDS] = {false}, more = true;
    if (!eat(&text, "{"))
        return BAD("the header is damaged");
    for (; !eat(&text, "}"); more = eat(&text, ",")) {
        char key[WORD];
        if (!more || !read_quoted(&text, key) || !eat(&text, ":"))
            return BAD("the header is damaged");
        int i = 0;
        while (i < FIELDS && strcmp(key, fields[i].key) != 0)
            i++;
        if (i == FIELDS)
            return BAD("the header has an unknown key, %s", key);
        CUDEV_TRY(fields[i].read(&text, out, err));
        seen[i] = true;
    }
    for (int i = 0; i < FIELDS; i++)
        if (!seen[i])
            return BAD("the header has no %s", fields[i].key);
    return CUDEV_OK;
}

cudev_status cudev_npy_header_parse(const char *start, size_t length, int64_t file_bytes, cudev_tensor *out,
                                    cudev_error *err)
{
    const unsigned char *bytes = (const unsigned char *)start;
    if (length == 0)
        return BAD("it is empty");
    CUDEV_TRY(cudev_refuse_wrapper(start, length, err));
    if (bytes[0] == 0x80)
        return BAD("it is pickled, not an .npy file");
    if (memcmp(start, magic, length < MAGIC_BYTES ? length : MAGIC_BYTES) != 0)
        return BAD("it is not an .npy file, nor safetensors or Matrix Market");
    if (length < V2_PREAMBLE)
        return BAD("it is truncated within its header");
    if (bytes[6] < 1 || bytes[6] > 3)
        return BAD("its format version is %d; only 1 to 3 are read", bytes[6]);

    uint32_t text_bytes = 0;
    size_t preamble = bytes[6] == 1 ? V1_PREAMBLE : V2_PREAMBLE;
    memcpy(&text_bytes, start + 8, preamble - 8);
    *out = (cudev_tensor){.offset = (int64_t)(preamble + text_bytes)};
    if (out->offset > file_bytes)
        return BAD("it is truncated within its header");
    if ((size_t)out->offset > length)
        return BAD("its header is longer than %d bytes, which is the limit", CUDEV_NPY_HEADER_LIMIT);
    CUDEV_TRY(read_dict((cursor){start + preamble, start + out->offset}, out, err));

    if (!cudev_shape_count(&out->shape, out->type->dtype, &out->count))
        return BAD("its header promises more bytes than a file can hold");
    int64_t promised = out->count * (int64_t)out->type->size, present = file_bytes - out->offset;
    if (promised > present)
        return BAD("it is truncated: the header promises %lld bytes of data, and it holds %lld",
                   (long long)promised, (long long)present);
    out->fortran_order &= out->shape.ndim > 1;
    return CUDEV_OK;
}

cudev_status cudev_npy_header_format(cudev_dtype dtype, const cudev_shape *shape,
                                     char out[CUDEV_NPY_HEADER_LIMIT], size_t *length, cudev_error *err)
{
    const char *code = cudev_stored_types[dtype].npy_code;
    if (!code)
        return cudev_error_set(err, CUDEV_UNSUPPORTED, "name it .safetensors, since NumPy has no type for %s",
                               cudev_dtype_names[dtype]);
    char *end = out + V1_PREAMBLE;
    end += sprintf(end, "{'descr': '%c%s', 'fortran_order': False, 'shape': (", dtype == CUDEV_U8 ? '|' : '<',
                   code);
    for (int i = 0; i < shape->ndim; i++)
        end += sprintf(end, "%s%lld", i ? ", " : "", (long long)shape->dims[i]);
    end = stpcpy(end, shape->ndim == 1 ? ",), }" : "), }");
    while ((end + 1 - out) % DATA_ALIGNMENT != 0)
        *end++ = ' ';
    *end++ = '\n';

    *length = (size_t)(end - out);
    uint16_t text_bytes = (uint16_t)(*length - V1_PREAMBLE);
    memcpy(out, magic, MAGIC_BYTES);
    memcpy(out + MAGIC_BYTES, (char[]){1, 0}, 2);
    memcpy(out + 8, &text_bytes, sizeof text_bytes);
    return CUDEV_OK;
}
