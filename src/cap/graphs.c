/* Graphs that allocate. They take their memory when they are uploaded or launched. A launch cannot be undone,
 * so such a graph is uploaded first, which can. Other graphs pass through. */
#include <stdlib.h>

#include "cap/cap.h"

typedef struct allocating_graph {
    struct allocating_graph *next;
    CUgraphExec handle;
    int64_t largest[CAP_MAX_GPUS]; /* not the sum: a graph uses again what it has freed */
} allocating_graph;

static allocating_graph *graphs;

/* Returns whether the graph allocates on a GPU with a cap. */
static bool find_allocations(CUgraph graph, int64_t *largest) /* NOLINT(misc-no-recursion): graphs nest */
{
    size_t count = 0;
    real.cuGraphGetNodes(graph, NULL, &count);
    CUgraphNode *nodes = count > 0 ? calloc(count, sizeof(CUgraphNode)) : NULL;
    if (!nodes || real.cuGraphGetNodes(graph, nodes, &count) != CUDA_SUCCESS)
        count = 0;
    bool found = false;
    for (size_t i = 0; i < count; i++) {
        unsigned type = 0;
        CUgraph child;
        CUDA_MEM_ALLOC_NODE_PARAMS node;
        real.cuGraphNodeGetType(nodes[i], &type);
        if (type == CU_GRAPH_NODE_TYPE_GRAPH) {
            if (real.cuGraphChildGraphNodeGetGraph(nodes[i], &child) == CUDA_SUCCESS)
                found |= find_allocations(child, largest);
        } else if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC &&
                   real.cuGraphMemAllocNodeGetParams(nodes[i], &node) == CUDA_SUCCESS &&
                   cap_gpu_at(node.poolProps.location)) {
            int64_t bytes = cap_round_up(node.bytesize, 1), *most = &largest[node.poolProps.location.id];
            if (bytes > *most)
                *most = bytes;
            found = true;
        }
    }
    free(nodes);
    return found;
}

static CUresult record_graph(CUresult result, const CUgraphExec *handle, CUgraph graph)
{
    if (result != CUDA_SUCCESS || !cap_lock())
        return result;
    allocating_graph *added = calloc(1, sizeof *added);
    if (added && find_allocations(graph, added->largest)) {
        added->handle = *handle;
        added->next = graphs;
        graphs = added;
    } else {
        free(added);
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
static const int64_t *largest_of(CUgraphExec handle)
{
    if (!cap_lock())
        return NULL;
    const allocating_graph *found = *find(handle);
    cap_unlock();
    return found ? found->largest : NULL;
}

CUresult hook_cuGraphUpload(CUgraphExec handle, CUstream stream)
{
    const int64_t *largest = largest_of(handle);
    return largest ? cap_upload_graph(handle, stream, largest) : real.cuGraphUpload(handle, stream);
}

/* Any other failure of the upload is for the launch to report, in its own words. */
CUresult hook_cuGraphLaunch(CUgraphExec handle, CUstream stream)
{
    const int64_t *largest = largest_of(handle);
    if (largest && cap_allocates_now(stream) &&
        cap_upload_graph(handle, stream, largest) == CUDA_ERROR_OUT_OF_MEMORY)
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
