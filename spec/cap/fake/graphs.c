/* Graphs. Every node is an allocation, and all are alive at once. An executable graph is the graph itself. */
#include "spec/cap/fake/fake.h"

/* NOLINTBEGIN(misc-unused-parameters) */

static CUresult take_memory(const thing *graph)
{
    size_t bytes = 0;
    for (const thing *node = graph->next; node; node = node->next)
        bytes += node->size;
    return grow(&graph_pools[graph->device], bytes) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count)
{
    ENTER;
    *count = 0;
    for (thing *node = ((thing *)graph)->next; node; node = node->next, ++*count)
        if (nodes)
            nodes[*count] = (CUgraphNode)node;
    return CUDA_SUCCESS;
}

/* With FAKE_ONE_ADDRESS a graph takes more than its addresses show. */
CUresult cuGraphMemAllocNodeGetParams(CUgraphNode handle, CUDA_MEM_ALLOC_NODE_PARAMS *out)
{
    ENTER;
    const thing *node = (thing *)handle;
    out->poolProps.location = (CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE, node->device};
    out->bytesize = node->size;
    out->dptr = 0;
    for (thing *earlier = node->next; earlier && !getenv("FAKE_ONE_ADDRESS"); earlier = earlier->next)
        out->dptr += earlier->size;
    return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetType(CUgraphNode node, unsigned *type)
{
    ENTER;
    *type = CU_GRAPH_NODE_TYPE_MEM_ALLOC;
    return CUDA_SUCCESS;
}

CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph *graph)
{
    ENTER;
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *out, CUgraph graph, unsigned long long flags)
{
    ENTER;
    *out = (CUgraphExec)graph;
    return flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD ? take_memory((thing *)graph) : CUDA_SUCCESS;
}

CUresult cuGraphInstantiate(CUgraphExec *out, CUgraph graph, CUgraphNode *node, char *log, size_t size)
{
    ENTER;
    return cuGraphInstantiateWithFlags(out, graph, 0);
}

CUresult cuGraphInstantiate_v2(CUgraphExec *out, CUgraph graph, CUgraphNode *node, char *log, size_t size)
{
    ENTER;
    return cuGraphInstantiateWithFlags(out, graph, 0);
}

CUresult cuGraphInstantiateWithParams(CUgraphExec *out, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS *how)
{
    ENTER;
    return cuGraphInstantiateWithFlags(out, graph, how->flags);
}

CUresult cuGraphInstantiateWithParams_ptsz(CUgraphExec *out, CUgraph graph,
                                           CUDA_GRAPH_INSTANTIATE_PARAMS *how)
{
    ENTER;
    return cuGraphInstantiateWithParams(out, graph, how);
}

CUresult cuGraphExecDestroy(CUgraphExec graph)
{
    ENTER;
    return drop((uintptr_t)graph);
}

CUresult cuDeviceGetGraphMemAttribute(int device, unsigned which, void *value)
{
    ENTER;
    TRY(unsafe_call());
    *(size_t *)value = graph_pools[device].bytes;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGraphMemTrim(int device)
{
    ENTER;
    return cuMemPoolTrimTo((CUmemoryPool)&graph_pools[device], 0);
}

CUresult cuGraphUpload(CUgraphExec graph, CUstream stream)
{
    ENTER_CONTEXT;
    TRY(unsafe_call());
    return take_memory((thing *)graph);
}

CUresult cuGraphUpload_ptsz(CUgraphExec graph, CUstream stream)
{
    ENTER;
    return cuGraphUpload(graph, stream);
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream)
{
    ENTER_CONTEXT;
    return take_memory((thing *)graph);
}

CUresult cuGraphLaunch_ptsz(CUgraphExec graph, CUstream stream)
{
    ENTER;
    return cuGraphLaunch(graph, stream);
}

/* NOLINTEND(misc-unused-parameters) */
