#include "core/ledger/ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/forks.h"

/* A record's file is named kind.uid.since.id, and its draft likewise after a dot. */
#define WAITER_PREFIX "waiter."

cudev_status cudev_ledger_make(const char *folder, cudev_error *err)
{
    if (access(folder, F_OK) == 0)
        return CUDEV_OK;
    /* Under another name first: no other user may find it before its mode is right. */
    char draft[PATH_MAX + 8];
    snprintf(draft, sizeof draft, "%s.XXXXXX", folder);
    if (!mkdtemp(draft))
        return cudev_error_errno(err, "cannot make the ledger %s", folder);
    if (chmod(draft, 01777) == 0 && renameat2(AT_FDCWD, draft, AT_FDCWD, folder, RENAME_NOREPLACE) == 0)
        return CUDEV_OK;
    cudev_status status =
        errno == EEXIST ? CUDEV_OK : cudev_error_errno(err, "cannot make the ledger %s", folder);
    rmdir(draft);
    return status;
}

/* The descriptor ends up above those that a job's standard streams and shell redirections use. */
static cudev_status write_draft(const char *draft, const cudev_record *record, int *fd, cudev_error *err)
{
    enum { LOWEST_FD = 10 };
    int first = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    *fd = first < 0 ? -1 : fcntl(first, F_DUPFD_CLOEXEC, LOWEST_FD);
    if (first >= 0)
        close(first);
    if (*fd < 0 || fchmod(*fd, 0644) != 0 || (!record->until && flock(*fd, LOCK_EX | LOCK_NB) != 0))
        return cudev_error_errno(err, "no file can be made there");

    char *text = malloc(CUDEV_RECORD_LIMIT);
    if (!text)
        return cudev_error_no_host_memory(err);
    size_t length = cudev_record_format(record, text);
    cudev_status status = length ? cudev_file_write(*fd, text, length, err)
                                 : cudev_error_set(err, CUDEV_BAD_INPUT, "the record is too large");
    free(text);
    return status;
}

cudev_status cudev_ledger_publish(const char *folder, const cudev_record *record, cudev_entry *out,
                                  cudev_error *err)
{
    char name[128], draft[PATH_MAX];
    snprintf(name, sizeof name, "%s.%u.%lld.%s", record->kind, geteuid(), (long long)record->since,
             record->id);
    if (snprintf(out->path, sizeof out->path, "%s/%s", folder, name) >= PATH_MAX ||
        snprintf(draft, sizeof draft, "%s/.%s", folder, name) >= PATH_MAX)
        return cudev_error_set(err, CUDEV_IO, "the ledger's path is too long");

    cudev_status status = write_draft(draft, record, &out->fd, err);
    if (status == CUDEV_OK && rename(draft, out->path) != 0)
        status = cudev_error_errno(err, "renaming failed");
    if (status == CUDEV_OK) {
        out->fork_generation = cudev_fork_generation();
        return CUDEV_OK;
    }
    unlink(draft);
    if (out->fd >= 0)
        close(out->fd);
    return cudev_error_wrap(err, "cannot write to the ledger %s", folder);
}

void cudev_ledger_touch(const cudev_entry *entry)
{
    if (entry->fork_generation)
        futimens(entry->fd, NULL);
}

void cudev_ledger_withdraw(cudev_entry *entry)
{
    if (entry->fork_generation == cudev_fork_generation())
        unlink(entry->path);
    cudev_ledger_leave(entry);
}

/* A child may have closed the descriptor and opened something else with its number, so it is left alone. */
void cudev_ledger_leave(cudev_entry *entry)
{
    if (entry->fork_generation == cudev_fork_generation())
        close(entry->fd);
    entry->fork_generation = 0;
}

int64_t cudev_ledger_stamp(const char *folder)
{
    struct stat status;
    return stat(folder, &status) == 0 ? status.st_mtim.tv_sec * 1000000000LL + status.st_mtim.tv_nsec : 0;
}

cudev_status cudev_ledger_open(const char *folder, int64_t own_since, cudev_ledger_reader *reader,
                               cudev_error *err)
{
    reader->own_since = own_since;
    reader->waiters = reader->ahead = 0;
    reader->text = malloc(CUDEV_RECORD_LIMIT);
    if (!reader->text)
        return cudev_error_no_host_memory(err);
    reader->folder = opendir(folder);
    return reader->folder || errno == ENOENT ? CUDEV_OK
                                             : cudev_error_errno(err, "cannot read the ledger %s", folder);
}

void cudev_ledger_close(cudev_ledger_reader *reader)
{
    if (reader->folder)
        closedir(reader->folder);
    free(reader->text);
    reader->folder = NULL;
    reader->text = NULL;
}

static bool read_record(cudev_ledger_reader *reader, int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size > CUDEV_RECORD_LIMIT)
        return false;
    reader->uid = status.st_uid;
    reader->touched = cudev_seconds(status.st_mtim);
    ssize_t length = TEMP_FAILURE_RETRY(read(fd, reader->text, CUDEV_RECORD_LIMIT));
    return length > 0 && cudev_record_parse(reader->text, (size_t)length, &reader->record);
}

/* A shared probe, because exclusive ones would take each other for the holder. */
static bool is_alive(const cudev_record *record, int fd)
{
    if (record->until && (double)record->until * 1e-6 > cudev_now(CLOCK_REALTIME))
        return true;
    return flock(fd, LOCK_SH | LOCK_NB) != 0;
}

static void count_waiter(cudev_ledger_reader *reader, const char *name)
{
    char *end;
    unsigned long uid = strtoul(name + strlen(WAITER_PREFIX), &end, 10);
    reader->waiters++;
    reader->ahead += uid == geteuid() && *end == '.' && strtoll(end + 1, NULL, 10) < reader->own_since;
}

static cudev_status visit(cudev_ledger_reader *reader, const char *name, bool *found, cudev_error *err)
{
    int folder = dirfd(reader->folder);
    int fd = openat(folder, name, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
    /* To skip a record for want of descriptors or memory could grant its GPU twice. */
    if (fd < 0)
        return errno == EMFILE || errno == ENFILE || errno == ENOMEM
                   ? cudev_error_errno(err, "cannot read the ledger")
                   : CUDEV_OK;
    if (read_record(reader, fd)) {
        *found = is_alive(&reader->record, fd);
        if (!*found && reader->record.format == CUDEV_RECORD_FORMAT)
            unlinkat(folder, name, 0);
    }
    close(fd);
    reader->file_name = name;
    return CUDEV_OK;
}

cudev_status cudev_ledger_next(cudev_ledger_reader *reader, bool *found, cudev_error *err)
{
    *found = false;
    for (const struct dirent *file; !*found && reader->folder && (file = readdir(reader->folder));) {
        if (reader->own_since && !strncmp(file->d_name, WAITER_PREFIX, strlen(WAITER_PREFIX)))
            count_waiter(reader, file->d_name);
        else if (file->d_name[0] != '.')
            CUDEV_TRY(visit(reader, file->d_name, found, err));
    }
    return CUDEV_OK;
}
