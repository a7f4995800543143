/* The bus is faster than one core can fill fresh pages, and pinning all of the copy would take longer still.
 * So each thread has a stream and a chunk of pinned memory, through which it copies. */
#include "cap/pause/copy.h"

#include <string.h>

#include "cap/loader/program.h"
#include "cap/pause/blocks.h"
#include "cap/pause/gate.h"
#include "cap/support/lock.h"

enum { MOST_THREADS = 12, LEAST_BYTES_EACH = 4 * CAP_CHUNK };

typedef struct {
    CUcontext context;
    bool is_out;
    cap_mutex mutex; /* for the rest */
    cap_block *block;
    size_t offset;
    cap_problem problem;
} task;

typedef struct {
    task *shared;
    char *staging;
    pthread_t thread;
} worker;

typedef struct {
    CUdeviceptr on_gpu;
    char *on_host;
    size_t bytes;
    bool *is_zero;
} chunk;

static bool take_chunk(task *shared, chunk *out)
{
    cap_mutex_lock(&shared->mutex);
    while (shared->block && (!shared->block->window || shared->offset >= shared->block->bytes)) {
        shared->block = shared->block->next;
        shared->offset = 0;
    }
    const cap_block *block = shared->problem.what ? NULL : shared->block;
    if (block) {
        size_t offset = shared->offset, left = block->bytes - offset;
        *out = (chunk){block->window + offset, block->copy + offset, left < CAP_CHUNK ? left : CAP_CHUNK,
                       &block->is_zero[offset / CAP_CHUNK]};
        shared->offset += CAP_CHUNK;
    }
    cap_mutex_unlock(&shared->mutex);
    return block != NULL;
}

static bool is_all_zero(const char *start, size_t bytes)
{
    for (const uint64_t *word = (const uint64_t *)start; (const char *)word < start + bytes; word += 4)
        if (word[0] | word[1] | word[2] | word[3])
            return false;
    return true;
}

static cap_problem copy_out(chunk part, char *staging, CUstream stream)
{
    if (cap_must_give_up())
        return (cap_problem){"its memory was not copied in time", 0};
    CAP_STEP(cuMemcpyDtoHAsync_v2, staging, part.on_gpu, part.bytes, stream);
    CAP_STEP(cuStreamSynchronize, stream);
    *part.is_zero = is_all_zero(staging, part.bytes);
    if (!*part.is_zero)
        memcpy(part.on_host, staging, part.bytes);
    return (cap_problem){0};
}

static cap_problem copy_in(chunk part, char *staging, CUstream stream)
{
    if (cap_is_exiting)
        return (cap_problem){"it is exiting", 0};
    if (*part.is_zero) {
        CAP_STEP(cuMemsetD8Async, part.on_gpu, 0, part.bytes, stream);
        return (cap_problem){0};
    }
    memcpy(staging, part.on_host, part.bytes);
    CAP_STEP(cuMemcpyHtoDAsync_v2, part.on_gpu, staging, part.bytes, stream);
    CAP_STEP(cuStreamSynchronize, stream);
    return (cap_problem){0};
}

static cap_problem copy_chunks(const worker *self)
{
    CUstream stream;
    cap_problem problem = {0};
    CAP_STEP(cuCtxSetCurrent, self->shared->context);
    CAP_STEP(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    for (chunk part; !problem.what && take_chunk(self->shared, &part);)
        problem = (self->shared->is_out ? copy_out : copy_in)(part, self->staging, stream);
    CUresult result = CAP_ASK(cuStreamSynchronize, stream);
    (void)CAP_ASK(cuStreamDestroy_v2, stream);
    if (!problem.what && result != CUDA_SUCCESS)
        return (cap_problem){"cuStreamSynchronize", result};
    return problem;
}

static void *work(void *argument)
{
    const worker *self = argument;
    cap_is_inside = true;
    cap_problem problem = copy_chunks(self);
    cap_mutex_lock(&self->shared->mutex);
    if (!self->shared->problem.what)
        self->shared->problem = problem;
    cap_mutex_unlock(&self->shared->mutex);
    return NULL;
}

static size_t count_threads(void)
{
    uint64_t mask[64] = {0};
    size_t cores = 0, bytes = 0;
    syscall(SYS_sched_getaffinity, 0L, sizeof mask, mask, 0L);
    for (size_t i = 0; i < sizeof mask / sizeof *mask; i++)
        cores += __builtin_popcountll(mask[i]);
    for (const cap_block *block = cap_blocks; block; block = block->next)
        bytes += block->window ? block->bytes : 0;
    size_t count = 1;
    while (count < cores && count < MOST_THREADS && count * LEAST_BYTES_EACH < bytes)
        count++;
    return count;
}

/* The mover is the first of the workers, so one that cannot be started only makes it slower. */
cap_problem cap_copy_blocks(CUcontext context, bool is_out)
{
    task shared = {.context = context, .is_out = is_out, .block = cap_blocks};
    worker workers[MOST_THREADS];
    size_t count = count_threads(), started = 1;
    void *staging;
    CAP_STEP(cuMemHostAlloc, &staging, count * CAP_CHUNK, 0);
    for (size_t i = 0; i < MOST_THREADS; i++)
        workers[i] =
            (worker){.shared = &shared, .staging = i < count ? (char *)staging + i * CAP_CHUNK : NULL};
    while (started < count && cap_start_thread(&workers[started].thread, work, &workers[started]))
        started++;
    work(&workers[0]);
    for (size_t i = 1; i < started; i++)
        program.pthread_join(workers[i].thread, NULL);
    (void)CAP_ASK(cuMemFreeHost, staging);
    return shared.problem;
}
