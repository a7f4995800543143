#include "shim/log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* On a full disk the job store gives up a reserve of its own, which a log must not take. */
enum { LEFT_TO_THE_STORE = 256 << 10, CHUNK = 256 << 10, WIDE_PIPE = 1 << 20, BUSY = 16 << 10 };

static bool note_gap(cudev_log *log)
{
    struct statvfs disk;
    if (fstatvfs(log->file, &disk) == 0 && disk.f_blocks && disk.f_bavail * disk.f_frsize < LEFT_TO_THE_STORE)
        return false;
    if (dprintf(log->file, "\ncudev: %lld bytes of output were lost here: %s\n", log->lost,
                strerror(log->cause)) < 0)
        return false;
    log->lost = 0;
    return true;
}

static void append(cudev_log *log, const char *bytes, ssize_t count)
{
    bool may_write = !log->lost || note_gap(log);
    while (may_write && count > 0) {
        ssize_t written = write(log->file, bytes, (size_t)count);
        if (written < 0) {
            log->cause = errno;
            break;
        }
        bytes += written;
        count -= written;
    }
    log->lost += count;
}

static ssize_t copy(cudev_log *log)
{
    static char bytes[CHUNK];
    ssize_t count = read(log->pipe, bytes, sizeof bytes);
    if (count > 0) {
        append(log, bytes, count);
    } else if (count == 0 || errno != EAGAIN) {
        close(log->pipe);
        log->pipe = -1;
    }
    return count;
}

bool cudev_log_copy(cudev_log *log)
{
    ssize_t count = copy(log);
    /* A user's pipes have 64 MiB between them, so only a job that needs a wide one gets it. */
    if (count >= BUSY && !log->is_widened) {
        fcntl(log->pipe, F_SETPIPE_SZ, WIDE_PIPE);
        log->is_widened = true;
    }
    return count > 0 && count < (log->is_widened ? CHUNK : BUSY);
}

void cudev_log_drain(cudev_log *log)
{
    int waiting = 0;
    if (log->pipe >= 0)
        ioctl(log->pipe, FIONREAD, &waiting);
    for (ssize_t count = 1; waiting > 0 && count > 0; waiting -= (int)count)
        count = copy(log);
    if (log->lost)
        note_gap(log);
}
