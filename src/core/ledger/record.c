#include "core/ledger/record.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FORMAT_KEY "cudev-ledger"

/* At most 18 digits, which cannot overflow. Anything else is absent, for a newer record is kept despite it.
 */
static bool read_number(const char *text, int64_t *value)
{
    size_t digits = strspn(text, "0123456789");
    bool valid = digits > 0 && digits <= 18 && !text[digits];
    *value = valid ? strtoll(text, NULL, 10) : 0;
    return valid;
}

/* A key that this version does not know is ignored. */
static bool read_field(const char *key, const char *value, cudev_record *out)
{
    if (out->format > CUDEV_RECORD_FORMAT && strcmp(key, "gpus") != 0 && strcmp(key, "until") != 0)
        return true;
#define READ_TEXT(name)      \
    if (!strcmp(key, #name)) \
        out->name = value;
#define READ_NUMBER(name)    \
    if (!strcmp(key, #name)) \
        return read_number(value, &out->name);
    CUDEV_RECORD_FIELDS(READ_TEXT, READ_NUMBER)
    return true;
}

bool cudev_record_parse(char *text, size_t length, cudev_record *out)
{
    *out = (cudev_record){0};
    if (length == 0 || text[length - 1] != '\n' || memchr(text, '\0', length))
        return false;
    text[length - 1] = '\0';
    char *line = strsep(&text, "\n"), *key = strsep(&line, "=");
    if (strcmp(key, FORMAT_KEY) != 0 || !line || !read_number(line, &out->format) || out->format < 1)
        return false;
    bool newer = out->format > CUDEV_RECORD_FORMAT;
    while ((line = strsep(&text, "\n"))) {
        key = strsep(&line, "=");
        if (!(line && read_field(key, line, out)) && !newer)
            return false;
    }
    return out->gpus && (newer || (out->kind && out->id));
}

__attribute__((format(printf, 3, 4))) static bool append(char *out, size_t *length, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int added = vsnprintf(out + *length, CUDEV_RECORD_LIMIT - *length, format, args);
    va_end(args);
    *length += (size_t)added;
    return added > 0 && *length < CUDEV_RECORD_LIMIT;
}

size_t cudev_record_format(const cudev_record *record, char out[CUDEV_RECORD_LIMIT])
{
    size_t length = 0;
    append(out, &length, FORMAT_KEY "=%d\n", CUDEV_RECORD_FORMAT);
#define WRITE_TEXT(name)                                                                                    \
    if (record->name && (strchr(record->name, '\n') || !append(out, &length, #name "=%s\n", record->name))) \
        return 0;
#define WRITE_NUMBER(name)                                                               \
    if (record->name && !append(out, &length, #name "=%lld\n", (long long)record->name)) \
        return 0;
#define WRITE_PADDED(name) append(out, &length, #name "=%018lld\n", (long long)record->name);
    if (record->kind && !strcmp(record->kind, "lease")) {
        CUDEV_RECORD_CHANGING_FIELDS(WRITE_PADDED)
    } else {
        CUDEV_RECORD_CHANGING_FIELDS(WRITE_NUMBER)
    }
    CUDEV_RECORD_LASTING_FIELDS(WRITE_TEXT, WRITE_NUMBER)
    return length;
}
