/* The accounts are opened when CUDA is first used. One that is deleted after that goes on working. If one
 * cannot be opened, nobody knows what the lease holds, or on which GPUs, and all device memory is refused. */
#include "cap/cuda/devices.h"

#include <string.h>

#include "cap/loader/start.h"
#include "cap/support/lock.h"
#include "cap/support/say.h"

typedef struct {
    char uuid[sizeof "GPU-01234567-0123-0123-0123-0123456789ab"]; /* empty until it is known */
    bool is_leased;
    cap_budget budget;
} gpu;

/* Guarded by cap_lock. */
static gpu gpus[CAP_MAX_GPUS];
static cap_accounts accounts;
static const char *accounts_problem;

static void write_uuid(const CUuuid *uuid, char *text)
{
    memcpy(text, "GPU", sizeof "GPU");
    text += strlen("GPU");
    for (int i = 0; i < 16; i++) {
        if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10)
            *text++ = '-';
        *text++ = "0123456789abcdef"[(unsigned char)uuid->bytes[i] / 16];
        *text++ = "0123456789abcdef"[(unsigned char)uuid->bytes[i] % 16];
    }
}

/* If it succeeds, the lock is held. The driver is asked first, since that shows that CUDA has started. */
static CUresult lock_gpu(int device, gpu **out)
{
    CUuuid uuid;
    CAP_TRY(CAP_NEED(cuDeviceGetUuid_v2, &uuid, device));
    if (device < 0 || device >= CAP_MAX_GPUS) {
        CAP_SAY_ONCE("a GPU is refused: a cap can count only CUDA's first 64 devices");
        return CUDA_ERROR_DEVICE_UNAVAILABLE;
    }
    if (!cap_claim_process() || !cap_lock())
        return CUDA_ERROR_NOT_INITIALIZED;
    if (accounts.count == 0 && !accounts_problem)
        accounts_problem = cudev_accounts_open(&accounts, cap_account_list);
    gpu *found = *out = &gpus[device];
    if (!found->uuid[0]) {
        write_uuid(&uuid, found->uuid);
        found->is_leased = cudev_budget_find(&found->budget, &accounts, found->uuid);
    }
    return CUDA_SUCCESS;
}

static CUresult join(gpu *wanted)
{
    if (accounts_problem) {
        CAP_SAY_ONCE("this process gets no GPU memory, since its cap's account cannot be opened (",
                     cap_account_list, ": ", accounts_problem, "). If its lease has ended, unset CUDEV_CAP.");
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    if (!wanted->is_leased) {
        CAP_SAY_ONCE(
            wanted->uuid, " is refused, since it is outside this job's lease. ",
            "The job has changed CUDA_VISIBLE_DEVICES or CUDA_DEVICE_ORDER: leave them as they were.");
        return CUDA_ERROR_DEVICE_UNAVAILABLE;
    }
    if (!cudev_budget_join(&wanted->budget)) {
        CAP_SAY_ONCE("this process gets no GPU memory, since its cap's account has no entry left for it");
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    return CUDA_SUCCESS;
}

CUresult cap_budget_of(int device, cap_budget **out)
{
    gpu *found;
    CAP_TRY(lock_gpu(device, &found));
    CUresult result = join(found);
    cap_unlock();
    if (result == CUDA_SUCCESS)
        *out = &found->budget;
    return result;
}

CUresult cap_count_threads(int device, int64_t *count)
{
    int multiprocessors, each;
    CAP_TRY(
        CAP_NEED(cuDeviceGetAttribute, &multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
    CAP_TRY(
        CAP_NEED(cuDeviceGetAttribute, &each, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, device));
    *count = (int64_t)multiprocessors * each;
    return CUDA_SUCCESS;
}

CUresult cap_limit_sizes(int device, cap_sizes *sizes)
{
    gpu *found;
    CAP_TRY(lock_gpu(device, &found));
    if (found->is_leased)
        cudev_budget_limit(&found->budget, sizes);
    else
        sizes->free = 0;
    cap_unlock();
    return CUDA_SUCCESS;
}
