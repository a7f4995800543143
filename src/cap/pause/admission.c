#include "cap/pause/admission.h"

#include "cap/pause/gate.h"
#include "cap/pause/job.h"
#include "cap/pause/mover.h"
#include "cap/pause/signals.h"
#include "cap/support/lock.h"
#include "cap/support/say.h"

/* Once a call has been left out for good, no later work may build on what it should have done. */
static atomic_bool is_work_refused;

static void count_in(void)
{
    cap_gate.calls++;
    cap_is_inside = true;
}

__attribute__((used)) void cap_dismiss(void)
{
    cap_is_inside = false;
    cap_gate.calls--;
}

static void say_announcement(void)
{
    static atomic_uint said;
    char line[CAP_LINE_BYTES];
    unsigned number = cap_job->line_number;
    if (number % 2 == 0 || number == said)
        return;
    cap_copy_text(line, line + sizeof line, cap_job->line);
    if (number == cap_job->line_number && atomic_exchange(&said, number) != number)
        CAP_SAY(line);
}

/* False while the job is borrowing. The mark comes before the last look, so a keeper that lets it borrow and
 * then sees no mark knows that none will come. */
static bool pin(const char *name)
{
    static cap_mutex mutex;
    cap_mutex_lock(&mutex);
    if (!cap_self->is_unmovable && !cap_job->is_borrowing) {
        cap_copy_text(cap_self->unmovable, cap_self->unmovable + sizeof cap_self->unmovable, name);
        cap_self->is_unmovable = true;
        if (cap_job->is_borrowing)
            cap_self->is_unmovable = false;
    }
    bool is_pinned = cap_self->is_unmovable;
    cap_mutex_unlock(&mutex);
    return is_pinned;
}

typedef enum { NOTHING, MOVE, GPU, RIGHT } awaited;

/* If it is NOTHING, the call is counted in. */
static awaited try_to_pass(const char *name, cap_call_kind kind)
{
    awaited missing = NOTHING;
    count_in();
    cap_position position = cap_gate.position;
    if (kind == CAP_HARMLESS)
        missing = position == CAP_SHUT ? MOVE : NOTHING;
    else if (position != CAP_OPEN)
        missing = GPU;
    else if (kind == CAP_PINNING && !pin(name))
        missing = RIGHT;
    if (missing != NOTHING)
        cap_dismiss();
    return missing;
}

/* What a call has told the keeper that it waits for. */
typedef struct {
    bool gpu, right;
} wants;

static void tell(wants *told, wants now, const char *name)
{
    if (now.gpu && cap_self->wanting == 0)
        cap_copy_text(cap_self->wanted_by, cap_self->wanted_by + sizeof cap_self->wanted_by, name);
    cap_self->wanting += now.gpu - told->gpu;
    cap_self->awaiting += now.right - told->right;
    *told = now;
}

static bool is_coming_back(void)
{
    unsigned order = cap_job->order;
    return !cap_is_pause(order) && !cap_has_failed(order) && !cap_is_exiting;
}

/* A program acts on a signal only after its call has returned, if it is Python, or if it only sets a flag. */
static bool must_stop_waiting(const char *name)
{
    if (!cap_is_terminated && !cap_is_exiting && !is_work_refused)
        return false;
    if (!atomic_exchange(&is_work_refused, true))
        CAP_SAY(name, " is refused, and all later work: the process is ending while it waits for its GPU");
    return true;
}

/* The first SIGINT fails no call, since a notebook is to go on after it, and PyTorch has been seen not to. A
 * second one counts only once there has been time to read what it costs. */
static void mind_interrupt(const char *name, int64_t *explained_at)
{
    if (!atomic_exchange(&cap_is_interrupted, false))
        return;
    if (!*explained_at) {
        *explained_at = cap_now();
        CAP_SAY(
            "the interrupt takes effect when this process has its GPU back. Another, 5 s or more from now, "
            "ends the wait, but the process then loses its data on the GPU.");
    } else if (cap_now() >= *explained_at + (int64_t)5 * CAP_SECOND && !is_coming_back()) {
        is_work_refused = true;
        CAP_SAY(name, " is refused, and all later work: the wait for the GPU was interrupted twice");
    }
}

static bool wait_to_pass(const char *name, cap_call_kind kind)
{
    cap_is_interrupted = false;
    wants told = {0};
    int64_t explained_at = 0;
    awaited missing;
    for (;;) {
        unsigned heard = cap_job->bell;
        missing = try_to_pass(name, kind);
        if (missing == NOTHING)
            break;
        if (missing != MOVE) {
            cap_watch_signals();
            mind_interrupt(name, &explained_at);
            if ((missing == RIGHT || !is_coming_back()) && must_stop_waiting(name))
                break;
            say_announcement();
            tell(&told, (wants){missing == GPU, kind == CAP_PINNING && cap_job->is_borrowing}, name);
        }
        cap_await_bell(cap_job, heard, CAP_SECOND / 2);
    }
    tell(&told, (wants){0}, name);
    return missing == NOTHING;
}

/* Before CUDA has started, and in a forked child, the driver refuses the call by itself. */
static bool admit_slowly(const char *name, cap_call_kind kind)
{
    if (cap_gate.position == CAP_UNUSED && !cap_start_mover())
        return false;
    if (!cap_is_member()) {
        count_in();
        return true;
    }
    if (kind == CAP_HARMLESS)
        return wait_to_pass(name, kind);
    if (is_work_refused || !wait_to_pass(name, kind))
        return false;
    cap_gate.has_worked = true;
    cap_job->worked_at = cap_now();
    return true;
}

bool cap_admit_call(const char *name, cap_call_kind kind)
{
    count_in();
    if (cap_gate.position == CAP_OPEN &&
        (kind == CAP_HARMLESS || (kind == CAP_WORK && cap_gate.has_worked && !is_work_refused)))
        return true;
    cap_dismiss();
    return admit_slowly(name, kind);
}

CUresult cap_readmit(const char *name, cap_call_kind kind)
{
    if (!cap_is_inside)
        return CUDA_SUCCESS;
    cap_dismiss();
    if (cap_admit_call(name, kind))
        return CUDA_SUCCESS;
    count_in(); /* for its stub to count out */
    return CAP_REFUSED;
}
