#include "cap/account/budget.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const char *open_next(cap_accounts *accounts, const char *path, size_t length)
{
    if (accounts->count == CAP_MAX_ACCOUNTS)
        return "too many caps are nested";
    cap_account *account = &accounts->each[accounts->count];
    const char *problem = cudev_account_open(account, path, length);
    if (!problem) {
        madvise(account->file, account->size, MADV_DONTFORK);
        accounts->count++;
    }
    return problem;
}

const char *cudev_accounts_open(cap_accounts *accounts, const char *list)
{
    accounts->count = 0;
    accounts->opener = getpid();
    while (*list) {
        size_t length = strcspn(list, ":");
        const char *problem = length > 0 ? open_next(accounts, list, length) : NULL;
        if (problem) {
            cudev_accounts_close(accounts);
            return problem;
        }
        list += length + (list[length] == ':');
    }
    return accounts->count > 0 ? NULL : "none is named";
}

void cudev_accounts_close(cap_accounts *accounts)
{
    while (accounts->count > 0 && accounts->opener == getpid())
        cudev_account_close(&accounts->each[--accounts->count]);
}

bool cudev_accounts_open_movable(cap_account *account, const char *list)
{
    while (*list) {
        size_t length = strcspn(list, ":");
        if (!cudev_account_open(account, list, length)) {
            if (account->file->movement.is_movable)
                return true;
            cudev_account_close(account);
        }
        list += length + (list[length] == ':');
    }
    return false;
}

bool cudev_accounts_are_movable(const char *list)
{
    cap_account account;
    if (!list || !cudev_accounts_open_movable(&account, list))
        return false;
    cudev_account_close(&account);
    return true;
}

/* CUDA does not say whether a UUID is a slice's, and NVML on a Jetson gives no prefix. */
static const char *digits_of(const char *uuid)
{
    size_t length = strlen("GPU-");
    return strncmp(uuid, "GPU-", length) == 0 || strncmp(uuid, "MIG-", length) == 0 ? uuid + length : uuid;
}

static cap_sheet *sheet_of(const cap_account *account, const char *uuid)
{
    for (uint64_t i = 0; i < account->file->sheet_count; i++)
        if (strcmp(digits_of(account->file->sheets[i].uuid), digits_of(uuid)) == 0)
            return &account->file->sheets[i];
    return NULL;
}

bool cudev_budget_find(cap_budget *budget, cap_accounts *accounts, const char *uuid)
{
    cap_sheet *sheet = NULL;
    budget->count = 0;
    budget->opener = accounts->opener;
    for (int i = 0; i < accounts->count; i++) {
        sheet = sheet_of(&accounts->each[i], uuid);
        if (sheet)
            budget->shares[budget->count++] = (cap_share){&accounts->each[i], sheet, NULL};
    }
    return sheet != NULL;
}

bool cudev_budget_join(cap_budget *budget)
{
    for (cap_share *each = budget->shares; each < budget->shares + budget->count; each++) {
        if (!each->entry)
            each->entry = cudev_account_claim(each->account, each->sheet);
        if (!each->entry)
            return false;
    }
    return true;
}

static void add(cap_budget *budget, cap_total total, int64_t bytes)
{
    static const size_t OFFSETS[] = {[CAP_CHARGED] = offsetof(cap_entry, charged),
                                     [CAP_REFUNDED] = offsetof(cap_entry, refunded),
                                     [CAP_CONFIRMED] = offsetof(cap_entry, confirmed),
                                     [CAP_WITHDRAWN] = offsetof(cap_entry, withdrawn),
                                     [CAP_POOLED] = offsetof(cap_entry, pooled)};
    for (int i = 0; i < budget->count; i++)
        *(_Atomic uint64_t *)((char *)budget->shares[i].entry + OFFSETS[total]) += (uint64_t)bytes;
}

void cudev_budget_add(cap_budget *budget, cap_total total, int64_t bytes)
{
    if (bytes != 0 && budget->opener == getpid())
        add(budget, total, bytes);
}

void cudev_budget_clear_correction(cap_budget *budget)
{
    for (int i = 0; i < budget->count && budget->opener == getpid(); i++)
        cudev_entry_new_epoch(budget->shares[i].entry);
}

static bool has_room(cap_budget *budget, int64_t bytes)
{
    for (cap_share *each = budget->shares; each < budget->shares + budget->count; each++) {
        int64_t most = each->account->file->limit - bytes;
        if (cudev_account_sum(each->account, each->sheet, each->entry, most) > most)
            return false;
    }
    return true;
}

bool cudev_budget_has_room(cap_budget *budget, int64_t bytes)
{
    return budget->opener == getpid() && has_room(budget, bytes);
}

/* The second look decides. The first keeps a hopeless request from standing in another process's way. */
bool cudev_budget_charge(cap_budget *budget, int64_t bytes)
{
    if (bytes == 0)
        return true;
    if (!cudev_budget_has_room(budget, bytes))
        return false;
    add(budget, CAP_CHARGED, bytes);
    if (has_room(budget, 0))
        return true;
    add(budget, CAP_REFUNDED, bytes);
    return false;
}

static void lower(uint64_t *size, int64_t most)
{
    if (most < 0)
        *size = 0;
    else if (*size > (uint64_t)most)
        *size = (uint64_t)most;
}

void cudev_budget_limit(cap_budget *budget, cap_sizes *sizes)
{
    for (cap_share *each = budget->shares; each < budget->shares + budget->count; each++) {
        int64_t limit = each->account->file->limit;
        lower(&sizes->total, limit);
        if (sizes->free > 0)
            lower(&sizes->free, limit - cudev_account_sum(each->account, each->sheet, each->entry, 0));
    }
}

bool cudev_budget_look(const char *list, const char *uuid, cap_sizes *sizes)
{
    cap_accounts accounts;
    cap_budget budget;
    if (cudev_accounts_open(&accounts, list))
        return false;
    bool is_leased = cudev_budget_find(&budget, &accounts, uuid);
    if (is_leased)
        cudev_budget_limit(&budget, sizes);
    cudev_accounts_close(&accounts);
    return is_leased;
}
