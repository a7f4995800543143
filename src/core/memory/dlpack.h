/* Arrays to and from other libraries, with no copy. */
#ifndef CUDEV_CORE_MEMORY_DLPACK_H
#define CUDEV_CORE_MEMORY_DLPACK_H

#include "core/memory/array.h"
#include "core/memory/dlpack_api.h"

/* On success the array owns the tensor; on failure the caller still does. */
cudev_status cudev_dlpack_import(cudev_manager *manager, DLManagedTensorVersioned *tensor, void *stream,
                                 cudev_array *out, cudev_shape *shape, cudev_error *err);

/* Calls a DLManagedTensorVersioned's deleter, which every version keeps in the same place. */
void cudev_dlpack_delete(void *tensor);

/* Waits for the array's pending work, so that the importer may use any stream. */
cudev_status cudev_dlpack_export(const cudev_array *array, const cudev_shape *shape,
                                 DLManagedTensorVersioned **out, cudev_error *err);

#endif
