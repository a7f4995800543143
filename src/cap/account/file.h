/* A lease's account: a file that its processes and its keeper all map.
 *
 * A process has an entry for each GPU that it uses, and writes to no other, so none ever waits for another.
 * It adds to its entry first and sums all the entries afterwards: of two that race, at least one sees the
 * other.
 *
 * An entry counts while its first byte is locked. The lock belongs to the open file, which both the
 * descriptor and the mapping hold. So it outlasts a program's closing all descriptors, ends with exec or
 * death, and owes nothing to process ids. A forked child shares the descriptor, as it does the driver's,
 * which hold the memory.
 */
#ifndef CUDEV_CAP_ACCOUNT_FILE_H
#define CUDEV_CAP_ACCOUNT_FILE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "cap/account/movement.h"

#define CAP_MAGIC "cudev cap 2\n"
enum { CAP_ENTRIES = 512, CAP_UUID_BYTES = 60, CAP_EPOCHS = 1 << 16 };

/* More than any GPU has, and too little for sums to overflow. */
#define CAP_HUGE ((int64_t)1 << 50)

/* The four totals only grow, so two readings bound what the process held at any moment between them. */
typedef struct {
    _Alignas(64) _Atomic uint64_t charged; /* before the driver is asked for memory */
    _Atomic uint64_t refunded;             /* after the driver has it back */
    _Atomic uint64_t confirmed;            /* after the driver gave memory that is sure to be on the GPU */
    _Atomic uint64_t withdrawn;            /* before that goes back */
    _Atomic int64_t pooled;                /* what pools last kept, which they can give back unseen */
    _Atomic int64_t correction;            /* the keeper's, in bytes, times CAP_EPOCHS, plus an epoch */
    _Atomic uint64_t pid_namespace;
    atomic_int pid;
} cap_entry;

typedef struct {
    char uuid[CAP_UUID_BYTES]; /* as NVML writes it */
    atomic_uint entries_used;
    cap_entry entries[CAP_ENTRIES];
} cap_sheet;

typedef struct {
    char magic[16];
    int64_t limit; /* on each GPU; CAP_HUGE for none */
    uint64_t sheet_count;
    cap_movement movement;
    cap_sheet sheets[]; /* one for each GPU */
} cap_file;

typedef struct {
    const char *path; /* not terminated */
    size_t path_length;
    int descriptor;
    uint64_t device, inode;
    size_t size;
    cap_file *file;
} cap_account;

/* Returns why it cannot, or NULL. `path` must outlive the account. */
const char *cudev_account_open(cap_account *account, const char *path, size_t path_length);
void cudev_account_close(cap_account *account);

/* Locks a byte of the file, until its descriptor and mapping have both gone. False if another has it. */
bool cudev_account_lock(const cap_account *account, const void *byte);

/* Whether another has it. In doubt, one has. */
bool cudev_account_is_locked(const cap_account *account, const void *byte);

/* An empty entry for this process, or NULL if none can be had. */
cap_entry *cudev_account_claim(cap_account *account, cap_sheet *sheet);

/* What the living hold, `own` (which may be NULL) among them. Asking who lives takes system calls, so a sum
 * within `enough` is returned without, and may include the dead. */
int64_t cudev_account_sum(cap_account *account, cap_sheet *sheet, const cap_entry *own, int64_t enough);

int64_t cudev_correction_bytes(int64_t correction);

/* Clears the correction, and voids any that the keeper is still working out. */
void cudev_entry_new_epoch(cap_entry *entry);

/* Does nothing if the correction is no longer `seen`. */
void cudev_entry_correct(cap_entry *entry, int64_t seen, int64_t bytes);

#endif
