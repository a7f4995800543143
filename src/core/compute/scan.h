/* Statistics of .npy files of any size, a chunk at a time. The GPU reads one pinned buffer across the bus
 * while the host fills the other from the file, so no device memory is needed. */
#ifndef CUDEV_CORE_COMPUTE_SCAN_H
#define CUDEV_CORE_COMPUTE_SCAN_H

#include "core/formats/npy.h"

/* All zeros is a closed scan. */
typedef struct {
    cudev_array buffers[2];
    int filled; /* the buffer that holds the chunk at `next` */
    cudev_npy file;
    int64_t next, end;
} cudev_scan;

cudev_status cudev_scan_open(cudev_manager *manager, cudev_scan *scan, cudev_error *err);
void cudev_scan_close(cudev_scan *scan);

/* Turns to `count` elements of a file, from `first` (0-based, in the file's own order). */
cudev_status cudev_scan_start(cudev_scan *scan, const char *path, int64_t first, int64_t count,
                              cudev_error *err);

/* While next < end: the next chunk's statistics, with row-major positions in the whole file. */
cudev_status cudev_scan_step(cudev_scan *scan, cudev_stats *out, cudev_error *err);

#endif
