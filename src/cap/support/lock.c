#include "cap/support/lock.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { FREE, HELD, AWAITED };

static bool try_lock(cap_mutex *mutex)
{
    int expected = FREE;
    return atomic_compare_exchange_strong(mutex, &expected, HELD);
}

void cap_mutex_lock(cap_mutex *mutex)
{
    if (try_lock(mutex))
        return;
    while (atomic_exchange(mutex, AWAITED) != FREE)
        syscall(SYS_futex, mutex, (long)FUTEX_WAIT_PRIVATE, (long)AWAITED, NULL);
}

void cap_mutex_unlock(cap_mutex *mutex)
{
    if (atomic_exchange(mutex, FREE) == AWAITED)
        syscall(SYS_futex, mutex, (long)FUTEX_WAKE_PRIVATE, 1L, NULL);
}

static atomic_int owner;
static cap_mutex process_mutex;
static _Thread_local int depth;

bool cap_claim_process(void)
{
    int self = getpid(), nobody = 0;
    atomic_compare_exchange_strong(&owner, &nobody, self);
    return owner == self;
}

/* getpid is a system call, and so is kept off the quick path. */
bool cap_lock(void)
{
    if (!owner)
        return false;
    if (depth == 0 && !try_lock(&process_mutex)) {
        if (owner != getpid())
            return false;
        cap_mutex_lock(&process_mutex);
    }
    depth++;
    return true;
}

void cap_unlock(void)
{
    if (--depth == 0)
        cap_mutex_unlock(&process_mutex);
}
