#include "backend/replay/capped.h"

#include <stdlib.h>
#include <string.h>

#include "cap/account/budget.h"

struct cudev_replay_cap {
    cap_accounts accounts;
    cap_budget budget;
    char list[];
};

static const char *account_list(void)
{
    const char *list = getenv("CUDEV_CAP");
    return list ? list : "";
}

bool cudev_replay_is_capped(const char *uuid)
{
    return cudev_budget_look(account_list(), uuid, &(cap_sizes){0});
}

void cudev_replay_limit(const char *uuid, int64_t *free_bytes, int64_t *total_bytes)
{
    cap_sizes sizes = {(uint64_t)*free_bytes, (uint64_t)*total_bytes};
    cudev_budget_look(account_list(), uuid, &sizes);
    *free_bytes = (int64_t)sizes.free;
    *total_bytes = (int64_t)sizes.total;
}

static cudev_status join(cudev_replay_cap *cap, const char *uuid, cudev_error *err)
{
    const char *problem = cudev_accounts_open(&cap->accounts, cap->list);
    if (problem)
        return cudev_error_set(err, CUDEV_OUT_OF_MEMORY, "its cap's account cannot be opened (%s)", problem);
    if (!cudev_budget_find(&cap->budget, &cap->accounts, uuid))
        return cudev_error_set(err, CUDEV_NO_DEVICE, "it is outside this job's lease");
    if (!cudev_budget_join(&cap->budget))
        return cudev_error_set(err, CUDEV_OUT_OF_MEMORY, "its cap's account has no entry left");
    return CUDEV_OK;
}

cudev_status cudev_replay_cap_open(const char *uuid, cudev_replay_cap **out, cudev_error *err)
{
    const char *list = account_list();
    cudev_replay_cap *cap = calloc(1, sizeof *cap + strlen(list) + 1);
    if (!cap)
        return cudev_error_no_host_memory(err);
    memcpy(cap->list, list, strlen(list) + 1);
    cudev_status status = join(cap, uuid, err);
    if (status == CUDEV_OK)
        *out = cap;
    else
        cudev_replay_cap_close(cap);
    return status;
}

void cudev_replay_cap_close(cudev_replay_cap *cap)
{
    if (cap)
        cudev_accounts_close(&cap->accounts);
    free(cap);
}

bool cudev_replay_charge(cudev_replay_cap *cap, size_t bytes)
{
    return !cap || cudev_budget_charge(&cap->budget, cap_round_up(bytes, 1));
}

void cudev_replay_refund(cudev_replay_cap *cap, size_t bytes)
{
    if (cap)
        cudev_budget_add(&cap->budget, CAP_REFUNDED, cap_round_up(bytes, 1));
}
