#include "base/deadline.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/threads.h"

typedef struct {
    cudev_job job;
    sem_t done;
    _Atomic(const char *) call;
    atomic_bool settled; /* set by whichever comes first: the job's end or the deadline */
} timed_job;

static _Thread_local timed_job *current;

void cudev_deadline_note(const char *call)
{
    if (current)
        atomic_store(&current->call, call);
}

static void *work(void *data)
{
    timed_job *task = current = data;
    task->job.run(task->job.data);
    if (!atomic_exchange(&task->settled, true)) {
        sem_post(&task->done);
        return NULL;
    }
    if (task->job.discard)
        task->job.discard(task->job.data);
    free(task);
    return NULL;
}

cudev_status cudev_deadline_run(cudev_job job, double seconds, cudev_error *err)
{
    timed_job *task = calloc(1, sizeof *task);
    if (!task)
        return cudev_error_no_host_memory(err);
    task->job = job;
    task->call = "its start";
    sem_init(&task->done, 0, 0);
    pthread_t thread;
    if (!cudev_thread_start(&thread, work, task)) {
        free(task);
        return cudev_error_set(err, CUDEV_OUT_OF_MEMORY, "cannot start a thread to ask the driver");
    }

    struct timespec until = cudev_timespec(cudev_now(CLOCK_MONOTONIC) + fmin(seconds, 1e9));
    while (sem_clockwait(&task->done, CLOCK_MONOTONIC, &until) && errno == EINTR)
        continue;
    const char *call = atomic_load(&task->call);
    if (!atomic_exchange(&task->settled, true)) {
        pthread_detach(thread);
        return cudev_error_set(err, CUDEV_TIMEOUT, "the NVIDIA driver did not answer %s within %g s", call,
                               seconds);
    }
    pthread_join(thread, NULL);
    free(task);
    return CUDEV_OK;
}
