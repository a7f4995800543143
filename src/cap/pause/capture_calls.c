/* The calls with which a capture begins and ends. */
#include "cap/cuda/driver.h"
#include "cap/pause/captures.h"
#include "cap/pause/memory.h"

static void ended(CUstream stream)
{
    cap_forget_capture(stream);
    cap_free_deferred();
}

static CUresult begun(CUresult result, CUstream stream)
{
    if (result != CUDA_SUCCESS)
        ended(stream);
    return result;
}

CUresult hook_cuStreamBeginCapture_v2(CUstream stream, unsigned mode)
{
    CAP_TRY(cap_note_capture(stream));
    return begun(real.cuStreamBeginCapture_v2(stream, mode), stream);
}

CUresult hook_cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode *nodes,
                                          const CUgraphEdgeData *edges, size_t count, unsigned mode)
{
    CAP_TRY(cap_note_capture(stream));
    return begun(real.cuStreamBeginCaptureToGraph(stream, graph, nodes, edges, count, mode), stream);
}

/* Some of its failures end the capture, and some do not. */
CUresult hook_cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    unsigned status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult result = real.cuStreamEndCapture(stream, graph);
    if (result != CUDA_SUCCESS && CAP_ASK(cuStreamIsCapturing, stream, &status) != CUDA_SUCCESS)
        return result;
    if (status == CU_STREAM_CAPTURE_STATUS_NONE)
        ended(stream);
    return result;
}

CUresult hook_cuStreamDestroy_v2(CUstream stream)
{
    CAP_TRY(real.cuStreamDestroy_v2(stream));
    ended(stream);
    return CUDA_SUCCESS;
}

CUresult hook_cuStreamBeginCapture_v2_ptsz(CUstream stream, unsigned mode)
{
    return hook_cuStreamBeginCapture_v2(cap_per_thread(stream), mode);
}

CUresult hook_cuStreamBeginCaptureToGraph_ptsz(CUstream stream, CUgraph graph, const CUgraphNode *nodes,
                                               const CUgraphEdgeData *edges, size_t count, unsigned mode)
{
    return hook_cuStreamBeginCaptureToGraph(cap_per_thread(stream), graph, nodes, edges, count, mode);
}

CUresult hook_cuStreamEndCapture_ptsz(CUstream stream, CUgraph *graph)
{
    return hook_cuStreamEndCapture(cap_per_thread(stream), graph);
}
