/* Calls the functions of future.h.
 *   usage: unknown FILE    prints a line, waits for the file, and prints what the calls answer */
#include <execinfo.h>
#include <unistd.h>

#include "spec/cap/future.h"

static double sums[2];
static void *return_address;

/* A call inside a call, and a backtrace through both. */
static CUresult call_again(void)
{
    void *frames[16];
    bool is_whole = false;
    for (int i = 0, count = backtrace(frames, 16); i < count; i++)
        is_whole |= frames[i] == return_address;
    return is_whole ? cuFutureVariadic(&sums[1], 10, 1., 2., 3., 4., 5., 6., 7., 8., 9., 10.) : 0;
}

__attribute__((noinline)) static void call_all(void)
{
    large u = {.words = {[0] = 21, [99] = 22}};
    return_address = __builtin_return_address(0);
    CUresult first = cuFutureMixed(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, u,
                                   (small){23, 24, 25}, 26, &sums[0]);
    CUresult second = cuFutureVariadic(&sums[1], 10, 1., 2., 3., 4., 5., 6., 7., 8., 9., 10.);
    CUresult third = cuFutureCallback(call_again);
    printf("%u\n%u\n%u\n%g\n%g\n", first, second, third, sums[0], sums[1]);
}

int main(int count, char **arguments)
{
    CUcontext context;
    CUdeviceptr pointer;
    CUresult result = cuInit(0);
    result |= cuDevicePrimaryCtxRetain(&context, 0);
    result |= cuCtxSetCurrent(context);
    printf("%u\n", result | cuMemAlloc_v2(&pointer, 4 * MIB));
    fflush(stdout);
    while (access(arguments[count - 1], F_OK) != 0)
        usleep(500);
    call_all();
    *(volatile char *)pointer = 1;
    return 0;
}
