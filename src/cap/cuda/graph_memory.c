#include "cap/cuda/graph_memory.h"

#include <stdlib.h>

#include "cap/cuda/pools.h"
#include "cap/support/lock.h"

/* A graph's allocations have their addresses from the start, and share them where one can use another's
 * memory. */
typedef struct range {
    struct range *next; /* by start */
    int device;
    uint64_t start, end;
} range;

static CUresult add_range(CUgraphNode node, range **link)
{
    CUDA_MEM_ALLOC_NODE_PARAMS allocation;
    cap_budget *budget;
    CAP_TRY(CAP_NEED(cuGraphMemAllocNodeGetParams, node, &allocation));
    CUmemLocation place = allocation.poolProps.location;
    if (place.type != CU_MEM_LOCATION_TYPE_DEVICE)
        return CUDA_SUCCESS;
    CAP_TRY(cap_budget_of(place.id, &budget));
    while (*link && (*link)->start < allocation.dptr)
        link = &(*link)->next;
    range *added = malloc(sizeof *added);
    if (!added)
        return CUDA_ERROR_OUT_OF_MEMORY;
    uint64_t end = allocation.dptr + (uint64_t)cap_round_up(allocation.bytesize, 1);
    *added = (range){*link, place.id, allocation.dptr, end};
    *link = added;
    return CUDA_SUCCESS;
}

/* NOLINTBEGIN(misc-no-recursion): graphs nest */
static CUresult search_graph(CUgraph graph, range **ranges);

static CUresult search_node(CUgraphNode node, range **ranges)
{
    unsigned type;
    CUgraph child;
    CAP_TRY(CAP_NEED(cuGraphNodeGetType, node, &type));
    if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC)
        return add_range(node, ranges);
    if (type != CU_GRAPH_NODE_TYPE_GRAPH)
        return CUDA_SUCCESS;
    CAP_TRY(CAP_NEED(cuGraphChildGraphNodeGetGraph, node, &child));
    return search_graph(child, ranges);
}

static CUresult search_graph(CUgraph graph, range **ranges)
{
    size_t count = 0;
    CAP_TRY(CAP_NEED(cuGraphGetNodes, graph, NULL, &count));
    if (count == 0)
        return CUDA_SUCCESS;
    CUgraphNode *nodes = malloc(count * sizeof(CUgraphNode));
    CUresult result = nodes ? CAP_NEED(cuGraphGetNodes, graph, nodes, &count) : CUDA_ERROR_OUT_OF_MEMORY;
    for (size_t i = 0; i < count && result == CUDA_SUCCESS; i++)
        result = search_node(nodes[i], ranges);
    free(nodes);
    return result;
}
/* NOLINTEND(misc-no-recursion) */

/* Adds up the addresses that the ranges cover on each device. */
CUresult cap_find_graph_needs(CUgraph graph, cap_graph_needs *needs)
{
    range *ranges = NULL;
    CUresult result = search_graph(graph, &ranges);
    *needs = (cap_graph_needs){.allocates = ranges != NULL};
    for (uint64_t covered = 0; ranges;) {
        range *first = ranges;
        if (first->start > covered)
            covered = first->start;
        if (first->end > covered) {
            needs->bytes[first->device] += (int64_t)(first->end - covered);
            covered = first->end;
        }
        ranges = first->next;
        free(first);
    }
    return result;
}

/* Those of one call, by device. */
typedef struct {
    cap_pool *pools[CAP_MAX_GPUS]; /* NULL where none was paid */
    int64_t bytes[CAP_MAX_GPUS];
} advances;

static CUresult pay(const cap_graph_needs *needs, advances *paid)
{
    CUresult result = CUDA_SUCCESS;
    if (!cap_lock())
        return CUDA_ERROR_NOT_INITIALIZED;
    for (int device = 0; device < CAP_MAX_GPUS && result == CUDA_SUCCESS; device++) {
        if (needs->bytes[device] == 0)
            continue;
        cap_pool *pool = cap_learn_pool(NULL, device);
        result = CUDA_ERROR_OUT_OF_MEMORY;
        if (pool)
            result = cap_pay_advance(pool, (size_t)needs->bytes[device], &paid->bytes[device]);
        if (result == CUDA_SUCCESS)
            paid->pools[device] = pool;
    }
    cap_unlock();
    return result;
}

/* `verdict` is that on the advances. */
static CUresult settle(const advances *paid, CUresult verdict)
{
    if (!cap_lock())
        return verdict;
    for (int device = 0; device < CAP_MAX_GPUS; device++) {
        if (!paid->pools[device])
            continue;
        CUresult result = cap_settle_pool(paid->pools[device], paid->bytes[device], 0);
        if (verdict == CUDA_SUCCESS)
            verdict = result;
    }
    cap_unlock();
    return verdict;
}

CUresult cap_take_graph_memory(cap_graph_call *call, CUgraphExec graph, CUstream stream,
                               const cap_graph_needs *needs, bool *is_refused)
{
    for (int tries = 1;; tries++) {
        advances paid = {0};
        CUresult verdict = pay(needs, &paid), result = CUDA_SUCCESS;
        bool is_called = verdict == CUDA_SUCCESS;
        if (is_called)
            result = call(graph, stream);
        verdict = settle(&paid, verdict);
        /* A launch cannot be taken back, and must not be made twice. */
        *is_refused = verdict != CUDA_SUCCESS && !(is_called && call == real.cuGraphLaunch);
        if (!*is_refused)
            return result;
        for (int device = 0; device < CAP_MAX_GPUS; device++)
            if (needs->bytes[device] > 0)
                cap_trim_pools_after(stream, device);
        if (tries == CAP_POOL_TRIES)
            return verdict;
    }
}
