#include "cap/table/allocations.h"

#include <stdlib.h>

#include "cap/support/lock.h"

/* The memory of cuMemCreate has several records: its handle, each retaining of it, and each mapping. So has a
 * pool that can be destroyed: its handle, and each pointer from it. */
typedef struct {
    cap_cost cost;
    int records, listed; /* a record that is taken is not listed */
} block;

struct cap_record {
    cap_record *next;
    cap_kind kind;
    uint64_t key;
    block *block;
};

enum { BUCKET_BITS = 14, BUCKETS = 1 << BUCKET_BITS };
static cap_record *buckets[BUCKETS];

static cap_record **bucket_of(uint64_t key)
{
    return &buckets[key * 0x9e3779b97f4a7c15 >> (64 - BUCKET_BITS)];
}

/* The link that leads to the record, which holds NULL if there is none. */
static cap_record **find(cap_kind kind, uint64_t key)
{
    cap_record **link = bucket_of(key);
    while (*link && ((*link)->key != key || (*link)->kind != kind))
        link = &(*link)->next;
    return link;
}

static void list(cap_record *record)
{
    cap_record **bucket = bucket_of(record->key);
    record->next = *bucket;
    *bucket = record;
    cap_cost cost = record->block->cost;
    if (record->block->listed++ == 0 && cost.resident)
        cudev_budget_add(cost.budget, CAP_CONFIRMED, cost.bytes);
}

static cap_record *unlist(cap_record **link, cap_record *taken)
{
    cap_record *record = *link;
    *link = record->next;
    record->next = taken;
    cap_cost cost = record->block->cost;
    if (--record->block->listed == 0 && cost.resident)
        cudev_budget_add(cost.budget, CAP_WITHDRAWN, cost.bytes);
    return record;
}

static bool add_record(block *memory, cap_kind kind, uint64_t key)
{
    cap_record *record = malloc(sizeof *record);
    if (!record)
        return false;
    *record = (cap_record){.kind = kind, .key = key, .block = memory};
    memory->records++;
    list(record);
    return true;
}

/* With no host memory for a record, here or in the next, the charge stays until the process ends. */
void cap_record_allocation(bool is_made, cap_cost cost, cap_kind kind, uint64_t key)
{
    if (!cost.budget || !cap_lock())
        return;
    block *memory = NULL;
    if (is_made)
        memory = malloc(sizeof *memory);
    else
        cudev_budget_add(cost.budget, CAP_REFUNDED, cost.bytes);
    if (memory) {
        *memory = (block){.cost = cost};
        if (!add_record(memory, kind, key))
            free(memory);
    }
    cap_unlock();
}

void cap_add_reference(cap_kind old_kind, uint64_t old_key, cap_kind kind, uint64_t key)
{
    if (!cap_lock())
        return;
    cap_record *record = *find(old_kind, old_key);
    if (record && !add_record(record->block, kind, key))
        record->block->records++;
    cap_unlock();
}

void cap_add_bytes(cap_kind kind, uint64_t key, int64_t bytes)
{
    if (!cap_lock())
        return;
    cap_record *record = *find(kind, key);
    if (record)
        record->block->cost.bytes += bytes;
    cap_unlock();
}

bool cap_find_cost(cap_kind kind, uint64_t key, cap_cost *cost)
{
    if (!cap_lock())
        return false;
    const cap_record *record = *find(kind, key);
    if (record)
        *cost = record->block->cost;
    cap_unlock();
    return record != NULL;
}

cap_record *cap_take(cap_kind kind, uint64_t key, cap_record *taken)
{
    if (!cap_lock())
        return taken;
    cap_record **link = find(kind, key);
    if (*link)
        taken = unlist(link, taken);
    cap_unlock();
    return taken;
}

int cap_list_contexts(cap_cost *costs, int most)
{
    int count = 0;
    if (!cap_lock())
        return 0;
    for (int i = 0; i < BUCKETS; i++)
        for (const cap_record *record = buckets[i]; record; record = record->next)
            if (record->kind == CAP_CONTEXT && count++ < most)
                costs[count - 1] = record->block->cost;
    cap_unlock();
    return count;
}

cap_record *cap_take_context(const void *context)
{
    cap_record *taken = NULL;
    if (!context || !cap_lock())
        return NULL;
    for (int i = 0; i < BUCKETS; i++) {
        for (cap_record **link = &buckets[i]; *link;) {
            if ((*link)->block->cost.context == context)
                taken = unlist(link, taken);
            else
                link = &(*link)->next;
        }
    }
    cap_unlock();
    return taken;
}

static void discard(cap_record *record)
{
    block *memory = record->block;
    if (record->kind == CAP_CONTEXT)
        cudev_budget_clear_correction(memory->cost.budget); /* it was mostly for the context's kernels */
    if (--memory->records == 0) {
        cudev_budget_add(memory->cost.budget, CAP_REFUNDED, memory->cost.bytes);
        free(memory);
    }
    free(record);
}

void cap_release(bool is_freed, cap_record *taken)
{
    if (!taken || !cap_lock())
        return;
    while (taken) {
        cap_record *record = taken;
        taken = record->next;
        if (is_freed)
            discard(record);
        else
            list(record);
    }
    cap_unlock();
}
