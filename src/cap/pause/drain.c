/* The driver's wait has no time limit, so another thread makes it, and is left to it if the pause is given
 * up.
 */
#include "cap/pause/drain.h"

#include "cap/loader/program.h"
#include "cap/pause/copy.h"
#include "cap/pause/gate.h"
#include "cap/table/allocations.h"

enum { MOST_CONTEXTS = 64 };

static struct {
    pthread_t thread;
    bool is_started;
    atomic_bool is_done, is_abandoned;
    int count;
    cap_cost contexts[MOST_CONTEXTS];
    cap_problem problem;
} waiter;

static cap_problem synchronize_all(void)
{
    for (int i = 0; i < waiter.count && !waiter.is_abandoned; i++) {
        CAP_STEP(cuCtxSetCurrent, (CUcontext)waiter.contexts[i].context);
        CUresult result = waiter.is_abandoned ? CUDA_SUCCESS : real.cuCtxSynchronize();
        if (result != CUDA_SUCCESS)
            return (cap_problem){"cuCtxSynchronize", result};
    }
    return (cap_problem){0};
}

static void *run(void *unused)
{
    cap_is_inside = true;
    waiter.problem = synchronize_all();
    waiter.is_done = true;
    cap_ring(cap_job);
    return unused;
}

static cap_problem await_waiter(void)
{
    while (waiter.is_started) {
        unsigned heard = cap_job->bell;
        if (waiter.is_done) {
            program.pthread_join(waiter.thread, NULL);
            waiter.is_started = false;
        } else if (cap_must_give_up()) {
            waiter.is_abandoned = true;
            return (cap_problem){"a kernel did not end in time", 0};
        } else {
            cap_await_bell(cap_job, heard, 10L * CAP_MILLISECOND);
        }
    }
    return (cap_problem){0};
}

/* One that an earlier pause left behind says nothing of the work since. */
cap_problem cap_drain(void)
{
    CAP_PASS_ON(await_waiter());
    waiter.count = cap_list_contexts(waiter.contexts, MOST_CONTEXTS);
    if (waiter.count > MOST_CONTEXTS)
        return (cap_problem){"it has more than 64 contexts", 0};
    if (waiter.count == 0)
        return (cap_problem){0};
    waiter.is_done = waiter.is_abandoned = false;
    waiter.is_started = cap_start_thread(&waiter.thread, run, NULL);
    if (!waiter.is_started)
        return (cap_problem){"it can start no thread", 0};
    CAP_PASS_ON(await_waiter());
    return waiter.problem;
}
