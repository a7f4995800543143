/* The part of an account through which a keeper pauses a job. The keeper writes orders, and each process that
 * uses CUDA, a member, writes where its memory is.
 *
 * A member that means to move says CAP_BETWEEN first, and reads the order again afterwards. So a keeper that
 * gives an order, and then sees a member in the place for it, knows that it will stay there. */
#ifndef CUDEV_CAP_ACCOUNT_MOVEMENT_H
#define CUDEV_CAP_ACCOUNT_MOVEMENT_H

#include <linux/futex.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#if defined(__LP64__) && (defined(__x86_64__) || defined(__aarch64__))
#define CAP_HAS_GATE 1
#else
#define CAP_HAS_GATE 0
#endif

enum { CAP_MEMBERS = 256, CAP_NAME_BYTES = 48, CAP_LINE_BYTES = 400 };
enum { CAP_MILLISECOND = 1000000, CAP_SECOND = 1000000000 };

/* Where a member's memory is: on the GPU with the gate open, on its way, or on the host. */
enum { CAP_IN, CAP_BETWEEN, CAP_OUT };

typedef struct {
    char taken, alive; /* each is locked: the first before the rest is filled in, the second after */
    atomic_bool is_unmovable, has_problem;
    atomic_int pid, place;
    atomic_int wanting, awaiting; /* calls that wait at the gate, and for a GPU by right */
    atomic_uint problem_order;    /* which it could not carry out */
    _Atomic int64_t movable;      /* bytes, wherever they are */
    char wanted_by[CAP_NAME_BYTES], unmovable[CAP_NAME_BYTES], problem[128];
} cap_member;

typedef struct {
    bool is_movable;
    atomic_bool is_borrowing;
    atomic_uint bell;                    /* a futex, which changes with all that anybody waits for */
    atomic_uint order;                   /* grows with each; odd to pause, even to run */
    _Atomic int64_t deadline, worked_at; /* by cap_now */
    atomic_uint line_number;             /* grows likewise; odd while there is a line */
    char line[CAP_LINE_BYTES];
    atomic_uint members_used;
    cap_member members[CAP_MEMBERS];
} cap_movement;

static inline bool cap_is_pause(unsigned order)
{
    return order % 2 == 1;
}

/* In nanoseconds. */
static inline int64_t cap_now(void)
{
    struct timespec now = {0};
    syscall(SYS_clock_gettime, (long)CLOCK_MONOTONIC, &now, 0L, 0L);
    return (int64_t)now.tv_sec * CAP_SECOND + now.tv_nsec;
}

static inline void cap_ring(cap_movement *movement)
{
    movement->bell++;
    syscall(SYS_futex, &movement->bell, (long)FUTEX_WAKE, (long)INT32_MAX, 0L);
}

/* Returns when the bell is no longer `heard`, or after that long, which is less than a second; or sooner. */
static inline void cap_await_bell(cap_movement *movement, unsigned heard, long nanoseconds)
{
    syscall(SYS_futex, &movement->bell, (long)FUTEX_WAIT, (long)heard, &(struct timespec){0, nanoseconds});
}

#endif
