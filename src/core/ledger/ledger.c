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

cudev_status cudev_ledger_make(const char *folder, cudev_error *err)
{
    if (access(folder, F_OK) == 0)
        return CUDEV_OK;
    /* Under another name first: no other user may find it before its mode is right. If two race, one rename
     * fails or replaces a folder that is still empty. */
    char draft[PATH_MAX + 8];
    snprintf(draft, sizeof draft, "%s.XXXXXX", folder);
    if (!mkdtemp(draft))
        return cudev_error_errno(err, "cannot make the ledger %s", folder);
    if (chmod(draft, 01777) == 0 && rename(draft, folder) == 0)
        return CUDEV_OK;
    cudev_status status = cudev_error_errno(err, "cannot make the ledger %s", folder);
    rmdir(draft);
    return access(folder, F_OK) == 0 ? CUDEV_OK : status;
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

cudev_status cudev_ledger_publish(const char *folder, const char *name, const cudev_record *record,
                                  time_t date, cudev_entry *out, cudev_error *err)
{
    char draft[PATH_MAX];
    if (snprintf(out->path, sizeof out->path, "%s/%s", folder, name) >= PATH_MAX ||
        snprintf(draft, sizeof draft, "%s/.%012llx", folder, (unsigned long long)cudev_file_token()) >=
            PATH_MAX)
        return cudev_error_set(err, CUDEV_IO, "the ledger's path is too long");

    cudev_status status = write_draft(draft, record, &out->fd, err);
    if (status == CUDEV_OK && date)
        futimens(out->fd, (struct timespec[]){{.tv_sec = date}, {.tv_sec = date}});
    /* A reservation must outlast a power cut. */
    if (status == CUDEV_OK && date && record->until && fsync(out->fd) != 0)
        status = cudev_error_errno(err, "writing failed");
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

bool cudev_ledger_touch(const cudev_entry *entry)
{
    return entry->fork_generation && utimensat(AT_FDCWD, entry->path, NULL, 0) == 0;
}

/* With its bell, if it has one. */
static void remove_record(const char *path)
{
    char bell[PATH_MAX + NAME_MAX + 3];
    const char *name = strrchr(path, '/') + 1;
    snprintf(bell, sizeof bell, "%.*s.%s", (int)(name - path), path, name);
    unlink(bell);
    unlink(path);
}

void cudev_ledger_withdraw(cudev_entry *entry)
{
    if (entry->fork_generation == cudev_fork_generation())
        remove_record(entry->path);
    cudev_ledger_leave(entry);
}

/* A child may have closed the descriptor and opened something else with its number, so it is left alone. */
void cudev_ledger_leave(cudev_entry *entry)
{
    if (entry->fork_generation == cudev_fork_generation())
        close(entry->fd);
    entry->fork_generation = 0;
}

static bool read_record(int fd, cudev_reading *out)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size > CUDEV_RECORD_LIMIT)
        return false;
    out->uid = status.st_uid;
    out->touched = cudev_seconds(status.st_mtim);
    ssize_t length = TEMP_FAILURE_RETRY(read(fd, out->text, CUDEV_RECORD_LIMIT));
    return length > 0 && cudev_record_parse(out->text, (size_t)length, &out->record);
}

/* A shared probe, because exclusive ones would take each other for the holder. */
static bool is_alive(const cudev_record *record, int fd)
{
    if (record->until && (double)record->until * 1e-6 > cudev_now(CLOCK_REALTIME))
        return true;
    return flock(fd, LOCK_SH | LOCK_NB) != 0;
}

/* This process's clock may be wrong, so it removes no reservation or drain but its own user's. */
static bool may_remove(const cudev_reading *dead)
{
    if (dead->record.format != CUDEV_RECORD_FORMAT)
        return false;
    return !dead->record.until || strcmp(dead->record.kind, "claim") == 0 || dead->uid == geteuid();
}

cudev_status cudev_ledger_read(const char *folder, const char *name, cudev_reading *out, cudev_error *err)
{
    char path[PATH_MAX + NAME_MAX + 2];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    out->is_alive = false;
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
    /* To skip a record for want of descriptors or memory could grant its GPU twice. */
    if (fd < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM))
        return cudev_error_errno(err, "cannot read the ledger %s", folder);
    if (fd < 0)
        return CUDEV_OK;
    if (read_record(fd, out)) {
        out->is_alive = is_alive(&out->record, fd);
        if (!out->is_alive && may_remove(out))
            remove_record(path);
    }
    close(fd);
    return CUDEV_OK;
}

/* A process that is killed as it publishes leaves its draft. One that was only stopped will write another. */
static void remove_if_stale_draft(int folder, const char *name)
{
    enum { TOKEN_DIGITS = 12, STALE_SECONDS = 2 };
    struct stat status;
    bool is_draft = strspn(name + 1, "0123456789abcdef") == TOKEN_DIGITS && !name[1 + TOKEN_DIGITS];
    if (is_draft && fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        cudev_seconds(status.st_ctim) + STALE_SECONDS < cudev_now(CLOCK_REALTIME))
        unlinkat(folder, name, 0);
}

static cudev_status add_names(DIR *files, cudev_listing *out, cudev_error *err)
{
    size_t room = 0;
    for (const struct dirent *file; (file = readdir(files));) {
        if (file->d_name[0] == '.') {
            remove_if_stale_draft(dirfd(files), file->d_name);
            continue;
        }
        if (out->count == room) {
            room = 2 * room + 64;
            cudev_file_name *grown = realloc(out->names, room * sizeof *grown);
            if (!grown)
                return cudev_error_no_host_memory(err);
            out->names = grown;
        }
        memcpy(out->names[out->count++], file->d_name, strlen(file->d_name) + 1);
    }
    return CUDEV_OK;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(a, b);
}

cudev_status cudev_ledger_list(const char *folder, cudev_listing *out, cudev_error *err)
{
    DIR *files = opendir(folder);
    if (!files)
        return errno == ENOENT ? CUDEV_OK : cudev_error_errno(err, "cannot read the ledger %s", folder);
    cudev_status status = add_names(files, out, err);
    closedir(files);
    if (out->count)
        qsort(out->names, out->count, sizeof *out->names, by_name);
    return status;
}
