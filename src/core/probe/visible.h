/* CUDA_VISIBLE_DEVICES, read as the driver reads it. */
#ifndef CUDEV_CORE_PROBE_VISIBLE_H
#define CUDEV_CORE_PROBE_VISIBLE_H

#include <stdbool.h>

typedef struct {
    int count;     /* of the positions written */
    bool numeric;  /* it lists ordinals, not names */
    bool repeated; /* it names a GPU twice, which makes it name none */
} cudev_visible_set;

/* `uuids` has `count` names, of which an integer can reach the first `ordinals`; an empty one is a gap.
 * Writes the visible ones' positions, in the order given, to `positions` (room for `count`). */
cudev_visible_set cudev_visible_read(const char *value, const char *const *uuids, int count, int ordinals,
                                     int *positions);

#endif
