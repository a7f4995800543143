/* The gate before the driver: its position, and the calls that are past it.
 *
 * A call counts itself in and then reads the position. The mover sets the position and then reads the count.
 * So at least one sees the other. */
#ifndef CUDEV_CAP_PAUSE_GATE_H
#define CUDEV_CAP_PAUSE_GATE_H

#include <stdatomic.h>
#include <stdbool.h>

typedef enum {
    CAP_UNUSED, /* CUDA has not started */
    CAP_OPEN,
    CAP_SHUT,  /* memory is moving, and no call passes */
    CAP_PARKED /* it is on the host, and calls that do not need it pass */
} cap_position;

typedef struct {
    _Atomic cap_position position;
    atomic_int calls;
    atomic_bool has_worked; /* and the job has been told so, since the mover last cleared this */
} cap_gate_state;
extern cap_gate_state cap_gate;

/* Whether this thread is past the gate. Calls that it makes from there are part of the first. */
extern _Thread_local bool cap_is_inside;

/* Wakes those that wait. */
void cap_set_gate(cap_position position);

#endif
