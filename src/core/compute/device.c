#include "core/compute/device.h"

#include <stdlib.h>
#include <string.h>

#include "base/attributes.h"
#include "core/probe/pci.h"

enum { PROHIBITED = 2, ORDINAL_DIGITS = 3 };

cudev_status cudev_device_check_ordinal(cudev_backend *backend, int64_t ordinal, cudev_error *err)
{
    int count;
    CUDEV_TRY(backend->ops->start(backend, CUDEV_PATIENT_SECONDS, &count, err));
    if (ordinal < 0 || ordinal >= count)
        return cudev_error_set(err, CUDEV_NO_DEVICE, "there is no device %lld: the ordinals are 0 to %d",
                               (long long)ordinal, count - 1);
    return CUDEV_OK;
}

static bool starts_uuid(const char *uuid, const char *text, size_t length)
{
    enum { PREFIX = 4 };
    return length > 0 && strlen(text) == length &&
           (!strncasecmp(uuid, text, length) ||
            (strlen(uuid) > PREFIX && !strncasecmp(uuid + PREFIX, text, length)));
}

static bool sits_at(const cudev_identity *identity, const cudev_pci *wanted)
{
    cudev_pci location;
    cudev_error ignored;
    return cudev_pci_parse(identity->pci, strlen(identity->pci), &location, &ignored) == CUDEV_OK &&
           cudev_pci_matches(&location, wanted);
}

cudev_status cudev_device_find(cudev_backend *backend, const char *text, size_t length, int *ordinal,
                               cudev_error *err)
{
    /* As from arg[1] or a variable. Taken for the start of a UUID, "1" could open any GPU. */
    if (length > 0 && length <= ORDINAL_DIGITS && strspn(text, "0123456789") == length) {
        *ordinal = (int)strtol(text, NULL, 10);
        return cudev_device_check_ordinal(backend, *ordinal, err);
    }

    cudev_pci location;
    bool by_location = memchr(text, ':', length) || !strncmp(text, "pci_", 4);
    if (by_location && cudev_pci_parse(text, length, &location, err) != CUDEV_OK)
        return cudev_error_wrap(err, "bad PCI location \"%.80s\"", text);

    int count, matches = 0;
    CUDEV_TRY(backend->ops->start(backend, CUDEV_PATIENT_SECONDS, &count, err));
    for (int i = 0; i < count; i++) {
        cudev_identity identity;
        CUDEV_TRY(backend->ops->identify(backend, i, &identity, err));
        if (by_location ? !sits_at(&identity, &location) : !starts_uuid(identity.uuid, text, length))
            continue;
        *ordinal = i;
        matches++;
        if (!strcasecmp(identity.uuid, text))
            return CUDEV_OK;
    }
    if (matches > 1)
        return cudev_error_set(err, CUDEV_BAD_INPUT, "\"%.80s\" is ambiguous: it fits %d devices", text,
                               matches);
    if (matches == 0)
        return cudev_error_set(err, CUDEV_NO_DEVICE, "no device that CUDA shows this process is \"%.80s\"",
                               text);
    return CUDEV_OK;
}

static int attribute_or(cudev_backend *backend, int ordinal, int number, int otherwise)
{
    int value;
    return backend->ops->attribute(backend, ordinal, number, &value) ? value : otherwise;
}

cudev_status cudev_device_check_usable(cudev_backend *backend, int ordinal, cudev_error *err)
{
    if (attribute_or(backend, ordinal, CUDEV_ATTR_compute_mode, 0) == PROHIBITED)
        return cudev_error_set(err, CUDEV_NO_DEVICE, "its compute mode is prohibited");
    return backend->ops->can_run(backend, ordinal, err);
}

cudev_status cudev_device_largest(cudev_backend *backend, int *ordinal, cudev_error *err)
{
    int count, most = -1;
    CUDEV_TRY(backend->ops->start(backend, CUDEV_PATIENT_SECONDS, &count, err));
    for (int i = 0; i < count; i++) {
        int multiprocessors = attribute_or(backend, i, CUDEV_ATTR_multiprocessor_count, 0);
        if (multiprocessors > most && cudev_device_check_usable(backend, i, err) == CUDEV_OK) {
            most = multiprocessors;
            *ordinal = i;
        }
    }
    return most >= 0 ? CUDEV_OK : cudev_error_wrap(err, "no device can be used; GPU %d, for one", count - 1);
}

bool cudev_device_traits(cudev_backend *backend, int ordinal, int traits[CUDEV_TRAIT_COUNT])
{
    int major = attribute_or(backend, ordinal, CUDEV_ATTR_compute_capability_major, -1);
    int minor = attribute_or(backend, ordinal, CUDEV_ATTR_compute_capability_minor, -1);
    if (major < 0 || major > 99 || minor < 0 || minor > 9)
        return false;
    if (cudev_arch_traits(10 * major + minor, false, traits))
        return true;
    for (int i = 0; i < CUDEV_TRAIT_COUNT; i++) {
        const cudev_attribute *attribute = cudev_attribute_find(cudev_traits[i].name);
        traits[i] = attribute ? attribute_or(backend, ordinal, attribute->number, CUDEV_TRAIT_UNKNOWN)
                              : CUDEV_TRAIT_UNKNOWN;
    }
    cudev_arch_complete(10 * major + minor, traits);
    return true;
}
