/* One record of the ledger, as text. docs/formats.md describes the format. */
#ifndef CUDEV_CORE_LEDGER_RECORD_H
#define CUDEV_CORE_LEDGER_RECORD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CUDEV_RECORD_FORMAT = 1, CUDEV_RECORD_LIMIT = 65536 };

/* Times are microseconds since 1970. */
/* clang-format off */
#define CUDEV_RECORD_LASTING_FIELDS(TEXT, NUMBER) \
    TEXT(kind) TEXT(id) TEXT(state) TEXT(gpus) TEXT(within) TEXT(command) TEXT(note) TEXT(visible) TEXT(sizes) \
    TEXT(needs) TEXT(preempt) TEXT(server) TEXT(priority) TEXT(new_note) NUMBER(asked) NUMBER(capacity) \
    NUMBER(share) NUMBER(count) NUMBER(max_held) NUMBER(pid_namespace) NUMBER(since) NUMBER(until) NUMBER(from) \
    NUMBER(urgent) NUMBER(cap) NUMBER(advisory) NUMBER(backfill)
/* A lease has all of these, first and with 18 digits each, so that they can be changed in place. */
#define CUDEV_RECORD_CHANGING_FIELDS(NUMBER) \
    NUMBER(pid) NUMBER(parent) NUMBER(pid_start) NUMBER(deadline) NUMBER(idle_since) NUMBER(can_yield) \
    NUMBER(pause_failed) NUMBER(ran_since) NUMBER(borrowed_at) NUMBER(yields_to) NUMBER(staying) NUMBER(out) \
    NUMBER(by_hand) NUMBER(time_left) NUMBER(lends) NUMBER(wakes) NUMBER(lent) NUMBER(stopped)
#define CUDEV_RECORD_FIELDS(TEXT, NUMBER) \
    CUDEV_RECORD_CHANGING_FIELDS(NUMBER) CUDEV_RECORD_LASTING_FIELDS(TEXT, NUMBER)
/* clang-format on */

/* How a lease's record begins. */
#define CUDEV_RECORD_LEASE_START "cudev-ledger=1\npid=%018d\nparent=%018d\n"

#define CUDEV_RECORD_TEXT(name) const char *name;
#define CUDEV_RECORD_NUMBER(name) int64_t name;

/* A field that is absent is NULL or 0. Of a newer format only `gpus` and `until` are filled in. */
typedef struct {
    int64_t format;
    CUDEV_RECORD_FIELDS(CUDEV_RECORD_TEXT, CUDEV_RECORD_NUMBER)
} cudev_record;

/* The record points into `text`, which is changed. False for anything that is not a whole record. */
bool cudev_record_parse(char *text, size_t length, cudev_record *out);

/* Returns the length, or 0 if it would pass the limit or a field holds a line break. */
size_t cudev_record_format(const cudev_record *record, char out[CUDEV_RECORD_LIMIT]);

#endif
