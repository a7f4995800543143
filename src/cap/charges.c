/* This process's part in its accounts, of which there is one for each cap that it is inside.
 *
 * They are opened when CUDA is first used. One that is deleted after that goes on working. If one cannot be
 * opened, nobody knows what the lease holds, or on which GPUs: the process says so once, and is refused all
 * device memory. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cap/account.h"
#include "cap/cap.h"

enum { MAX_ACCOUNTS = 16 };

typedef struct {
    cap_account *account;
    cap_sheet *sheet;
    cap_entry *entry; /* NULL until the first charge */
} share;

struct cap_gpu {
    bool known;
    int share_count;
    share shares[MAX_ACCOUNTS];
};

static pthread_mutex_t mutex;
static char *paths;
static cap_account accounts[MAX_ACCOUNTS];
static int account_count;
static bool opened, lost;
static cap_gpu gpus[CAP_MAX_GPUS];

/* The process that started CUDA. Its forked children cannot use CUDA, and leave its accounts alone. */
static atomic_int owner;

void cap_set_accounts(const char *list)
{
    pthread_mutexattr_t recursive;
    pthread_mutexattr_init(&recursive);
    pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&mutex, &recursive);
    paths = strdup(list);
    lost = !paths;
}

/* getpid is a system call, and so is kept off the quick path. */
bool cap_lock(void)
{
    if (!owner)
        return false;
    return pthread_mutex_trylock(&mutex) == 0 || (owner == getpid() && pthread_mutex_lock(&mutex) == 0);
}

void cap_unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

static void open_accounts(void)
{
    opened = true;
    while (paths && !lost) {
        const char *path = strsep(&paths, ":"), *problem = "too many caps are nested";
        if (!*path)
            continue;
        cap_account *account = &accounts[account_count];
        if (account_count < MAX_ACCOUNTS)
            problem = cap_account_open(account, path);
        if (problem) {
            dprintf(
                STDERR_FILENO,
                "cudev: this process gets no GPU memory, since its cap's account cannot be opened (%s: %s). "
                "If its lease has ended, unset CUDEV_CAP.\n",
                path, problem);
            lost = true;
        } else {
            madvise(account->file, (size_t)account->identity.st_size, MADV_DONTFORK);
            account_count++;
        }
    }
}

/* `text` is "GPU-" or "MIG-", and hexadecimal digits with dashes among them. */
static bool is_uuid(const char *text, const CUuuid *uuid)
{
    text += strlen("GPU");
    for (int i = 0; i < 32; i++) {
        unsigned char byte = (unsigned char)uuid->bytes[i / 2];
        if (*text == '-')
            text++;
        if (*text++ != "0123456789abcdef"[i % 2 ? byte % 16 : byte / 16])
            return false;
    }
    return true;
}

static void find_shares(cap_gpu *gpu, const CUuuid *uuid)
{
    gpu->known = true;
    for (cap_account *account = accounts; account < accounts + account_count; account++) {
        for (uint64_t i = 0; i < account->file->sheet_count; i++) {
            if (is_uuid(account->file->sheets[i].uuid, uuid)) {
                gpu->shares[gpu->share_count++] = (share){account, &account->file->sheets[i], NULL};
                break;
            }
        }
    }
}

cap_gpu *cap_gpu_of(int device)
{
    CUuuid uuid;
    if (device < 0 || device >= CAP_MAX_GPUS || real.cuDeviceGetUuid_v2(&uuid, device) != CUDA_SUCCESS)
        return NULL;
    int self = getpid();
    atomic_compare_exchange_strong(&owner, &(int){0}, self);
    if (owner != self || !cap_lock())
        return NULL;
    cap_gpu *gpu = &gpus[device];
    if (!opened)
        open_accounts();
    if (!gpu->known)
        find_shares(gpu, &uuid);
    cap_unlock();
    return lost || gpu->share_count > 0 ? gpu : NULL;
}

cap_gpu *cap_gpu_at(CUmemLocation location)
{
    return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? cap_gpu_of(location.id) : NULL;
}

cap_gpu *cap_current_gpu(void)
{
    int device;
    return real.cuCtxGetDevice(&device) == CUDA_SUCCESS ? cap_gpu_of(device) : NULL;
}

int cap_device(const cap_gpu *gpu)
{
    return (int)(gpu - gpus);
}

/* Adds to one field of each of this process's entries. */
static void add(cap_gpu *gpu, size_t field, int64_t bytes)
{
    if (bytes == 0 || owner != getpid())
        return;
    for (int i = 0; i < gpu->share_count; i++)
        *(_Atomic uint64_t *)((char *)gpu->shares[i].entry + field) += (uint64_t)bytes;
}

void cap_refund(cap_gpu *gpu, int64_t bytes)
{
    add(gpu, offsetof(cap_entry, refunded), bytes);
}
void cap_confirm(cap_gpu *gpu, int64_t bytes)
{
    add(gpu, offsetof(cap_entry, confirmed), bytes);
}
void cap_withdraw(cap_gpu *gpu, int64_t bytes)
{
    add(gpu, offsetof(cap_entry, withdrawn), bytes);
}
void cap_add_pooled(cap_gpu *gpu, int64_t bytes)
{
    add(gpu, offsetof(cap_entry, pooled), bytes);
}

void cap_clear_correction(cap_gpu *gpu)
{
    for (int i = 0; i < gpu->share_count && gpu->shares[i].entry && owner == getpid(); i++)
        cap_entry_new_epoch(gpu->shares[i].entry);
}

static bool has_room(cap_gpu *gpu, int64_t bytes)
{
    for (share *each = gpu->shares; each < gpu->shares + gpu->share_count; each++) {
        int64_t most = each->account->file->limit - bytes;
        if (!each->entry)
            each->entry = cap_account_claim(each->account, each->sheet);
        if (!each->entry || cap_account_sum(each->account, each->sheet, each->entry, most) > most)
            return false;
    }
    return true;
}

bool cap_charge(cap_gpu *gpu, int64_t bytes)
{
    if (bytes == 0)
        return true;
    if (lost || owner != getpid() || !cap_lock())
        return false;
    /* The second look decides. The first keeps a hopeless request from standing in another process's way. */
    bool fits = has_room(gpu, bytes);
    if (fits) {
        add(gpu, offsetof(cap_entry, charged), bytes);
        fits = has_room(gpu, 0);
        if (!fits)
            cap_refund(gpu, bytes);
    }
    cap_unlock();
    return fits;
}

static void lower(size_t *size, int64_t most)
{
    if (size && (int64_t)*size > most)
        *size = most > 0 ? (size_t)most : 0;
}

static void report_cap(cap_gpu *gpu, size_t *free_bytes, size_t *total_bytes)
{
    if (!gpu || !cap_lock())
        return;
    if (lost)
        lower(free_bytes, 0);
    for (share *each = gpu->shares; each < gpu->shares + gpu->share_count; each++) {
        int64_t limit = each->account->file->limit;
        lower(total_bytes, limit);
        if (free_bytes)
            lower(free_bytes, limit - cap_account_sum(each->account, each->sheet, each->entry, 0));
    }
    cap_unlock();
}

CUresult hook_cuDeviceTotalMem_v2(size_t *bytes, int device)
{
    CUresult result = real.cuDeviceTotalMem_v2(bytes, device);
    if (result == CUDA_SUCCESS)
        report_cap(cap_gpu_of(device), NULL, bytes);
    return result;
}

CUresult hook_cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes)
{
    CUresult result = real.cuMemGetInfo_v2(free_bytes, total_bytes);
    if (result == CUDA_SUCCESS) {
        cap_refresh_pools();
        report_cap(cap_current_gpu(), free_bytes, total_bytes);
    }
    return result;
}
