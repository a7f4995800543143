/* A manager: one device's context and memory, for one Lua state.
 *
 * Its owner's thread makes every call but one: a DLPack export may be given back from any thread, even after
 * the Lua state is gone. So the manager is counted, and `lock` guards what that call touches. */
#ifndef CUDEV_CORE_MEMORY_MANAGER_H
#define CUDEV_CORE_MEMORY_MANAGER_H

#include <pthread.h>

#include "backend/backend.h"
#include "base/forks.h"
#include "core/memory/blocks.h"

typedef struct cudev_manager cudev_manager;

struct cudev_manager {
    const cudev_backend_ops *ops;
    cudev_backend *backend;
    cudev_context *context; /* lasts until it is closed and no storage has memory */
    int ordinal;
    unsigned fork_generation;
    bool closed, has_exported;
    struct cudev_storage *spare; /* a record for the next storage, which saves scratch a malloc */

    pthread_mutex_t lock;
    int holders;                         /* its owner, and every storage */
    int lodgers;                         /* storages that still have memory */
    LIST_HEAD(, cudev_storage) storages; /* those that closing must revoke */
    cudev_blocks blocks;
    size_t limit, peak, live_after_collection;
    int64_t driver_allocations;
};

#define CUDEV_NO_LIMIT SIZE_MAX

cudev_status cudev_manager_open(cudev_backend *backend, int ordinal, cudev_manager **out, cudev_error *err);

/* Closes its arrays and drops the owner's hold. */
void cudev_manager_close(cudev_manager *manager);

/* In a forked child nothing of it may be touched, not even to free it. */
static inline bool cudev_manager_is_inherited(const cudev_manager *manager)
{
    return manager->fork_generation != cudev_fork_generation();
}

/* These do nothing until its first export, since no other thread knows of it; that makes scratch quicker. */
void cudev_manager_lock(cudev_manager *manager);
void cudev_manager_unlock(cudev_manager *manager);

/* Brackets backend calls. */
cudev_status cudev_manager_enter(cudev_manager *manager, cudev_error *err);
static inline void cudev_manager_leave(cudev_manager *manager)
{
    manager->ops->leave(manager->context);
}

cudev_status cudev_manager_sync(cudev_manager *manager, cudev_error *err);
cudev_status cudev_manager_handle(cudev_manager *manager, cudev_handle which, void **out, cudev_error *err);
cudev_status cudev_manager_allow_peer(cudev_manager *manager, int peer, cudev_error *err);

#endif
