/* Whole reads, whole writes, and replacing a file in one step. */
#ifndef CUDEV_BASE_FILES_H
#define CUDEV_BASE_FILES_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

cudev_status cudev_file_read(int fd, void *buffer, size_t bytes, int64_t offset, cudev_error *err);
cudev_status cudev_file_write(int fd, const void *buffer, size_t bytes, cudev_error *err);

/* 48 random bits, for names that are never used twice. */
uint64_t cudev_file_token(void);

typedef struct {
    int fd;
    bool may_be_damaged; /* by a crash of the machine; a caller sets this to spare the wait for the disk */
    char target[PATH_MAX], draft[PATH_MAX + 32];
} cudev_replacement;

/* Opens a draft beside the file (or beside what a symbolic link points to), with the file's permissions. */
cudev_status cudev_replacement_begin(const char *path, cudev_replacement *out, cudev_error *err);

/* Puts the draft in the file's place if `status` is CUDEV_OK, and removes it otherwise. */
cudev_status cudev_replacement_end(cudev_replacement *file, cudev_status status, cudev_error *err);

#endif
