/* Finding a device, and what follows from its attributes. */
#ifndef CUDEV_CORE_COMPUTE_DEVICE_H
#define CUDEV_CORE_COMPUTE_DEVICE_H

#include "backend/backend.h"
#include "base/arch.h"

cudev_status cudev_device_check_ordinal(cudev_backend *backend, int64_t ordinal, cudev_error *err);

/* By UUID, by a prefix of one (with or without "GPU-"), by PCI location, or by an ordinal in digits. */
cudev_status cudev_device_find(cudev_backend *backend, const char *text, size_t length, int *ordinal,
                               cudev_error *err);

/* The usable device with the most multiprocessors; a tie goes to the lowest ordinal. */
cudev_status cudev_device_largest(cudev_backend *backend, int *ordinal, cudev_error *err);

/* Whether a manager could be opened, as far as can be told without trying. */
cudev_status cudev_device_check_usable(cudev_backend *backend, int ordinal, cudev_error *err);

/* False if even its compute capability is unknown. */
bool cudev_device_traits(cudev_backend *backend, int ordinal, int traits[CUDEV_TRAIT_COUNT]);

#endif
