/* Executable graphs. A launch cannot be undone, so one that allocates is uploaded first, which can. Other
 * graphs pass through. */
#include <stdlib.h>

#include "cap/cuda/graph_memory.h"
#include "cap/support/lock.h"

typedef struct allocating_graph {
    struct allocating_graph *next;
    CUgraphExec handle;
    cap_graph_needs needs;
} allocating_graph;

/* Guarded by cap_lock. */
static allocating_graph *graphs;

/* Before it is instantiated. `out` gets NULL for a graph that does not allocate. */
static CUresult inspect(CUgraph graph, allocating_graph **out)
{
    cap_graph_needs needs;
    size_t count;
    *out = NULL;
    CAP_TRY(CAP_NEED(cuGraphGetNodes, graph, NULL, &count)); /* so CUDA has started */
    if (!cap_claim_process() || !cap_lock())
        return CUDA_ERROR_NOT_INITIALIZED;
    CUresult result = cap_find_graph_needs(graph, &needs);
    if (result == CUDA_SUCCESS && needs.allocates) {
        *out = malloc(sizeof **out);
        if (*out)
            (*out)->needs = needs;
        else
            result = CUDA_ERROR_OUT_OF_MEMORY;
    }
    cap_unlock();
    return result;
}

static CUresult record_graph(CUresult result, const CUgraphExec *handle, allocating_graph *inspected)
{
    if (!inspected)
        return result;
    (void)cap_lock(); /* as in inspect, so it cannot fail */
    if (result == CUDA_SUCCESS) {
        inspected->handle = *handle;
        inspected->next = graphs;
        graphs = inspected;
    } else {
        free(inspected);
    }
    cap_unlock();
    return result;
}

CUresult hook_cuGraphInstantiate(CUgraphExec *handle, CUgraph graph, CUgraphNode *culprit, char *log,
                                 size_t size)
{
    allocating_graph *inspected;
    CAP_TRY(inspect(graph, &inspected));
    return record_graph(real.cuGraphInstantiate(handle, graph, culprit, log, size), handle, inspected);
}

CUresult hook_cuGraphInstantiate_v2(CUgraphExec *handle, CUgraph graph, CUgraphNode *culprit, char *log,
                                    size_t size)
{
    allocating_graph *inspected;
    CAP_TRY(inspect(graph, &inspected));
    return record_graph(real.cuGraphInstantiate_v2(handle, graph, culprit, log, size), handle, inspected);
}

CUresult hook_cuGraphInstantiateWithFlags(CUgraphExec *handle, CUgraph graph, unsigned long long flags)
{
    allocating_graph *inspected;
    CAP_TRY(inspect(graph, &inspected));
    return record_graph(real.cuGraphInstantiateWithFlags(handle, graph, flags), handle, inspected);
}

/* It can ask for an upload too, which is then made apart. */
static CUresult instantiate(CUgraphExec *handle, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS *how,
                            bool is_per_thread)
{
    __typeof__(real.cuGraphInstantiateWithParams) call =
        is_per_thread ? real.cuGraphInstantiateWithParams_ptsz : real.cuGraphInstantiateWithParams;
    allocating_graph *inspected;
    CAP_TRY(inspect(graph, &inspected));
    if (!inspected || !how || !(how->flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD))
        return record_graph(call(handle, graph, how), handle, inspected);
    how->flags ^= CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD;
    CUresult result = record_graph(call(handle, graph, how), handle, inspected);
    how->flags ^= CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD;
    CAP_TRY(result);
    result =
        hook_cuGraphUpload(*handle, is_per_thread ? cap_per_thread(how->hUploadStream) : how->hUploadStream);
    if (result != CUDA_SUCCESS) {
        hook_cuGraphExecDestroy(*handle);
        *handle = NULL;
        how->result_out = CUDA_GRAPH_INSTANTIATE_ERROR;
    }
    return result;
}

CUresult hook_cuGraphInstantiateWithParams(CUgraphExec *handle, CUgraph graph,
                                           CUDA_GRAPH_INSTANTIATE_PARAMS *how)
{
    return instantiate(handle, graph, how, false);
}

CUresult hook_cuGraphInstantiateWithParams_ptsz(CUgraphExec *handle, CUgraph graph,
                                                CUDA_GRAPH_INSTANTIATE_PARAMS *how)
{
    return instantiate(handle, graph, how, true);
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
static const cap_graph_needs *needs_of(CUgraphExec handle)
{
    if (!cap_lock())
        return NULL;
    const allocating_graph *found = *find(handle);
    cap_unlock();
    return found ? &found->needs : NULL;
}

CUresult hook_cuGraphUpload(CUgraphExec handle, CUstream stream)
{
    bool is_refused;
    const cap_graph_needs *needs = needs_of(handle);
    if (!needs)
        return real.cuGraphUpload(handle, stream);
    return cap_take_graph_memory(real.cuGraphUpload, handle, stream, needs, &is_refused);
}

static CUresult upload_unasked(CUgraphExec handle, CUstream stream)
{
    unsigned mode;
    CAP_TRY(cap_begin_unsafe_calls(&mode));
    CUresult result = CAP_ASK(cuGraphUpload, handle, stream);
    cap_end_unsafe_calls(mode);
    return result;
}

/* If the driver fails the upload, the launch is to say why in its own words, or else to pay for itself. */
CUresult hook_cuGraphLaunch(CUgraphExec handle, CUstream stream)
{
    bool is_capturing = false, is_refused;
    const cap_graph_needs *needs = needs_of(handle);
    if (needs)
        CAP_TRY(cap_is_capturing(stream, &is_capturing));
    if (!needs || is_capturing)
        return real.cuGraphLaunch(handle, stream);
    CUresult result = cap_take_graph_memory(upload_unasked, handle, stream, needs, &is_refused);
    if (is_refused)
        return result;
    if (result == CUDA_SUCCESS)
        return real.cuGraphLaunch(handle, stream);
    return cap_take_graph_memory(real.cuGraphLaunch, handle, stream, needs, &is_refused);
}

CUresult hook_cuGraphUpload_ptsz(CUgraphExec handle, CUstream stream)
{
    return hook_cuGraphUpload(handle, cap_per_thread(stream));
}

CUresult hook_cuGraphLaunch_ptsz(CUgraphExec handle, CUstream stream)
{
    return hook_cuGraphLaunch(handle, cap_per_thread(stream));
}
