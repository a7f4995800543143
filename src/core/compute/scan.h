/* Statistics of a tensor of any size, a chunk at a time. The GPU reads each chunk from pinned memory, across
 * the bus, so no device memory is needed. */
#ifndef CUDEV_CORE_COMPUTE_SCAN_H
#define CUDEV_CORE_COMPUTE_SCAN_H

#include "core/formats/reader.h"

/* The statistics of each chunk in turn, with row-major positions in the whole tensor. */
typedef struct {
    int count;
    cudev_stats chunks[512];
} cudev_scan;

/* Scans from the start of a stretch whose ring is pinned. It stops early when `out` is full, or after a few
 * tenths of a second, so that the caller can show its progress or be interrupted. */
cudev_status cudev_scan_some(cudev_manager *manager, cudev_stretch stretch, cudev_scan *out,
                             cudev_error *err);

#endif
