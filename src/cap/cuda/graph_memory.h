/* The memory of graphs that allocate. They take it when they are uploaded or launched. */
#ifndef CUDEV_CAP_CUDA_GRAPH_MEMORY_H
#define CUDEV_CAP_CUDA_GRAPH_MEMORY_H

#include "cap/cuda/devices.h"

typedef struct {
    bool allocates;
    int64_t bytes[CAP_MAX_GPUS]; /* on each device */
} cap_graph_needs;

/* Under cap_lock. */
CUresult cap_find_graph_needs(CUgraph graph, cap_graph_needs *needs);

typedef CUresult cap_graph_call(CUgraphExec graph, CUstream stream);

/* Makes a call that takes a graph's memory, if that fits. `is_refused` says whether an error is the cap's. */
CUresult cap_take_graph_memory(cap_graph_call *call, CUgraphExec graph, CUstream stream,
                               const cap_graph_needs *needs, bool *is_refused);

#endif
