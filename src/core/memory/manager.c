#include "core/memory/manager.h"

#include <stdlib.h>

#include "core/compute/device.h"
#include "core/memory/storage.h"

cudev_status cudev_manager_open(cudev_backend *backend, int ordinal, cudev_manager **out, cudev_error *err)
{
    cudev_manager *manager = malloc(sizeof *manager);
    if (!manager)
        return cudev_error_no_host_memory(err);
    *manager = (cudev_manager){.ops = backend->ops,
                               .backend = backend,
                               .ordinal = ordinal,
                               .fork_generation = cudev_fork_generation(),
                               .lock = PTHREAD_MUTEX_INITIALIZER,
                               .holders = 1,
                               .limit = CUDEV_NO_LIMIT};
    if (cudev_device_check_usable(backend, ordinal, err) != CUDEV_OK ||
        backend->ops->open(backend, ordinal, &manager->context, err) != CUDEV_OK) {
        free(manager);
        return cudev_error_wrap(err, "cannot open GPU %d", ordinal);
    }
    *out = manager;
    return CUDEV_OK;
}

void cudev_manager_close(cudev_manager *manager)
{
    if (manager && !cudev_manager_is_inherited(manager))
        cudev_storage_evict_all(manager);
}

void cudev_manager_lock(cudev_manager *manager)
{
    if (manager->has_exported)
        pthread_mutex_lock(&manager->lock);
}

void cudev_manager_unlock(cudev_manager *manager)
{
    if (manager->has_exported)
        pthread_mutex_unlock(&manager->lock);
}

cudev_status cudev_manager_enter(cudev_manager *manager, cudev_error *err)
{
    return manager->ops->enter(manager->context, err);
}

cudev_status cudev_manager_sync(cudev_manager *manager, cudev_error *err)
{
    CUDEV_TRY(cudev_manager_enter(manager, err));
    cudev_status status = manager->ops->sync(manager->context, err);
    cudev_manager_leave(manager);
    return status;
}

cudev_status cudev_manager_handle(cudev_manager *manager, cudev_handle which, void **out, cudev_error *err)
{
    CUDEV_TRY(cudev_manager_enter(manager, err));
    cudev_status status = manager->ops->handle(manager->context, which, out, err);
    cudev_manager_leave(manager);
    return status;
}

cudev_status cudev_manager_allow_peer(cudev_manager *manager, int peer, cudev_error *err)
{
    if (peer == manager->ordinal)
        return CUDEV_OK;
    if (!manager->ops->can_access_peer(manager->backend, peer, manager->ordinal))
        return cudev_error_set(err, CUDEV_UNSUPPORTED, "GPU %d has no peer access to GPU %d", peer,
                               manager->ordinal);
    CUDEV_TRY(cudev_manager_enter(manager, err));
    cudev_status status = manager->ops->allow_peer(manager->context, peer, err);
    cudev_manager_leave(manager);
    return status;
}
