/* Locks. The library is told of no fork, so a child finds out for itself that a lock is its parent's. */
#ifndef CUDEV_CAP_SUPPORT_LOCK_H
#define CUDEV_CAP_SUPPORT_LOCK_H

#include <stdatomic.h>
#include <stdbool.h>

/* Zero is unlocked. */
typedef atomic_int cap_mutex;

void cap_mutex_lock(cap_mutex *mutex);
void cap_mutex_unlock(cap_mutex *mutex);

/* Call it once CUDA has started. False in a child that was forked after that, and so cannot use CUDA. */
bool cap_claim_process(void);

/* Guards what this process knows of its memory, and malloc; it may be taken twice. False where there is
 * nothing to guard: before the process is claimed, and in a child that was forked while it was held. */
bool cap_lock(void);
void cap_unlock(void);

#endif
