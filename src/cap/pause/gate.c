#include "cap/pause/gate.h"

#include "cap/pause/job.h"

cap_gate_state cap_gate;
_Thread_local bool cap_is_inside;

void cap_set_gate(cap_position position)
{
    cap_gate.position = position;
    cap_ring(cap_job);
}
