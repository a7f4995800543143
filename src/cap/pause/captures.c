#include "cap/pause/captures.h"

#include <stdlib.h>

#include "cap/cuda/driver.h"
#include "cap/support/lock.h"

typedef struct capture {
    struct capture *next;
    const void *stream;
} capture;

/* Guarded by cap_lock. */
static capture *captures;
static atomic_int count;

static cap_mutex finishing;

bool cap_has_captures(void)
{
    return count > 0;
}

/* Each thread's default stream has the same handle. */
static const void *identity_of(CUstream stream)
{
    static _Thread_local char this_thread;
    return stream == (CUstream)CAP_STREAM_PER_THREAD ? (void *)&this_thread : stream;
}

CUresult cap_note_capture(CUstream stream)
{
    if (!cap_lock())
        return CUDA_ERROR_NOT_INITIALIZED;
    capture *added = malloc(sizeof *added);
    if (added) {
        *added = (capture){captures, identity_of(stream)};
        captures = added;
        count++;
    }
    cap_unlock();
    cap_mutex_lock(&finishing);
    cap_mutex_unlock(&finishing);
    return added ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

void cap_forget_capture(CUstream stream)
{
    if (count == 0 || !cap_lock())
        return;
    capture **link = &captures;
    while (*link && (*link)->stream != identity_of(stream))
        link = &(*link)->next;
    capture *gone = *link;
    if (gone) {
        *link = gone->next;
        free(gone);
        count--;
    }
    cap_unlock();
}

static CUresult synchronize(CUcontext context)
{
    CUcontext current;
    CAP_TRY(CAP_ASK(cuCtxGetCurrent, &current));
    if (current == context)
        return real.cuCtxSynchronize();
    CAP_TRY(CAP_ASK(cuCtxSetCurrent, context));
    CUresult result = real.cuCtxSynchronize();
    (void)CAP_ASK(cuCtxSetCurrent, current);
    return result;
}

CUresult cap_finish_work(CUcontext context, bool *is_finished)
{
    cap_mutex_lock(&finishing);
    *is_finished = count == 0;
    CUresult result = *is_finished ? synchronize(context) : CUDA_SUCCESS;
    cap_mutex_unlock(&finishing);
    return result;
}
