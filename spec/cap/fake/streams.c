/* Streams, and the rules that cuda.h gives for capturing them. */
#include "spec/cap/fake/fake.h"

/* NOLINTBEGIN(misc-unused-parameters) */

static _Thread_local unsigned thread_mode = GLOBAL_MODE;
#define THIS_THREAD ((const void *)&thread_mode)

static int captures;

static thing *made_stream(CUstream stream)
{
    return (uintptr_t)stream > CAP_STREAM_PER_THREAD ? (thing *)stream : NULL;
}

thing *context_of(CUstream stream)
{
    return made_stream(stream) ? made_stream(stream)->context : current;
}

thing *capture_of(CUstream stream)
{
    return made_stream(stream) ? made_stream(stream)->graph : NULL;
}

/* Whether any capture met the condition. Those that did are spoilt. */
static bool spoil(bool (*condition)(const thing *stream))
{
    bool found = false;
    for (thing *each = things; captures > 0 && each < things + things_used; each++)
        if (each->graph && condition(each))
            found = each->is_invalidated = true;
    return found;
}

static bool forbids_unsafe_calls(const thing *stream)
{
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return false;
    if (stream->thread == THIS_THREAD)
        return stream->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return stream->mode == GLOBAL_MODE && thread_mode == GLOBAL_MODE;
}

CUresult unsafe_call(void)
{
    return spoil(forbids_unsafe_calls) ? CAPTURE_UNSUPPORTED : CUDA_SUCCESS;
}

static bool is_in_this_context(const thing *stream)
{
    return stream->context == current;
}

/* Work in the legacy stream waits for these. */
static bool blocks_legacy_stream(const thing *stream)
{
    return stream->is_blocking && is_in_this_context(stream);
}

static bool is_legacy(CUstream stream)
{
    return (uintptr_t)stream < CAP_STREAM_PER_THREAD;
}

CUresult cuThreadExchangeStreamCaptureMode(unsigned *mode)
{
    ENTER;
    unsigned before = thread_mode;
    thread_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    ENTER_CONTEXT;
    TRY(make_here(stream, 0, 1));
    made_stream(*stream)->is_blocking = !(flags & NON_BLOCKING);
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context)
{
    ENTER_CONTEXT;
    *context = (CUcontext)context_of(stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamGetDevice(CUstream stream, int *device)
{
    ENTER_CONTEXT;
    *device = context_of(stream)->device;
    return CUDA_SUCCESS;
}

/* Asking spoils nothing. */
CUresult cuStreamIsCapturing(CUstream stream, unsigned *status)
{
    ENTER_CONTEXT;
    for (thing *each = things; captures > 0 && is_legacy(stream) && each < things + things_used; each++)
        if (each->graph && blocks_legacy_stream(each))
            return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    *status = capture_of(stream) ? 1 + made_stream(stream)->is_invalidated : 0;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream handle, unsigned mode)
{
    ENTER_CONTEXT;
    thing *stream = made_stream(handle);
    if (!stream || stream->graph)
        return CAPTURE_UNSUPPORTED;
    stream->mode = mode;
    stream->thread = THIS_THREAD;
    stream->is_invalidated = false;
    captures++;
    return make_here(&stream->graph, 0, 1);
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *graph)
{
    ENTER;
    thing *stream = made_stream(handle);
    if (!capture_of(handle))
        return CUDA_ERROR_INVALID_VALUE;
    if (stream->mode != CU_STREAM_CAPTURE_MODE_RELAXED && stream->thread != THIS_THREAD)
        return CAPTURE_WRONG_THREAD;
    *graph = stream->is_invalidated ? NULL : (CUgraph)stream->graph;
    stream->graph = NULL;
    captures--;
    return *graph ? CUDA_SUCCESS : CAPTURE_INVALIDATED;
}

CUresult cuStreamBeginCapture_v2_ptsz(CUstream stream, unsigned mode)
{
    ENTER;
    return cuStreamBeginCapture_v2(stream, mode);
}

CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode *nodes,
                                     const CUgraphEdgeData *edges, size_t count, unsigned mode)
{
    ENTER;
    return cuStreamBeginCapture_v2(stream, mode);
}

CUresult cuStreamBeginCaptureToGraph_ptsz(CUstream stream, CUgraph graph, const CUgraphNode *nodes,
                                          const CUgraphEdgeData *edges, size_t count, unsigned mode)
{
    ENTER;
    return cuStreamBeginCapture_v2(stream, mode);
}

CUresult cuStreamEndCapture_ptsz(CUstream stream, CUgraph *graph)
{
    ENTER;
    return cuStreamEndCapture(stream, graph);
}

CUresult cuStreamDestroy_v2(CUstream stream)
{
    ENTER;
    captures -= capture_of(stream) != NULL;
    return drop((uintptr_t)stream);
}

/* Waiting for a stream that is being captured is wrong in every mode. */
CUresult cuStreamSynchronize(CUstream stream)
{
    ENTER_CONTEXT;
    if (capture_of(stream)) {
        made_stream(stream)->is_invalidated = true;
        return CAPTURE_UNSUPPORTED;
    }
    if (is_legacy(stream) && spoil(blocks_legacy_stream))
        return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    TRY(unsafe_call());
    finish_kernels(stream);
    trim_default_pools();
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    await_endless_kernel();
    ENTER_CONTEXT;
    if (spoil(is_in_this_context))
        return CAPTURE_UNSUPPORTED;
    finish_kernels(NULL);
    trim_default_pools();
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize_ptsz(CUstream stream)
{
    ENTER;
    return cuStreamSynchronize(stream ? stream : (CUstream)CAP_STREAM_PER_THREAD);
}

CUresult cuEventSynchronize(CUevent event)
{
    ENTER;
    return cuStreamSynchronize_ptsz(NULL);
}

CUresult cuCtxSynchronize_v2(CUcontext context)
{
    ENTER;
    return cuCtxSynchronize();
}

/* NOLINTEND(misc-unused-parameters) */
