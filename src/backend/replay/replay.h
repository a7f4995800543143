/* The replay backend: the devices of a machine file, with memory on the host and plain loops for kernels. */
#ifndef CUDEV_BACKEND_REPLAY_REPLAY_H
#define CUDEV_BACKEND_REPLAY_REPLAY_H

#include "backend/backend.h"
#include "base/attributes.h"

/* Attributes that `known` leaves out come from the architecture, if that is known, or else stay unknown. */
typedef struct {
    cudev_identity identity;
    int64_t memory_free, memory_total; /* or CUDEV_UNKNOWN_BYTES */
    bool is_under_cap;                 /* the machine has a GPU of this process's cap */
    int attributes[CUDEV_ATTR_LIMIT];
    bool known[CUDEV_ATTR_LIMIT];
    size_t first_peer, peer_count; /* where `peers` lists the ordinals that it can reach, in rising order */
} cudev_replay_device;

/* Copies its arguments. `peers` holds the lists of all the devices, one after another. */
cudev_status cudev_replay_new(const cudev_replay_device *devices, int count, const int *peers,
                              size_t peer_count, cudev_backend **out, cudev_error *err);

#endif
