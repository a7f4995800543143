/* Hearing of SIGTERM and SIGINT while the program has no GPU, since a call that waits may keep it from acting
 * on them. Its own handlers run as before. A signal that has none is left alone. */
#ifndef CUDEV_CAP_PAUSE_SIGNALS_H
#define CUDEV_CAP_PAUSE_SIGNALS_H

#include <stdatomic.h>

extern atomic_bool cap_is_terminated, cap_is_interrupted;

/* Again and again, since the program may set a handler at any time. */
void cap_watch_signals(void);

/* Puts its handlers back, and forgets a SIGTERM that it has outlived. */
void cap_unwatch_signals(void);

#endif
