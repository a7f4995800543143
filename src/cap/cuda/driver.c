#include "cap/cuda/driver.h"

#include "cap/support/say.h"

cap_driver real;

/* Whether it comes of the program's own arguments or state, or of the GPU's. */
static bool is_programs_error(CUresult result)
{
    switch (result) {
    case CUDA_ERROR_INVALID_VALUE:
    case CUDA_ERROR_OUT_OF_MEMORY:
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
    case CUDA_ERROR_NOT_INITIALIZED:
    case CUDA_ERROR_DEINITIALIZED:
    case CUDA_ERROR_INVALID_DEVICE:
    case CUDA_ERROR_INVALID_CONTEXT:
    case CUDA_ERROR_INVALID_HANDLE:
    case CUDA_ERROR_STREAM_CAPTURE_IMPLICIT:
        return true;
    default:
        return result >= CUDA_ERROR_ILLEGAL_ADDRESS && result <= CUDA_ERROR_LAUNCH_FAILED;
    }
}

CUresult cap_explain(const char *call, CUresult result)
{
    if (result != CUDA_SUCCESS && !is_programs_error(result))
        CAP_SAY_ONCE("a CUDA call is refused: the cap cannot count it, since the driver fails ", call);
    return result;
}

CUresult cap_begin_unsafe_calls(unsigned *mode)
{
    *mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    return CAP_ASK(cuThreadExchangeStreamCaptureMode, mode);
}

void cap_end_unsafe_calls(unsigned mode)
{
    if (mode != CU_STREAM_CAPTURE_MODE_RELAXED)
        (void)CAP_ASK(cuThreadExchangeStreamCaptureMode, &mode);
}

CUresult cap_is_capturing(CUstream stream, bool *is_capturing)
{
    unsigned status;
    CAP_TRY(CAP_NEED(cuStreamIsCapturing, stream, &status));
    *is_capturing = status != CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}
