#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

cudev_status cudev_file_read(int fd, void *buffer, size_t bytes, int64_t offset, cudev_error *err)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t count =
            TEMP_FAILURE_RETRY(pread(fd, (char *)buffer + done, bytes - done, offset + (int64_t)done));
        if (count < 0)
            return cudev_error_errno(err, "cannot read it");
        if (count == 0)
            return cudev_error_set(err, CUDEV_IO, "it became shorter while it was read");
        done += (size_t)count;
    }
    return CUDEV_OK;
}

cudev_status cudev_file_write(int fd, const void *buffer, size_t bytes, cudev_error *err)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t count = TEMP_FAILURE_RETRY(write(fd, (const char *)buffer + done, bytes - done));
        if (count < 0)
            return cudev_error_errno(err, "writing failed");
        done += (size_t)count;
    }
    return CUDEV_OK;
}

uint64_t cudev_file_token(void)
{
    uint64_t token = 0;
    (void)TEMP_FAILURE_RETRY(getrandom(&token, 6, 0));
    return token;
}

cudev_status cudev_replacement_begin(const char *path, cudev_replacement *out, cudev_error *err)
{
    struct stat old;
    out->may_be_damaged = false;
    bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        return cudev_error_set(err, CUDEV_IO, "it is not a regular file");
    if (exists && access(path, W_OK) != 0)
        return cudev_error_errno(err, "it cannot be written");
    if (!realpath(path, out->target) && snprintf(out->target, sizeof out->target, "%s", path) >= PATH_MAX)
        return cudev_error_set(err, CUDEV_IO, "the path is too long");

    const char *slash = strrchr(out->target, '/');
    snprintf(out->draft, sizeof out->draft, "%.*s.cudev-%012llx", slash ? (int)(slash + 1 - out->target) : 0,
             out->target, (unsigned long long)cudev_file_token());
    out->fd = open(out->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (out->fd < 0)
        return cudev_error_errno(err, "no file can be made in its folder");
    if (exists)
        fchmod(out->fd, old.st_mode & 0777);
    return CUDEV_OK;
}

cudev_status cudev_replacement_end(cudev_replacement *file, cudev_status status, cudev_error *err)
{
    if (status == CUDEV_OK && !file->may_be_damaged && fsync(file->fd) != 0)
        status = cudev_error_errno(err, "writing failed");
    if (close(file->fd) != 0 && status == CUDEV_OK)
        status = cudev_error_errno(err, "writing failed");
    if (status == CUDEV_OK && rename(file->draft, file->target) != 0)
        status = cudev_error_errno(err, "it cannot be replaced");
    if (status != CUDEV_OK)
        unlink(file->draft);
    return status;
}
