/* Storage: the memory behind an array and its views, and the rules for how long it lasts.
 *
 * It is held by arrays and by DLPack exports. Closing the array that made it, or its manager, revokes it for
 * all arrays. The memory goes when no export holds it and no array can use it; the record goes with the last
 * holder. None of this depends on the order in which Lua runs finalisers. */
#ifndef CUDEV_CORE_MEMORY_STORAGE_H
#define CUDEV_CORE_MEMORY_STORAGE_H

#include "core/memory/manager.h"

/* Memory that belongs to someone else. */
typedef struct {
    void *stream;                    /* the lender's; NULL is CUDA's legacy stream */
    void (*give_back)(void *lender); /* may be NULL */
    void *lender;
    bool read_only;
} cudev_loan;

typedef struct cudev_storage {
    cudev_manager *manager;
    enum { CUDEV_POOLED, CUDEV_PINNED, CUDEV_BORROWED } kind;
    void *memory;
    size_t bytes;
    cudev_block *block;
    cudev_loan loan;
    int arrays, exports;
    bool revoked, released;
    LIST_ENTRY(cudev_storage) link;
} cudev_storage;

/* Each gives a storage held by one array. */
cudev_status cudev_storage_new(cudev_manager *manager, size_t bytes, cudev_lifetime lifetime,
                               cudev_storage **out, cudev_error *err);
cudev_status cudev_storage_pin(cudev_manager *manager, size_t bytes, cudev_storage **out, cudev_error *err);
cudev_status cudev_storage_borrow(cudev_manager *manager, void *memory, size_t bytes, cudev_loan loan,
                                  cudev_storage **out, cudev_error *err);

typedef enum { CUDEV_BY_ARRAY, CUDEV_BY_EXPORT } cudev_holder;

void cudev_storage_hold(cudev_storage *storage, cudev_holder holder);
void cudev_storage_drop(cudev_storage *storage, cudev_holder holder, bool revoke);

/* Revokes all of a manager's storages, and drops its owner's hold. */
void cudev_storage_close_manager(cudev_manager *manager);

#endif
