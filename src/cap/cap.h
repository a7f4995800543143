/* What the files of the cap share.
 *
 * The loader gives an audit library a C library of its own, which knows nothing of the program's forks or of
 * its threads' starts. So there are no fork handlers here, no <ctype.h>, and malloc only under cap_lock. */
#ifndef CUDEV_CAP_CAP_H
#define CUDEV_CAP_CAP_H

#include <stdbool.h>

#include "cap/driver_api.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): `parameters` is part of a type */
#define CAP_DECLARE_POINTER(name, parameters) CUresult(*name) parameters;
#define CAP_DECLARE_HOOK(name, parameters) CUresult hook_##name parameters;
/* NOLINTEND(bugprone-macro-parentheses) */

/* audit.c: the driver's own functions. */
typedef struct {
    CAP_CALLS(CAP_DECLARE_POINTER)
} cap_driver;
extern cap_driver real;

CAP_HOOKED_CALLS(CAP_DECLARE_HOOK)

enum { CAP_MAX_GPUS = 64, CAP_PAGE = 2 << 20 /* the driver takes memory from the GPU in these */ };

/* More than any GPU has, and too little for sums to overflow. */
#define CAP_HUGE ((int64_t)1 << 50)

static inline int64_t cap_round_up(uint64_t bytes, int64_t unit)
{
    return bytes > CAP_HUGE ? CAP_HUGE : ((int64_t)bytes + unit - 1) / unit * unit;
}

/* A _ptsz function differs from its twin only in what the null stream means. */
static inline CUstream cap_per_thread(CUstream stream)
{
    return stream ? stream : (CUstream)CAP_STREAM_PER_THREAD;
}

/* charges.c: this process's part in the accounts. */

typedef struct cap_gpu cap_gpu;

void cap_set_accounts(const char *paths);

/* Guards this process's records; it may be taken twice. False where there is nothing to guard: before CUDA
 * has started, and in a child forked while it was held. */
bool cap_lock(void);
void cap_unlock(void);

/* NULL where the call is to pass through: the GPU has no cap, or the driver will refuse the call anyway. */
cap_gpu *cap_gpu_of(int device);
cap_gpu *cap_gpu_at(CUmemLocation location);
cap_gpu *cap_current_gpu(void);
int cap_device(const cap_gpu *gpu);

/* False, with nothing charged, if it would pass a cap. cap_entry says what the others mean. */
bool cap_charge(cap_gpu *gpu, int64_t bytes);
void cap_refund(cap_gpu *gpu, int64_t bytes);
void cap_confirm(cap_gpu *gpu, int64_t bytes);
void cap_withdraw(cap_gpu *gpu, int64_t bytes);
void cap_add_pooled(cap_gpu *gpu, int64_t bytes);
void cap_clear_correction(cap_gpu *gpu);

/* records.c: what each of the driver's pointers and handles was charged. */

typedef enum { CAP_CONTEXT, CAP_POINTER, CAP_ARRAY, CAP_HANDLE, CAP_MAPPING } cap_kind;

typedef struct {
    cap_gpu *gpu; /* NULL if it is not counted */
    int64_t bytes;
    bool resident;     /* the GPU is sure to hold all of it, as NVML will show */
    CUcontext context; /* whose end frees it, if any */
} cap_cost;

typedef struct cap_record cap_record;

/* In the current context. */
cap_cost cap_cost_here(int64_t bytes, bool resident);

/* Before the driver allocates: false if it must not. What this process's pools keep unused makes way. */
bool cap_admit(cap_cost cost);

/* After it: records the charge under `key`, or refunds it. Returns `result`. */
CUresult cap_record_result(CUresult result, cap_cost cost, cap_kind kind, uint64_t key);

/* Another record of the same memory, which is refunded when its last record goes. */
void cap_add_reference(cap_kind old_kind, uint64_t old_key, cap_kind kind, uint64_t key);

/* Before the driver frees, since another thread may get the same key at once: takes the record, if there is
 * one, and puts it in front of those in `taken`. */
cap_record *cap_take(cap_kind kind, uint64_t key, cap_record *taken);

/* After it: refunds what was taken, or puts it back. Returns `result`. */
CUresult cap_release_result(CUresult result, cap_record *taken);

/* Takes the records of a context and of all that ends with it. */
cap_record *cap_take_context(CUcontext context);

/* pools.c: memory that the driver keeps for stream-ordered allocations and for graphs. */

void cap_trim_pools(cap_gpu *gpu);
void cap_refresh_pools(void);

/* A stream that is being captured allocates nothing: its graph will. */
bool cap_allocates_now(CUstream stream);

/* Uploads a graph, if its memory fits. `needed` has its bytes on each device. */
CUresult cap_upload_graph(CUgraphExec graph, CUstream stream, const int64_t needed[CAP_MAX_GPUS]);

#endif
