/* Arrays from files, and to them. */
#ifndef CUDEV_CORE_FORMATS_TRANSFER_H
#define CUDEV_CORE_FORMATS_TRANSFER_H

#include "core/formats/reader.h"

/* Fills an array of the tensor's dtype and count, in row-major order, from a stretch that is all of it. */
cudev_status cudev_load(cudev_stretch whole, const cudev_array *array, cudev_error *err);

/* Writes safetensors if the path ends in .safetensors, and else .npy. Replaces the file only once the new one
 * is whole on disk. */
cudev_status cudev_save(const char *path, const cudev_array *array, const cudev_shape *shape,
                        cudev_error *err);

#endif
