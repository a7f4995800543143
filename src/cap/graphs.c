/* Graphs that allocate. They take their memory when they are uploaded or launched. A launch cannot be undone,
 * so such a graph is uploaded first, which can. Other graphs pass through. */
#include <stdlib.h>

#include "cap/cap.h"

typedef struct allocating_graph {
    struct allocating_graph *next;
    CUgraphExec handle;
    int64_t needed[CAP_MAX_GPUS];
} allocating_graph;

static allocating_graph *graphs;

/* A graph's allocations have their addresses from the start, and share them where one can use another's
 * memory. */
typedef struct range {
    struct range *next; /* by start */
    int device;
    uint64_t start, end;
} range;

static void add_range(range **link, const CUDA_MEM_ALLOC_NODE_PARAMS *node)
{
    while (*link && (*link)->start < node->dptr)
        link = &(*link)->next;
    range *added = malloc(sizeof *added);
    if (added) {
        uint64_t end = node->dptr + (uint64_t)cap_round_up(node->bytesize, 1);
        *added = (range){*link, node->poolProps.location.id, node->dptr, end};
        *link = added;
    }
}

/* Those on GPUs with a cap. */
static void find_allocations(CUgraph graph, range **ranges) /* NOLINT(misc-no-recursion): graphs nest */
{
    size_t count = 0;
    real.cuGraphGetNodes(graph, NULL, &count);
    CUgraphNode *nodes = count > 0 ? calloc(count, sizeof(CUgraphNode)) : NULL;
    if (!nodes || real.cuGraphGetNodes(graph, nodes, &count) != CUDA_SUCCESS)
        count = 0;
    for (size_t i = 0; i < count; i++) {
        unsigned type = 0;
        CUgraph child;
        CUDA_MEM_ALLOC_NODE_PARAMS node;
        real.cuGraphNodeGetType(nodes[i], &type);
        if (type == CU_GRAPH_NODE_TYPE_GRAPH) {
            if (real.cuGraphChildGraphNodeGetGraph(nodes[i], &child) == CUDA_SUCCESS)
                find_allocations(child, ranges);
        } else if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC &&
                   real.cuGraphMemAllocNodeGetParams(nodes[i], &node) == CUDA_SUCCESS &&
                   cap_gpu_at(node.poolProps.location)) {
            add_range(ranges, &node);
        }
    }
    free(nodes);
}

/* Adds up the addresses that the ranges cover on each device, and frees them. */
static void measure_ranges(range *ranges, int64_t *bytes)
{
    for (uint64_t covered = 0; ranges;) {
        range *first = ranges;
        if (first->start > covered)
            covered = first->start;
        if (first->end > covered) {
            bytes[first->device] += (int64_t)(first->end - covered);
            covered = first->end;
        }
        ranges = first->next;
        free(first);
    }
}

static CUresult record_graph(CUresult result, const CUgraphExec *handle, CUgraph graph)
{
    if (result != CUDA_SUCCESS || !cap_lock())
        return result;
    range *ranges = NULL;
    find_allocations(graph, &ranges);
    allocating_graph found = {.next = graphs, .handle = *handle};
    allocating_graph *added = ranges ? malloc(sizeof *added) : NULL;
    measure_ranges(ranges, found.needed);
    if (added) {
        *added = found;
        graphs = added;
    }
    cap_unlock();
    return result;
}

CUresult hook_cuGraphInstantiate(CUgraphExec *handle, CUgraph graph, CUgraphNode *culprit, char *log,
                                 size_t size)
{
    return record_graph(real.cuGraphInstantiate(handle, graph, culprit, log, size), handle, graph);
}

CUresult hook_cuGraphInstantiate_v2(CUgraphExec *handle, CUgraph graph, CUgraphNode *culprit, char *log,
                                    size_t size)
{
    return record_graph(real.cuGraphInstantiate_v2(handle, graph, culprit, log, size), handle, graph);
}

CUresult hook_cuGraphInstantiateWithFlags(CUgraphExec *handle, CUgraph graph, unsigned long long flags)
{
    return record_graph(real.cuGraphInstantiateWithFlags(handle, graph, flags), handle, graph);
}

CUresult hook_cuGraphInstantiateWithParams(CUgraphExec *handle, CUgraph graph,
                                           CUDA_GRAPH_INSTANTIATE_PARAMS *how)
{
    return record_graph(real.cuGraphInstantiateWithParams(handle, graph, how), handle, graph);
}

CUresult hook_cuGraphInstantiateWithParams_ptsz(CUgraphExec *handle, CUgraph graph,
                                                CUDA_GRAPH_INSTANTIATE_PARAMS *how)
{
    return record_graph(real.cuGraphInstantiateWithParams_ptsz(handle, graph, how), handle, graph);
}

static allocating_graph **find(CUgraphExec handle)
{
    allocating_graph **link = &graphs;
    while (*link && (*link)->handle != handle)
        link = &(*link)->next;
    return link;
}

CUresult hook_cuGraphExecDestroy(CUgraphExec handle)
{
    if (cap_lock()) {
        allocating_graph **link = find(handle), *gone = *link;
        if (gone)
            *link = gone->next;
        free(gone);
        cap_unlock();
    }
    return real.cuGraphExecDestroy(handle);
}

/* NULL for a graph that does not allocate. */
static const int64_t *needs_of(CUgraphExec handle)
{
    if (!cap_lock())
        return NULL;
    const allocating_graph *found = *find(handle);
    cap_unlock();
    return found ? found->needed : NULL;
}

CUresult hook_cuGraphUpload(CUgraphExec handle, CUstream stream)
{
    const int64_t *needed = needs_of(handle);
    return needed ? cap_upload_graph(handle, stream, needed) : real.cuGraphUpload(handle, stream);
}

/* Any other failure of the upload is for the launch to report, in its own words. */
CUresult hook_cuGraphLaunch(CUgraphExec handle, CUstream stream)
{
    const int64_t *needed = needs_of(handle);
    if (needed && cap_allocates_now(stream) &&
        cap_upload_graph(handle, stream, needed) == CUDA_ERROR_OUT_OF_MEMORY)
        return CUDA_ERROR_OUT_OF_MEMORY;
    return real.cuGraphLaunch(handle, stream);
}

CUresult hook_cuGraphUpload_ptsz(CUgraphExec handle, CUstream stream)
{
    return hook_cuGraphUpload(handle, cap_per_thread(stream));
}

CUresult hook_cuGraphLaunch_ptsz(CUgraphExec handle, CUstream stream)
{
    return hook_cuGraphLaunch(handle, cap_per_thread(stream));
}
