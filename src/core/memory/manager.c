#include "core/memory/manager.h"

#include <stdlib.h>

#include "base/traps.h"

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
                               .holders = 1};
    cudev_traps_suspend();
    cudev_status status = backend->ops->open(backend, ordinal, &manager->context, err);
    cudev_traps_resume();
    if (status != CUDEV_OK) {
        free(manager);
        return status;
    }
    manager->heap = (cudev_heap){
        .backend = backend, .context = manager->context, .ordinal = ordinal, .limit = CUDEV_NO_LIMIT};
    *out = manager;
    return CUDEV_OK;
}

void cudev_manager_settle_and_unlock(cudev_manager *manager)
{
    if (manager->closed && manager->context && LIST_EMPTY(&manager->storages)) {
        cudev_heap_purge(&manager->heap);
        if (manager->storages_with_memory == 0) {
            cudev_mailboxes_free(&manager->mailboxes, manager->context);
            manager->ops->close(manager->context);
            manager->context = manager->heap.context = NULL;
        }
    }
    bool last = manager->holders == 0;
    pthread_mutex_unlock(&manager->lock);
    if (last)
        free(manager);
}

void cudev_manager_note_collection(cudev_manager *manager)
{
    pthread_mutex_lock(&manager->lock);
    cudev_heap_note_collection(&manager->heap);
    pthread_mutex_unlock(&manager->lock);
}

void cudev_manager_trim(cudev_manager *manager)
{
    pthread_mutex_lock(&manager->lock);
    cudev_heap_purge(&manager->heap);
    pthread_mutex_unlock(&manager->lock);
}

void cudev_manager_set_limit(cudev_manager *manager, size_t limit)
{
    pthread_mutex_lock(&manager->lock);
    cudev_heap_set_limit(&manager->heap, limit);
    pthread_mutex_unlock(&manager->lock);
}

cudev_usage cudev_manager_usage(cudev_manager *manager)
{
    const cudev_heap *heap = &manager->heap;
    pthread_mutex_lock(&manager->lock);
    cudev_usage usage = {heap->blocks.live, heap->blocks.cached, heap->peak, heap->limit,
                         heap->driver_allocations};
    pthread_mutex_unlock(&manager->lock);
    return usage;
}

cudev_status cudev_manager_enter(cudev_manager *manager, cudev_error *err)
{
    CUDEV_TRY(manager->ops->enter(manager->context, err));
    cudev_traps_suspend();
    return CUDEV_OK;
}

void cudev_manager_leave(cudev_manager *manager)
{
    cudev_traps_resume();
    manager->ops->leave(manager->context);
}

cudev_status cudev_manager_sync(cudev_manager *manager, cudev_error *err)
{
    CUDEV_TRY(cudev_manager_enter(manager, err));
    cudev_status status = manager->ops->sync(manager->context, err);
    cudev_manager_leave(manager);
    return status;
}

cudev_status cudev_manager_clock(cudev_manager *manager, double *seconds, cudev_error *err)
{
    CUDEV_TRY(cudev_manager_enter(manager, err));
    cudev_status status = manager->ops->clock(manager->context, seconds, err);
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
