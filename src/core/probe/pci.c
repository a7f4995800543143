#include "core/probe/pci.h"

#include <stdio.h>
#include <string.h>

/* In a form, D, B, S and F stand for the domain, bus, device (slot) and function. */
static const char field_letters[] = "DBSF";
static const char *const field_names[] = {"domain", "bus", "device", "function"};
static const int64_t field_limits[] = {0xffffffff, 0xff, 0x1f, 7};

/* Double colons first: a single-colon form would take them for an empty field. */
static const char *const colon_forms[] = {"D::B::S.F", "D::B::S", "B::S.F", "D:B:S.F",
                                          "B:S.F",     "D:B:S",   "B:S",    NULL};
static const char *const path_forms[] = {"D:B:S.F", NULL};
static const char *const libvirt_forms[] = {"D_B_S_F", NULL};
static const char *const xorg_forms[] = {"B:S:F", "B@D:S:F", NULL};

typedef struct {
    const char *start, *end;
} span;

static bool is_blank(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}
static bool is_separator(char c)
{
    return c == ':' || c == '.' || c == '_' || c == '@';
}

static bool skip_prefix(span *text, const char *prefix)
{
    size_t length = strlen(prefix);
    if ((size_t)(text->end - text->start) < length || memcmp(text->start, prefix, length) != 0)
        return false;
    text->start += length;
    return true;
}

/* Cuts the text at the form's separators. A field that the form lacks keeps a NULL start. */
static bool split(span text, const char *form, span fields[CUDEV_PCI_FIELDS])
{
    memset(fields, 0, CUDEV_PCI_FIELDS * sizeof *fields);
    const char *at = text.start;
    for (; *form; form++) {
        if (is_separator(*form)) {
            if (at == text.end || *at++ != *form)
                return false;
            continue;
        }
        span *field = &fields[strchr(field_letters, *form) - field_letters];
        for (field->start = at; at < text.end && !is_separator(*at);)
            at++;
        field->end = at;
    }
    return at == text.end;
}

static int digit_value(char c)
{
    char lower = (char)(c | 0x20);
    return c >= '0' && c <= '9' ? c - '0' : lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : 16;
}

static cudev_status read_field(span digits, int which, int base, int64_t *value, cudev_error *err)
{
    const char *name = field_names[which];
    *value = digits.start ? 0 : CUDEV_PCI_ABSENT;
    if (!digits.start)
        return CUDEV_OK;
    if (digits.start == digits.end)
        return cudev_error_set(err, CUDEV_BAD_INPUT, "the %s is empty", name);
    for (const char *at = digits.start; at != digits.end; at++) {
        if (digit_value(*at) >= base)
            return cudev_error_set(err, CUDEV_BAD_INPUT, "the %s is not a %s number", name,
                                   base == 10 ? "decimal" : "hexadecimal");
        *value = *value * base + digit_value(*at);
        if (*value > field_limits[which])
            return cudev_error_set(err, CUDEV_BAD_INPUT,
                                   base == 10 ? "the %s is above %llu" : "the %s is above 0x%llx", name,
                                   (unsigned long long)field_limits[which]);
    }
    return CUDEV_OK;
}

cudev_status cudev_pci_parse(const char *start, size_t length, cudev_pci *out, cudev_error *err)
{
    span text = {start, start + length};
    while (text.start < text.end && is_blank(*text.start))
        text.start++;
    while (text.start < text.end && is_blank(text.end[-1]))
        text.end--;

    const char *const *forms = colon_forms;
    const char *expected = "[domain:]bus:device[.function]";
    const char *slash = memrchr(text.start, '/', (size_t)(text.end - text.start));
    if (slash) {
        text.start = slash + 1;
        forms = path_forms;
        expected = "a path that ends in domain:bus:device.function";
    } else if (skip_prefix(&text, "pci_")) {
        forms = libvirt_forms;
        expected = "pci_domain_bus_device_function";
    } else if (skip_prefix(&text, "PCI:")) {
        forms = xorg_forms;
        expected = "PCI:bus[@domain]:device:function";
    } else {
        skip_prefix(&text, "pci@");
    }

    span fields[CUDEV_PCI_FIELDS];
    for (const char *const *form = forms; *form; form++) {
        if (!split(text, *form, fields))
            continue;
        for (int i = 0; i < CUDEV_PCI_FIELDS; i++)
            CUDEV_TRY(read_field(fields[i], i, forms == xorg_forms ? 10 : 16, &out->field[i], err));
        return CUDEV_OK;
    }
    return cudev_error_set(err, CUDEV_BAD_INPUT, "expected %s", expected);
}

void cudev_pci_format(const cudev_pci *location, char text[CUDEV_PCI_TEXT])
{
    const int64_t *field = location->field;
    if (field[CUDEV_PCI_DOMAIN] != CUDEV_PCI_ABSENT)
        text += sprintf(text, "%04x:", (uint32_t)field[CUDEV_PCI_DOMAIN]);
    text += sprintf(text, "%02x:%02x", (uint8_t)field[CUDEV_PCI_BUS], (uint8_t)field[CUDEV_PCI_DEVICE]);
    if (field[CUDEV_PCI_FUNCTION] != CUDEV_PCI_ABSENT)
        sprintf(text, ".%x", (uint8_t)field[CUDEV_PCI_FUNCTION]);
}

int cudev_pci_compare(const cudev_pci *a, const cudev_pci *b)
{
    for (int i = 0; i < CUDEV_PCI_FIELDS; i++)
        if (a->field[i] != b->field[i])
            return a->field[i] < b->field[i] ? -1 : 1;
    return 0;
}

bool cudev_pci_matches(const cudev_pci *a, const cudev_pci *b)
{
    for (int i = 0; i < CUDEV_PCI_FIELDS; i++)
        if (a->field[i] != b->field[i] && a->field[i] != CUDEV_PCI_ABSENT && b->field[i] != CUDEV_PCI_ABSENT)
            return false;
    return true;
}
