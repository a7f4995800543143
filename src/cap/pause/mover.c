#include "cap/pause/mover.h"

#include "cap/cuda/driver.h"
#include "cap/loader/program.h"
#include "cap/pause/captures.h"
#include "cap/pause/gate.h"
#include "cap/pause/move.h"
#include "cap/pause/signals.h"
#include "cap/support/lock.h"
#include "cap/support/say.h"

enum { TICK = CAP_SECOND / 2, RETRY = CAP_SECOND / 10, POLL = CAP_MILLISECOND };

/* Held while an order is carried out. */
static cap_mutex busy;

static void doze(void)
{
    cap_await_bell(cap_job, cap_job->bell, POLL);
}

/* A capture cannot end behind a shut gate, and waiting for the GPU would spoil it. */
static cap_problem shut_gate(void)
{
    for (;;) {
        if (!cap_has_captures()) {
            cap_gate.position = CAP_SHUT;
            while (cap_gate.calls > 0) {
                if (cap_must_give_up())
                    return (cap_problem){"a CUDA call did not return in time", 0};
                doze();
            }
            if (!cap_has_captures())
                return (cap_problem){0};
            cap_set_gate(CAP_OPEN);
        }
        if (cap_must_give_up())
            return (cap_problem){"a stream capture did not end in time", 0};
        doze();
    }
}

static void open_gate(void)
{
    cap_unwatch_signals();
    cap_set_gate(CAP_OPEN);
    cap_self->place = CAP_IN;
    cap_drop_copies();
}

static void park(void)
{
    cap_watch_signals();
    cap_set_gate(CAP_PARKED);
    if (cap_is_all_out())
        cap_self->place = CAP_OUT;
}

/* Only harmless calls can be past the gate, and they have no work to wait for. */
static void shut_parked_gate(void)
{
    cap_gate.position = CAP_SHUT;
    while (cap_gate.calls > 0 && !cap_is_exiting)
        doze();
}

static void go_out(void)
{
    static const cap_problem UNMOVABLE = {"its memory is managed, or shared with something else", 0};
    cap_problem problem = cap_self->is_unmovable ? UNMOVABLE : shut_gate();
    if (!problem.what)
        problem = cap_self->is_unmovable ? UNMOVABLE : cap_move_out();
    if (!problem.what) {
        park();
        return;
    }
    unsigned order = cap_job->order;
    if (cap_move_in().what)
        park();
    else
        open_gate();
    if (cap_is_pause(order))
        cap_report(problem, order);
}

static void come_back(unsigned order)
{
    shut_parked_gate();
    cap_problem problem = cap_is_exiting ? (cap_problem){"it is exiting", 0} : cap_move_in();
    if (!problem.what) {
        open_gate();
        return;
    }
    park();
    if (!cap_is_pause(order))
        cap_report(problem, order);
}

/* A process that a failure has left half out comes back first, whatever the order. */
static void obey(unsigned order)
{
    int place = cap_self->place;
    if (cap_is_pause(order) ? place == CAP_OUT || (place == CAP_IN && cap_has_failed(order))
                            : place == CAP_IN)
        return;
    cap_self->place = CAP_BETWEEN;
    if (cap_job->order != order)
        cap_self->place = place;
    else if (place == CAP_IN)
        go_out();
    else
        come_back(order);
}

/* A call that is still there after a tick is waiting for the GPU's work. */
static void tick(void)
{
    static bool had_calls;
    bool has_calls = cap_gate.position == CAP_OPEN && cap_gate.calls > 0;
    if (has_calls && had_calls)
        cap_job->worked_at = cap_now();
    had_calls = has_calls;
    cap_gate.has_worked = false;
    if (cap_gate.position == CAP_PARKED)
        cap_watch_signals();
    else if (cap_self->awaiting == 0)
        cap_unwatch_signals();
}

/* It looks at the order at each tick too, in case a keeper was killed before it rang. */
static void *run(void *unused)
{
    cap_is_inside = true;
    cap_mutex_lock(&busy);
    for (int64_t next_tick = 0; !cap_is_exiting;) {
        unsigned order = cap_job->order;
        obey(order);
        int64_t now = cap_now();
        if (now >= next_tick) {
            tick();
            next_tick = now + TICK;
        }
        cap_mutex_unlock(&busy);
        unsigned heard = cap_job->bell;
        bool is_settled = cap_self->place == (cap_is_pause(order) ? CAP_OUT : CAP_IN);
        int64_t until = is_settled ? next_tick : now + RETRY;
        for (; cap_job->order == order && now < until; now = cap_now(), heard = cap_job->bell)
            cap_await_bell(cap_job, heard, until - now);
        cap_mutex_lock(&busy);
    }
    cap_mutex_unlock(&busy);
    return unused;
}

/* The driver is about to take itself apart, and must not be in use by then. */
static void stop_at_exit(void *unused)
{
    (void)unused;
    if (!cap_is_member())
        return;
    cap_is_exiting = true;
    cap_ring(cap_job);
    cap_mutex_lock(&busy);
    cap_mutex_unlock(&busy);
}

/* The order is read again after joining, since a keeper that gave it just before has not seen this process.
 */
static bool start(void)
{
    pthread_t thread;
    if (!cap_find_program_calls() || (!cap_is_member() && !cap_join_job()))
        return false;
    cap_mutex_lock(&busy);
    bool is_started = program.at_exit(stop_at_exit, NULL, NULL) == 0 && cap_start_thread(&thread, run, NULL);
    if (is_started) {
        if (cap_self->place == CAP_OUT || cap_is_pause(cap_job->order))
            park();
        else
            open_gate();
    }
    cap_mutex_unlock(&busy);
    return is_started;
}

bool cap_start_mover(void)
{
    static cap_mutex starting;
    CUcontext context;
    cap_is_inside = true;
    bool has_cuda = real.cuCtxGetCurrent(&context) != CUDA_ERROR_NOT_INITIALIZED;
    cap_is_inside = false;
    if (!has_cuda || !cap_claim_process())
        return true;
    cap_mutex_lock(&starting);
    bool is_started = cap_gate.position != CAP_UNUSED || start();
    cap_mutex_unlock(&starting);
    if (!is_started)
        CAP_SAY_ONCE("CUDA is refused: this process cannot be made pausable, since its lease has ended, "
                     "its job has too many that use CUDA, or it can start no thread");
    return is_started;
}
