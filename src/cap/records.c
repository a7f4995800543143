/* What each of the driver's pointers and handles was charged, so that freeing it refunds as much. */
#include <stdlib.h>

#include "cap/cap.h"

/* Only the memory of cuMemCreate has several records: its handle, each retaining of it, and each mapping. */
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
        cap_confirm(cost.gpu, cost.bytes);
}

static cap_record *unlist(cap_record **link, cap_record *taken)
{
    cap_record *record = *link;
    *link = record->next;
    record->next = taken;
    cap_cost cost = record->block->cost;
    if (--record->block->listed == 0 && cost.resident)
        cap_withdraw(cost.gpu, cost.bytes);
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

cap_cost cap_cost_here(int64_t bytes, bool resident)
{
    cap_cost cost = {.gpu = cap_current_gpu(), .bytes = bytes, .resident = resident};
    if (cost.gpu)
        real.cuCtxGetCurrent(&cost.context);
    return cost;
}

bool cap_admit(cap_cost cost)
{
    if (!cost.gpu || cap_charge(cost.gpu, cost.bytes))
        return true;
    cap_trim_pools(cost.gpu);
    return cap_charge(cost.gpu, cost.bytes);
}

/* With no host memory for a record, the charge stays until the process ends. */
CUresult cap_record_result(CUresult result, cap_cost cost, cap_kind kind, uint64_t key)
{
    if (!cost.gpu || !cap_lock())
        return result;
    block *memory = NULL;
    if (result == CUDA_SUCCESS)
        memory = calloc(1, sizeof *memory);
    else
        cap_refund(cost.gpu, cost.bytes);
    if (memory) {
        memory->cost = cost;
        if (!add_record(memory, kind, key))
            free(memory);
    }
    cap_unlock();
    return result;
}

void cap_add_reference(cap_kind old_kind, uint64_t old_key, cap_kind kind, uint64_t key)
{
    if (!cap_lock())
        return;
    cap_record *record = *find(old_kind, old_key);
    if (record)
        add_record(record->block, kind, key);
    cap_unlock();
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

cap_record *cap_take_context(CUcontext context)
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
        cap_clear_correction(memory->cost.gpu); /* it was mostly for the context's kernels */
    if (--memory->records == 0) {
        cap_refund(memory->cost.gpu, memory->cost.bytes);
        free(memory);
    }
    free(record);
}

CUresult cap_release_result(CUresult result, cap_record *taken)
{
    if (!taken || !cap_lock())
        return result;
    while (taken) {
        cap_record *record = taken;
        taken = record->next;
        if (result == CUDA_SUCCESS)
            discard(record);
        else
            list(record);
    }
    cap_unlock();
    return result;
}
