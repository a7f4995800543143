/* Copies a job's output from a pipe to its log. With a file as its streams, a job that opened /dev/stderr
 * would empty that file. */
#ifndef CUDEV_SHIM_LOG_H
#define CUDEV_SHIM_LOG_H

#include <stdbool.h>

typedef struct {
    int pipe; /* -1 once every writer has gone */
    int file;
    long long lost; /* bytes that could not be written, of which the log has yet to say so */
    int cause;      /* the errno */
    bool is_widened;
} cudev_log;

/* Copies what one read gives. Returns whether the job writes so slowly that the next had better wait. */
bool cudev_log_copy(cudev_log *log);

/* Copies all that has been written so far. */
void cudev_log_drain(cudev_log *log);

#endif
