/* Lines on the program's standard error. */
#ifndef CUDEV_CAP_SUPPORT_SAY_H
#define CUDEV_CAP_SUPPORT_SAY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* `parts` ends with NULL. */
void cap_say(const char *const *parts);

#define CAP_SAY(...) cap_say((const char *const[]){"cudev: ", __VA_ARGS__, "\n", NULL})

/* Once in a process, since programs try again and again. */
#define CAP_SAY_ONCE(...)                  \
    do {                                   \
        static atomic_bool said;           \
        if (!atomic_exchange(&said, true)) \
            CAP_SAY(__VA_ARGS__);          \
    } while (0)

#endif
