/* What each of the driver's calls means for a pause. */
#ifndef CUDEV_CAP_PAUSE_KINDS_H
#define CUDEV_CAP_PAUSE_KINDS_H

#include <stdbool.h>

typedef enum {
    CAP_UNGATED,  /* it only asks, or sets something of its thread */
    CAP_HARMLESS, /* it takes no GPU memory and touches none, so it can be made while the job is paused */
    CAP_WORK,     /* any other, known or not */
    CAP_PINNING   /* it makes the job unmovable */
} cap_call_kind;

/* `name` may have a version after it. */
cap_call_kind cap_kind_of(const char *name, bool is_hooked);

#endif
