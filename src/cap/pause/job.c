#include "cap/pause/job.h"

#include <string.h>
#include <sys/mman.h>

#include "cap/account/budget.h"
#include "cap/loader/start.h"

bool cap_is_movable;
cap_movement *cap_job;
cap_member *cap_self;
atomic_bool cap_is_exiting;

static atomic_int member_pid;

void cap_learn_job(void)
{
    cap_is_movable = CAP_HAS_GATE && cudev_accounts_are_movable(cap_account_list);
}

static cap_member *claim(const cap_account *account)
{
    cap_movement *movement = &account->file->movement;
    for (unsigned i = 0; i < CAP_MEMBERS; i++) {
        cap_member *member = &movement->members[i];
        if (!cudev_account_lock(account, &member->taken))
            continue;
        memset(member, 0, sizeof *member);
        member->pid = getpid();
        member->place = cap_is_pause(movement->order) ? CAP_OUT : CAP_IN;
        unsigned used = movement->members_used;
        while (used <= i && !atomic_compare_exchange_weak(&movement->members_used, &used, i + 1))
            continue;
        return cudev_account_lock(account, &member->alive) ? member : NULL;
    }
    return NULL;
}

/* The mapping alone holds the locks. So they end with this process, whatever children it has forked. */
bool cap_join_job(void)
{
    cap_account account;
    if (!cudev_accounts_open_movable(&account, cap_account_list))
        return false;
    madvise(account.file, account.size, MADV_DONTFORK);
    cap_self = claim(&account);
    if (!cap_self) {
        cudev_account_close(&account);
        return false;
    }
    close(account.descriptor);
    cap_job = &account.file->movement;
    member_pid = getpid();
    return true;
}

bool cap_is_member(void)
{
    return member_pid && member_pid == getpid();
}

char *cap_copy_text(char *to, const char *end, const char *text)
{
    while (*text && to + 1 < end)
        *to++ = *text++;
    *to = '\0';
    return to;
}

void cap_report(cap_problem problem, unsigned order)
{
    char text[sizeof cap_self->problem] = "", digits[12] = "", *number = &digits[sizeof digits - 1];
    for (unsigned rest = problem.result; rest > 0; rest /= 10)
        *--number = (char)('0' + rest % 10);
    char *next = cap_copy_text(text, text + sizeof text, problem.what);
    if (problem.result) {
        next = cap_copy_text(next, text + sizeof text, " failed with CUDA error ");
        cap_copy_text(next, text + sizeof text, number);
    }
    if (strcmp(text, cap_self->problem) != 0) {
        cap_self->has_problem = false;
        memcpy(cap_self->problem, text, sizeof text);
    }
    cap_self->problem_order = order;
    cap_self->has_problem = true;
}

bool cap_has_failed(unsigned order)
{
    return cap_self->has_problem && cap_self->problem_order == order;
}

bool cap_must_give_up(void)
{
    return cap_is_exiting || !cap_is_pause(cap_job->order) || cap_now() > cap_job->deadline;
}
