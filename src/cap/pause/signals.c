#include "cap/pause/signals.h"

#include "cap/loader/program.h"
#include "cap/pause/job.h"

atomic_bool cap_is_terminated, cap_is_interrupted;

typedef void handler(int number, siginfo_t *details, void *context);

/* A program that replaces a relay may keep it, to call it or to put it back. So a relay serves one handler
 * for good. All are called with three arguments, which does no harm where there is a gate. */
enum { RELAYS = 8 };
static _Atomic(handler *) served[RELAYS];

static void relay(int index, int number, siginfo_t *details, void *context)
{
    if (cap_is_member()) {
        if (number == SIGTERM)
            cap_is_terminated = true;
        else if (number == SIGINT)
            cap_is_interrupted = true;
        cap_ring(cap_job);
    }
    served[index](number, details, context);
}

#define EACH_RELAY(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7)
#define DEFINE(index)                                                        \
    static void relay_##index(int number, siginfo_t *details, void *context) \
    {                                                                        \
        relay(index, number, details, context);                              \
    }
#define NAME(index) relay_##index,

EACH_RELAY(DEFINE)
static handler *const relays[RELAYS] = {EACH_RELAY(NAME)};

static handler *without_relay(handler *current)
{
    for (int i = 0; i < RELAYS; i++)
        if (current == relays[i])
            return served[i];
    return current;
}

static handler *with_relay(handler *current)
{
    if (without_relay(current) != current)
        return current;
    for (int i = 0; i < RELAYS; i++) {
        handler *found = NULL;
        if (atomic_compare_exchange_strong(&served[i], &found, current) || found == current)
            return relays[i];
    }
    return current;
}

/* If the program sets a handler between the two calls, that one is put back. */
static void replace(int number, handler *(*replacement)(handler *current))
{
    struct sigaction seen, wanted, displaced;
    if (program.sigaction(number, NULL, &seen) != 0 || seen.sa_handler == SIG_DFL ||
        seen.sa_handler == SIG_IGN)
        return;
    wanted = seen;
    wanted.sa_sigaction = replacement(seen.sa_sigaction);
    if (wanted.sa_sigaction != seen.sa_sigaction && program.sigaction(number, &wanted, &displaced) == 0 &&
        displaced.sa_sigaction != seen.sa_sigaction)
        program.sigaction(number, &displaced, NULL);
}

void cap_watch_signals(void)
{
    replace(SIGTERM, with_relay);
    replace(SIGINT, with_relay);
}

void cap_unwatch_signals(void)
{
    replace(SIGTERM, without_relay);
    replace(SIGINT, without_relay);
    cap_is_terminated = false;
}
