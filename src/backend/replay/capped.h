/* A job's cap on a replayed GPU. It has no driver for cap.so to stand in front of, so it keeps the account.
 */
#ifndef CUDEV_BACKEND_REPLAY_CAPPED_H
#define CUDEV_BACKEND_REPLAY_CAPPED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Whether this process is under a cap whose lease has that GPU. */
bool cudev_replay_is_capped(const char *uuid);

/* Lowers that GPU's figures to the cap's. One that is unknown, and so negative, becomes the cap's. */
void cudev_replay_limit(const char *uuid, int64_t *free_bytes, int64_t *total_bytes);

/* One context's part in the account. The last three functions take NULL for no cap. */
typedef struct cudev_replay_cap cudev_replay_cap;

cudev_status cudev_replay_cap_open(const char *uuid, cudev_replay_cap **out, cudev_error *err);
void cudev_replay_cap_close(cudev_replay_cap *cap);
bool cudev_replay_charge(cudev_replay_cap *cap, size_t bytes);
void cudev_replay_refund(cudev_replay_cap *cap, size_t bytes);

#endif
