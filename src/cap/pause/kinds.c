#include "cap/pause/kinds.h"

#include <string.h>

/* A star stands for any text, at the start or the end. */

static const char UNGATED[] =
    "cuInit cuGetProcAddress cuGetExportTable cuGetError* cuDriverGetVersion cuModuleGetLoadingMode "
    "cuDeviceGet* cuDeviceTotalMem cuDeviceComputeCapability cuDeviceCanAccessPeer "
    "cuDevicePrimaryCtxGetState "
    "cuCtxGet* cuCtxSetCurrent cuCtxPushCurrent cuCtxPopCurrent cuThreadExchangeStreamCaptureMode "
    "cuStreamGet* cuStreamIsCapturing cuStreamQuery cuEventQuery cuEventElapsedTime";

/* All that a program needs to give things back, and so to exit. */
static const char HARMLESS[] =
    "*Synchronize *Destroy *Unload cuMemFree* cuMemUnmap cuMemRelease cuMemAddressFree cuMemHostUnregister "
    "cuMemRetainAllocationHandle cuMemGetAddressRange cuMemGetInfo cuMemPoolGetAttribute cuMemPoolTrimTo "
    "cuDeviceGraphMemTrim cuDevicePrimaryCtxRetain cuDevicePrimaryCtxRelease cuDevicePrimaryCtxReset "
    "cuEventCreate cuEventRecord* cuStreamWaitEvent cuStreamAddCallback cuLaunchHostFunc "
    "cuUserObjectRelease cuGraphReleaseUserObject cuProfilerStop";

/* After these, something that the gate does not stop can reach the memory. */
static const char PINNING[] =
    "cuMemAllocManaged cuIpcOpenMemHandle cuMemExport* cuMemImport* cuMemPoolExport* cuMemPoolImport* "
    "cuMemGetHandleForAddressRange cuImportExternalMemory cuGraphicsMapResources cuMulticastBind* "
    "cuMemMapArrayAsync";

/* A pause must know of these, and cannot where their version is not one that has a hook. */
static const char WATCHED[] = "cuStreamBegin* cuIpcGetMemHandle cuMemSetAccess";

static bool matches(const char *name, size_t length, const char *pattern, size_t size)
{
    if (pattern[0] == '*')
        return length >= size - 1 && strncmp(name + length - (size - 1), pattern + 1, size - 1) == 0;
    if (pattern[size - 1] == '*')
        return strncmp(name, pattern, size - 1) == 0;
    return length == size && strncmp(name, pattern, size) == 0;
}

static bool is_among(const char *name, const char *patterns)
{
    size_t length = strcspn(name, "_");
    while (*patterns) {
        size_t size = strcspn(patterns, " ");
        if (matches(name, length, patterns, size))
            return true;
        patterns += size + (patterns[size] == ' ');
    }
    return false;
}

cap_call_kind cap_kind_of(const char *name, bool is_hooked)
{
    if (strncmp(name, "cu", strlen("cu")) != 0 || is_among(name, UNGATED))
        return CAP_UNGATED;
    if (is_among(name, PINNING) || (!is_hooked && is_among(name, WATCHED)))
        return CAP_PINNING;
    return is_among(name, HARMLESS) ? CAP_HARMLESS : CAP_WORK;
}
