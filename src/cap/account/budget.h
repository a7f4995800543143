/* What a process may take of one GPU. It has an account for each cap that it is inside, and must keep within
 * all of them. This knows nothing of a driver, and has no lock: cap.so and the replay backend both use it. */
#ifndef CUDEV_CAP_ACCOUNT_BUDGET_H
#define CUDEV_CAP_ACCOUNT_BUDGET_H

#include "cap/account/file.h"

enum { CAP_MAX_ACCOUNTS = 16 };

static inline int64_t cap_round_up(uint64_t bytes, int64_t unit)
{
    return bytes > CAP_HUGE ? CAP_HUGE : ((int64_t)bytes + unit - 1) / unit * unit;
}

/* Zero is none. They are not mapped in a forked child, which must leave them alone. */
typedef struct {
    int count, opener;
    cap_account each[CAP_MAX_ACCOUNTS]; /* the outermost first */
} cap_accounts;

/* `list` is as CUDEV_CAP has it, and must outlive them. Returns why they cannot all be opened, or NULL. */
const char *cudev_accounts_open(cap_accounts *accounts, const char *list);
void cudev_accounts_close(cap_accounts *accounts);

/* Opens the outermost account in `list` whose job can be paused. False if there is none. */
bool cudev_accounts_open_movable(cap_account *account, const char *list);

/* Whether there is one. `list` may be NULL. */
bool cudev_accounts_are_movable(const char *list);

typedef struct {
    cap_account *account;
    cap_sheet *sheet;
    cap_entry *entry; /* NULL until it is joined */
} cap_share;

typedef struct {
    int count, opener;
    cap_share shares[CAP_MAX_ACCOUNTS];
} cap_budget;

/* False if the innermost lease does not have that GPU. */
bool cudev_budget_find(cap_budget *budget, cap_accounts *accounts, const char *uuid);

/* Gets this process its entries, which the next three need. False if an account has none left. */
bool cudev_budget_join(cap_budget *budget);

/* False, with nothing charged, if it would pass a cap. */
bool cudev_budget_charge(cap_budget *budget, int64_t bytes);

/* The totals of a cap_entry. Adding to the first asks no cap: it is for memory that is taken already. */
typedef enum { CAP_CHARGED, CAP_REFUNDED, CAP_CONFIRMED, CAP_WITHDRAWN, CAP_POOLED } cap_total;
void cudev_budget_add(cap_budget *budget, cap_total total, int64_t bytes);

void cudev_budget_clear_correction(cap_budget *budget);

bool cudev_budget_has_room(cap_budget *budget, int64_t bytes);

typedef struct {
    uint64_t free, total;
} cap_sizes;

/* Lowers a GPU's figures to those of the caps. */
void cudev_budget_limit(cap_budget *budget, cap_sizes *sizes);

/* The same from a list of accounts, of which nothing stays open: a process that only looks may yet fork the
 * ones that allocate. False, with nothing changed, if that GPU is not known to be the lease's. */
bool cudev_budget_look(const char *list, const char *uuid, cap_sizes *sizes);

#endif
