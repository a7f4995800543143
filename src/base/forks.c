#include "base/forks.h"

#include <pthread.h>

/* Written only in a fresh child, which has one thread. */
static unsigned generation = 1;

static void count_fork(void)
{
    generation++;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, count_fork);
}

unsigned cudev_fork_generation(void)
{
    return generation;
}
