/* A manager: one device's context and memory, for one Lua state.
 *
 * Its owner's thread makes every call but one: a DLPack export may be given back from any thread, even after
 * the Lua state is gone. So the manager is counted, and `lock` guards what that call touches. */
#ifndef CUDEV_CORE_MEMORY_MANAGER_H
#define CUDEV_CORE_MEMORY_MANAGER_H

#include <pthread.h>

#include "backend/backend.h"
#include "base/forks.h"
#include "core/memory/heap.h"
#include "core/memory/mailboxes.h"
#include "core/memory/writes.h"

typedef struct cudev_manager cudev_manager;

struct cudev_manager {
    const cudev_backend_ops *ops;
    cudev_backend *backend;
    cudev_context *context; /* lasts until it is closed and no storage has memory */
    int ordinal;
    unsigned fork_generation;
    bool closed;
    cudev_mailboxes mailboxes;
    cudev_writes writes;

    pthread_mutex_t lock;
    int holders; /* its owner, and every storage */
    int storages_with_memory;
    LIST_HEAD(, cudev_storage) storages; /* those that closing must revoke; storage.c keeps the list */
    cudev_heap heap;
};

typedef struct {
    size_t live, cached, peak, limit;
    int64_t driver_allocations;
} cudev_usage;

/* cudev_storage_close_manager closes it. */
cudev_status cudev_manager_open(cudev_backend *backend, int ordinal, cudev_manager **out, cudev_error *err);

/* In a forked child nothing of it may be touched, not even to free it. */
static inline bool cudev_manager_is_inherited(const cudev_manager *manager)
{
    return manager->fork_generation != cudev_fork_generation();
}

/* Unlocks it, after giving up whatever a closed manager no longer needs, itself included. */
void cudev_manager_settle_and_unlock(cudev_manager *manager);

/* As the heap's own functions, under the lock. */
void cudev_manager_note_collection(cudev_manager *manager);
void cudev_manager_trim(cudev_manager *manager);
void cudev_manager_set_limit(cudev_manager *manager, size_t limit);
cudev_usage cudev_manager_usage(cudev_manager *manager);

/* Brackets backend calls, with no floating-point trap on. */
cudev_status cudev_manager_enter(cudev_manager *manager, cudev_error *err);
void cudev_manager_leave(cudev_manager *manager);

cudev_status cudev_manager_sync(cudev_manager *manager, cudev_error *err);
cudev_status cudev_manager_clock(cudev_manager *manager, double *seconds, cudev_error *err);
cudev_status cudev_manager_handle(cudev_manager *manager, cudev_handle which, void **out, cudev_error *err);
cudev_status cudev_manager_allow_peer(cudev_manager *manager, int peer, cudev_error *err);

#endif
