/* The host's memory and threads, which can fail like the driver's calls. These come before the C library's
 * only in a program that is linked with the driver. */
#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>

#include "spec/cap/fake/fake.h"

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

void *mmap(void *wish, size_t bytes, int protection, int flags, int descriptor, off_t offset)
{
    if (fails_on_host("mmap")) {
        errno = ENOMEM;
        return MAP_FAILED;
    }
    return mmap64(wish, bytes, protection, flags, descriptor, offset);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument)
{
    if (fails_on_host("pthread_create"))
        return EAGAIN;
    return ((__typeof__(&pthread_create))dlsym(RTLD_NEXT, "pthread_create"))(thread, attributes, run,
                                                                             argument);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
