/* This process's allocations: what each of the driver's pointers and handles was charged, so that freeing it
 * refunds as much. Each function takes cap_lock. */
#ifndef CUDEV_CAP_TABLE_ALLOCATIONS_H
#define CUDEV_CAP_TABLE_ALLOCATIONS_H

#include "cap/account/budget.h"

typedef enum { CAP_CONTEXT, CAP_LIMIT, CAP_POINTER, CAP_ARRAY, CAP_HANDLE, CAP_MAPPING, CAP_POOL } cap_kind;

typedef struct {
    cap_budget *budget; /* NULL if it is not a GPU's memory */
    int device;
    int64_t bytes;
    bool resident;       /* the GPU is sure to hold all of it, as NVML will show */
    const void *context; /* whose end frees it, if any */
} cap_cost;

typedef struct cap_record cap_record;

/* After the driver was asked for memory that has been charged: records it under `key`, or refunds it. */
void cap_record_allocation(bool is_made, cap_cost cost, cap_kind kind, uint64_t key);

/* Another record of the same memory, which is refunded when its last record goes. */
void cap_add_reference(cap_kind old_kind, uint64_t old_key, cap_kind kind, uint64_t key);

/* Makes a record answer for more bytes, which have been charged and are not resident. */
void cap_add_bytes(cap_kind kind, uint64_t key, int64_t bytes);

/* False if there is no such record. */
bool cap_find_cost(cap_kind kind, uint64_t key, cap_cost *cost);

/* Before the driver frees, since another thread may get the same key at once: takes the record, if there is
 * one, and puts it in front of those in `taken`. */
cap_record *cap_take(cap_kind kind, uint64_t key, cap_record *taken);

/* Gives the costs of up to `most` of the contexts, and returns how many there are. */
int cap_list_contexts(cap_cost *costs, int most);

/* Takes the records of a context and of all that ends with it. */
cap_record *cap_take_context(const void *context);

/* After the driver was asked to free: refunds what was taken, or puts it back. */
void cap_release(bool is_freed, cap_record *taken);

#endif
