/* The program's stream captures. Waiting for a whole context would spoil them, in any mode. */
#ifndef CUDEV_CAP_PAUSE_CAPTURES_H
#define CUDEV_CAP_PAUSE_CAPTURES_H

#include <stdbool.h>

#include "cap/cuda/api.h"

bool cap_has_captures(void);

CUresult cap_note_capture(CUstream stream);
void cap_forget_capture(CUstream stream);

/* Waits for all of a context's work, unless there is a capture. None begins meanwhile. */
CUresult cap_finish_work(CUcontext context, bool *is_finished);

#endif
