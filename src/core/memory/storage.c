#include "core/memory/storage.h"

#include <stdlib.h>

static cudev_status make_record(cudev_manager *manager, int kind, size_t bytes, cudev_storage **out,
                                cudev_error *err)
{
    *out = malloc(sizeof **out);
    if (!*out)
        return cudev_error_no_host_memory(err);
    **out = (cudev_storage){.manager = manager, .kind = kind, .bytes = bytes, .arrays = 1};
    return CUDEV_OK;
}

/* Ends a locked section: enrols the record if it got its memory, and frees it if not. */
static cudev_status enrol_and_unlock(cudev_storage *storage, cudev_status status, cudev_storage **out)
{
    cudev_manager *manager = storage->manager;
    if (status == CUDEV_OK) {
        manager->holders++;
        manager->storages_with_memory++;
        LIST_INSERT_HEAD(&manager->storages, storage, link);
        *out = storage;
    } else {
        free(storage);
    }
    pthread_mutex_unlock(&manager->lock);
    return status;
}

cudev_status cudev_storage_new(cudev_manager *manager, size_t bytes, cudev_lifetime lifetime,
                               cudev_storage **out, cudev_error *err)
{
    cudev_storage *storage;
    CUDEV_TRY(make_record(manager, CUDEV_POOLED, bytes, &storage, err));
    pthread_mutex_lock(&manager->lock);
    cudev_status status = cudev_heap_take(&manager->heap, bytes, lifetime, &storage->block, err);
    if (status == CUDEV_OK)
        storage->memory = storage->block->start;
    return enrol_and_unlock(storage, status, out);
}

cudev_status cudev_storage_pin(cudev_manager *manager, size_t bytes, cudev_storage **out, cudev_error *err)
{
    cudev_storage *storage;
    CUDEV_TRY(make_record(manager, CUDEV_PINNED, bytes, &storage, err));
    cudev_status status = cudev_manager_enter(manager, err);
    if (status == CUDEV_OK) {
        status = manager->ops->alloc(manager->context, bytes, true, &storage->memory, err);
        cudev_manager_leave(manager);
    }
    pthread_mutex_lock(&manager->lock);
    return enrol_and_unlock(storage, status, out);
}

cudev_status cudev_storage_borrow(cudev_manager *manager, void *memory, size_t bytes, cudev_loan loan,
                                  cudev_storage **out, cudev_error *err)
{
    cudev_storage *storage;
    CUDEV_TRY(make_record(manager, CUDEV_BORROWED, bytes, &storage, err));
    storage->memory = memory;
    storage->loan = loan;
    cudev_status status = cudev_manager_enter(manager, err);
    if (status == CUDEV_OK) {
        if (bytes > 0)
            status = manager->ops->check_pointer(manager->context, memory, bytes, err);
        cudev_manager_leave(manager);
    }
    pthread_mutex_lock(&manager->lock);
    return enrol_and_unlock(storage, status, out);
}

void cudev_storage_hold(cudev_storage *storage, cudev_holder holder)
{
    pthread_mutex_lock(&storage->manager->lock);
    ++*(holder == CUDEV_BY_ARRAY ? &storage->arrays : &storage->exports);
    pthread_mutex_unlock(&storage->manager->lock);
}

static void release_memory(cudev_storage *storage)
{
    cudev_manager *manager = storage->manager;
    storage->released = true;
    manager->storages_with_memory--;
    if (storage->kind == CUDEV_POOLED) {
        cudev_heap_put_back(&manager->heap, storage->block);
        return;
    }
    cudev_error ignored;
    bool entered = cudev_manager_enter(manager, &ignored) == CUDEV_OK;
    if (storage->kind == CUDEV_PINNED)
        manager->ops->free(manager->context, storage->memory, true);
    else if (storage->loan.give_back) /* the lender may then reuse it on any stream */
        manager->ops->sync(manager->context, &ignored);
    if (entered)
        cudev_manager_leave(manager);
}

/* The importer's kernels may still be running on streams that we do not know. */
static void wait_for_importer(cudev_manager *manager)
{
    cudev_error ignored;
    if (cudev_manager_enter(manager, &ignored) == CUDEV_OK) {
        manager->ops->drain(manager->context);
        cudev_manager_leave(manager);
    }
}

void cudev_storage_drop(cudev_storage *storage, cudev_holder holder, bool revoke)
{
    cudev_manager *manager = storage->manager;
    if (cudev_manager_is_inherited(manager))
        return;
    if (holder == CUDEV_BY_EXPORT)
        wait_for_importer(manager);

    pthread_mutex_lock(&manager->lock);
    --*(holder == CUDEV_BY_ARRAY ? &storage->arrays : &storage->exports);
    if (!storage->revoked && (revoke || storage->arrays == 0)) {
        storage->revoked = true;
        LIST_REMOVE(storage, link);
    }
    cudev_loan ended = {0};
    if (storage->revoked && storage->exports == 0 && !storage->released) {
        /* An export may end on another thread, and a loan may have other borrowers. */
        if (holder == CUDEV_BY_ARRAY && storage->kind != CUDEV_BORROWED)
            cudev_writes_forget(&manager->writes, storage->memory, storage->bytes);
        release_memory(storage);
        ended = storage->loan;
    }
    if (storage->arrays == 0 && storage->exports == 0) {
        free(storage);
        manager->holders--;
    }
    cudev_manager_settle_and_unlock(manager);

    /* Not under the lock: the lender may be this very manager, or take locks of its own. */
    if (ended.give_back)
        ended.give_back(ended.lender);
}

void cudev_storage_close_manager(cudev_manager *manager)
{
    if (cudev_manager_is_inherited(manager))
        return;
    pthread_mutex_lock(&manager->lock);
    manager->closed = true;
    cudev_writes_clear(&manager->writes);
    for (cudev_storage *storage; (storage = LIST_FIRST(&manager->storages));) {
        storage->arrays++;
        pthread_mutex_unlock(&manager->lock);
        cudev_storage_drop(storage, CUDEV_BY_ARRAY, true);
        pthread_mutex_lock(&manager->lock);
    }
    manager->holders--;
    cudev_manager_settle_and_unlock(manager);
}
