/* A context's mailboxes, for reductions that nobody is waiting for yet. Pinning memory is slow, so they come
 * in pages, which stay until the context closes. */
#ifndef CUDEV_CORE_MEMORY_MAILBOXES_H
#define CUDEV_CORE_MEMORY_MAILBOXES_H

#include "backend/backend.h"

/* All zeros is an empty set. Each member is a list. */
typedef struct {
    cudev_mailbox *pages; /* the first mailbox of each, which serves only as its link */
    cudev_mailbox *unused;
} cudev_mailboxes;

/* Between the context's `enter` and `leave`. */
cudev_status cudev_mailboxes_take(cudev_mailboxes *set, cudev_context *context, cudev_mailbox **out,
                                  cudev_error *err);

/* Its answer need not have come: the stream puts the next one after it. */
void cudev_mailboxes_put_back(cudev_mailboxes *set, cudev_mailbox *mailbox);

void cudev_mailboxes_free(cudev_mailboxes *set, cudev_context *context);

#endif
