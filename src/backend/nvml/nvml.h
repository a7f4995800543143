/* NVML, which tells about GPUs without starting CUDA. Any of its calls can hang on a sick driver, so they
 * are made inside cudev_deadline_run. */
#ifndef CUDEV_BACKEND_NVML_NVML_H
#define CUDEV_BACKEND_NVML_NVML_H

#include "backend/backend.h"
#include "backend/nvml/nvml_api.h"
#include "base/deadline.h"

typedef struct {
    CUDEV_NVML_CALLS(CUDEV_DECLARE_CALL)
} cudev_nvml_calls;

extern cudev_nvml_calls cudev_nvml;

/* Makes a call by name. One that this driver lacks fails like one that it does not support. */
#define NVML(call, ...) NVML_OF(cudev_nvml, call, __VA_ARGS__)
#define NVML_OF(calls, call, ...) \
    ((calls).call ? (cudev_deadline_note(#call), (calls).call(__VA_ARGS__)) : NVML_ERROR_FUNCTION_NOT_FOUND)

/* Loads and initialises NVML, which then stays so: starting it is most of a snapshot's time, shutting it down
 * takes 17 ms, and its descriptors close on exec. CUDEV_UNSUPPORTED means that there is no NVML, which does
 * not rule out CUDA. */
cudev_status cudev_nvml_start(cudev_error *err);

/* Does the same on another thread and returns at once, so that a command can load while the driver wakes. */
void cudev_nvml_start_early(void);

/* Closes the GPUs, which cannot be reset while anyone has them open. The next start opens them again. */
void cudev_nvml_stop(double timeout);

const char *cudev_nvml_text(nvmlReturn_t result);

/* The GPU's true figures, whatever cap this process is under, from the newest memory struct that the driver
 * has. The older one counts the driver's reserve as used. */
nvmlReturn_t cudev_nvml_memory(nvmlDevice_t device, nvmlMemory_t *out);

/* These two keep a deadline of their own. The first is for a program that sizes itself: it gives a cap's
 * figures. */
bool cudev_nvml_memory_by_uuid(const char *uuid, int64_t *free_bytes, int64_t *total_bytes);
bool cudev_nvml_interface(cudev_interface *out);

#endif
