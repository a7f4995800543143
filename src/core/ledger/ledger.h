/* One folder of the ledger, which all users share. It has a small file for each lease, waiter, claim and
 * reservation, and no lock of its own, since a stopped process would hold it. A record may have a bell, a
 * FIFO of the same name with a dot before it. lua/cudev/lease/ has the protocol. */
#ifndef CUDEV_CORE_LEDGER_LEDGER_H
#define CUDEV_CORE_LEDGER_LEDGER_H

#include <dirent.h>
#include <limits.h>
#include <sys/types.h>

#include "base/error.h"
#include "core/ledger/record.h"

/* A file that this process published. All zeros is none. */
typedef struct {
    unsigned fork_generation;
    int fd; /* holds the flock, unless the record ends by the clock */
    char path[PATH_MAX];
} cudev_entry;

/* Makes the folder, open to all, if it is not there. */
cudev_status cudev_ledger_make(const char *folder, cudev_error *err);

/* Replaces a file of that name in one step. `date` is the file's time in seconds; 0 is now. */
cudev_status cudev_ledger_publish(const char *folder, const char *name, const cudev_record *record,
                                  time_t date, cudev_entry *out, cudev_error *err);

/* False if its file has been removed. */
bool cudev_ledger_touch(const cudev_entry *entry);

/* Removes the file; or only lets go of it, which leaves a record that ends by the clock. A forked child only
 * ever lets go. */
void cudev_ledger_withdraw(cudev_entry *entry);
void cudev_ledger_leave(cudev_entry *entry);

/* A record that has been read. It points into itself. */
typedef struct {
    bool is_alive; /* if not, the rest means nothing */
    cudev_record record;
    uid_t uid;
    double touched;
    char text[CUDEV_RECORD_LIMIT];
} cudev_reading;

/* A file that is missing, or is no record, is not alive. A dead record may be removed. */
cudev_status cudev_ledger_read(const char *folder, const char *name, cudev_reading *out, cudev_error *err);

typedef char cudev_file_name[NAME_MAX + 1];

typedef struct {
    cudev_file_name *names;
    size_t count;
} cudev_listing;

/* Adds the names of the folder's records to an empty listing, sorted. A folder that does not exist has none.
 * The caller frees `names`, also after a failure. */
cudev_status cudev_ledger_list(const char *folder, cudev_listing *out, cudev_error *err);

#endif
