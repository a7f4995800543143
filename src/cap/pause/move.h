/* Moving this process's blocks to the host and back, with the gate shut.
 *
 * No block leaves the GPU until all have been copied, and no copy is dropped until all are back. Each step is
 * written down as it is done. So after any failure, cap_move_in can be called until it succeeds. */
#ifndef CUDEV_CAP_PAUSE_MOVE_H
#define CUDEV_CAP_PAUSE_MOVE_H

#include "cap/pause/job.h"

cap_problem cap_move_out(void);

/* If it fails, it gives back what it took of the GPU. */
cap_problem cap_move_in(void);

/* After that has succeeded. The gate may be open. */
void cap_drop_copies(void);

bool cap_is_all_out(void);

#endif
