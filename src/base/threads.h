/* Starting a thread inside somebody else's program. */
#ifndef CUDEV_BASE_THREADS_H
#define CUDEV_BASE_THREADS_H

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

#include "base/traps.h"

/* The thread starts with every signal blocked, so that the host's handlers stay on the host's threads; and
 * with no floating-point trap on. */
static inline bool cudev_thread_start(pthread_t *thread, void *(*run)(void *), void *data)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    cudev_traps_suspend();
    int failure = pthread_create(thread, NULL, run, data);
    cudev_traps_resume();
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return !failure;
}

#endif
