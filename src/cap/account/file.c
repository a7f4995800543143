#include "cap/account/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/system.h"

static const char *map_file(cap_account *account)
{
    static const char FOREIGN[] = "it is not an account of this version of cudev";
    struct stat found;
    if (fstat(account->descriptor, &found) != 0)
        return strerror(errno);
    size_t size = account->size = (size_t)found.st_size;
    account->device = found.st_dev;
    account->inode = found.st_ino;
    if (size < sizeof(cap_file))
        return FOREIGN;
    cap_file *file = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, account->descriptor, 0);
    if (file == MAP_FAILED)
        return strerror(errno);
    account->file = file;
    if (strncmp(file->magic, CAP_MAGIC, sizeof CAP_MAGIC) != 0 ||
        file->sheet_count != (size - sizeof *file) / sizeof(cap_sheet))
        return FOREIGN;
    return NULL;
}

/* Never as a standard stream that the program had closed: what it printed would land in the account. */
static int open_file(const cap_account *account)
{
    char path[PATH_MAX];
    if (account->path_length >= sizeof path) {
        errno = ENAMETOOLONG;
        return -1;
    }
    memcpy(path, account->path, account->path_length);
    path[account->path_length] = '\0';
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0 || descriptor > STDERR_FILENO)
        return descriptor;
    int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1L);
    close(descriptor);
    return moved;
}

const char *cudev_account_open(cap_account *account, const char *path, size_t path_length)
{
    *account = (cap_account){.path = path, .path_length = path_length};
    account->descriptor = open_file(account);
    if (account->descriptor < 0)
        return strerror(errno);
    const char *problem = map_file(account);
    if (problem)
        cudev_account_close(account);
    return problem;
}

static bool is_account(const cap_account *account, int descriptor)
{
    struct stat found;
    return fstat(descriptor, &found) == 0 && found.st_dev == account->device &&
           found.st_ino == account->inode;
}

void cudev_account_close(cap_account *account)
{
    if (account->file)
        munmap(account->file, account->size);
    if (account->descriptor >= 0)
        close(account->descriptor);
    *account = (cap_account){.descriptor = -1};
}

/* The program may have closed the descriptor, and its number may be another file's by now. */
static void restore_descriptor(cap_account *account)
{
    if (is_account(account, account->descriptor))
        return;
    account->descriptor = open_file(account);
    if (account->descriptor >= 0 && !is_account(account, account->descriptor)) {
        close(account->descriptor);
        account->descriptor = -1;
    }
}

static struct flock lock_of(const cap_account *account, const void *byte)
{
    return (struct flock){.l_type = F_WRLCK, .l_start = (char *)byte - (char *)account->file, .l_len = 1};
}

bool cudev_account_lock(const cap_account *account, const void *byte)
{
    struct flock lock = lock_of(account, byte);
    return fcntl(account->descriptor, F_OFD_SETLK, &lock) == 0;
}

bool cudev_account_is_locked(const cap_account *account, const void *byte)
{
    struct flock lock = lock_of(account, byte);
    return fcntl(account->descriptor, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

cap_entry *cudev_account_claim(cap_account *account, cap_sheet *sheet)
{
    restore_descriptor(account);
    for (unsigned i = 0; i < CAP_ENTRIES; i++) {
        cap_entry *entry = &sheet->entries[i];
        if (!cudev_account_lock(account, entry))
            continue;
        entry->withdrawn = entry->confirmed;
        entry->refunded = entry->charged;
        entry->pooled = 0;
        entry->pid = getpid();
        entry->pid_namespace = (uint64_t)cudev_pid_namespace();
        cudev_entry_new_epoch(entry);
        unsigned used = sheet->entries_used;
        while (used <= i && !atomic_compare_exchange_weak(&sheet->entries_used, &used, i + 1))
            continue;
        return entry;
    }
    return NULL;
}

static int64_t held_by(const cap_entry *entry)
{
    /* In this order, a change between the two readings can only make it seem more. */
    uint64_t refunded = entry->refunded;
    int64_t held = (int64_t)(entry->charged - refunded) + cudev_correction_bytes(entry->correction);
    return held > 0 ? held : 0;
}

int64_t cudev_account_sum(cap_account *account, cap_sheet *sheet, const cap_entry *own, int64_t enough)
{
    const cap_entry *end = sheet->entries + sheet->entries_used;
    int64_t sum = 0;
    for (const cap_entry *entry = sheet->entries; entry < end; entry++)
        sum += held_by(entry);
    if (sum <= enough)
        return sum;
    restore_descriptor(account);
    sum = 0;
    for (const cap_entry *entry = sheet->entries; entry < end; entry++)
        if (entry == own || cudev_account_is_locked(account, entry))
            sum += held_by(entry);
    return sum;
}

static int64_t epoch_of(int64_t correction)
{
    return correction & (CAP_EPOCHS - 1);
}

int64_t cudev_correction_bytes(int64_t correction)
{
    return (correction - epoch_of(correction)) / CAP_EPOCHS;
}

void cudev_entry_new_epoch(cap_entry *entry)
{
    entry->correction = epoch_of(entry->correction + 1);
}

void cudev_entry_correct(cap_entry *entry, int64_t seen, int64_t bytes)
{
    atomic_compare_exchange_strong(&entry->correction, &seen, bytes * CAP_EPOCHS + epoch_of(seen));
}
