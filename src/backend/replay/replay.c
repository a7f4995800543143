#include "backend/replay/replay.h"

#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "backend/replay/capped.h"
#include "backend/replay/reference.h"
#include "backend/replay/twins.h"
#include "base/arch.h"
#include "base/clock.h"

typedef struct {
    cudev_backend base;
    atomic_int holders;
    pthread_mutex_t lock; /* over `allocations` and each device's memory_free */
    void *allocations;    /* a tsearch tree of `allocation` */
    int count;
    int *peers;
    cudev_replay_device devices[];
} machine;

typedef struct {
    cudev_context base;
    machine *machine;
    int ordinal;
    cudev_answer answer;
    cudev_replay_cap *cap; /* or NULL */
} replay_context;

typedef struct {
    char *start;
    size_t bytes;
    int ordinal;
} allocation;

static machine *as_machine(cudev_backend *backend)
{
    return (machine *)backend;
}
static replay_context *as_replay(cudev_context *context)
{
    return (replay_context *)context;
}

/* Devices */

static void replay_release(cudev_backend *backend)
{
    if (atomic_fetch_sub(&as_machine(backend)->holders, 1) == 1)
        free(backend);
}

static int replay_driver_version(cudev_backend *backend)
{
    (void)backend;
    return 0;
}

static bool replay_find_interface(cudev_backend *backend, const char *name, cudev_interface *out)
{
    (void)backend, (void)name, (void)out;
    return false;
}

static cudev_status replay_start(cudev_backend *backend, double timeout, int *count, cudev_error *err)
{
    (void)timeout;
    *count = as_machine(backend)->count;
    return *count ? CUDEV_OK
                  : cudev_error_set(err, CUDEV_NO_DEVICE, "the replayed machine has no visible GPU");
}

static cudev_status replay_identify(cudev_backend *backend, int ordinal, cudev_identity *out,
                                    cudev_error *err)
{
    (void)err;
    *out = as_machine(backend)->devices[ordinal].identity;
    return CUDEV_OK;
}

static void replay_memory(cudev_backend *backend, int ordinal, int64_t *free_bytes, int64_t *total_bytes)
{
    machine *m = as_machine(backend);
    pthread_mutex_lock(&m->lock);
    *free_bytes = m->devices[ordinal].memory_free;
    *total_bytes = m->devices[ordinal].memory_total;
    pthread_mutex_unlock(&m->lock);
    if (m->devices[ordinal].is_under_cap)
        cudev_replay_limit(m->devices[ordinal].identity.uuid, free_bytes, total_bytes);
}

static bool replay_attribute(cudev_backend *backend, int ordinal, int number, int *value)
{
    const cudev_replay_device *device = &as_machine(backend)->devices[ordinal];
    *value = device->attributes[number];
    return device->known[number];
}

static int by_ordinal(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

static bool replay_can_access_peer(cudev_backend *backend, int ordinal, int peer)
{
    const machine *m = as_machine(backend);
    const cudev_replay_device *device = &m->devices[ordinal];
    return bsearch(&peer, m->peers + device->first_peer, device->peer_count, sizeof peer, by_ordinal) != NULL;
}

static cudev_status replay_can_run(cudev_backend *backend, int ordinal, cudev_error *err)
{
    (void)backend, (void)ordinal, (void)err;
    return CUDEV_OK;
}

/* Contexts. Work is done by the time a call returns, so there is nothing to enter, order or wait for. */

static cudev_status replay_open(cudev_backend *backend, int ordinal, cudev_context **out, cudev_error *err)
{
    replay_context *replay = calloc(1, sizeof *replay);
    if (!replay)
        return cudev_error_no_host_memory(err);
    *replay = (replay_context){.base = {backend->ops}, .machine = as_machine(backend), .ordinal = ordinal};
    const cudev_replay_device *device = &replay->machine->devices[ordinal];
    if (device->is_under_cap && cudev_replay_cap_open(device->identity.uuid, &replay->cap, err) != CUDEV_OK) {
        free(replay);
        return err->status;
    }
    replay->machine->holders++;
    *out = &replay->base;
    return CUDEV_OK;
}

static void replay_close(cudev_context *context)
{
    cudev_replay_cap_close(as_replay(context)->cap);
    replay_release(&as_replay(context)->machine->base);
    free(context);
}

static void nothing(cudev_context *context)
{
    (void)context;
}

static cudev_status succeed(cudev_context *context, cudev_error *err)
{
    (void)context, (void)err;
    return CUDEV_OK;
}

static cudev_status replay_handle(cudev_context *context, cudev_handle which, void **out, cudev_error *err)
{
    (void)context, (void)which, (void)out;
    return cudev_error_set(err, CUDEV_UNSUPPORTED, "a replayed machine has no native handles");
}

static cudev_status replay_follow(cudev_context *context, void *stream, bool reverse, cudev_error *err)
{
    (void)stream, (void)reverse;
    return succeed(context, err);
}

static cudev_status replay_clock(cudev_context *context, double *seconds, cudev_error *err)
{
    *seconds = cudev_now(CLOCK_MONOTONIC);
    return succeed(context, err);
}

/* Memory. It is mapped, not reserved, so a laptop can hand out 80 GiB that a script never touches. */

/* Ranges that overlap compare equal, which finds the allocation around an address. */
static int by_address(const void *left, const void *right)
{
    const allocation *a = left, *b = right;
    uintptr_t a_start = (uintptr_t)a->start, b_start = (uintptr_t)b->start;
    return a_start + a->bytes <= b_start ? -1 : b_start + b->bytes <= a_start;
}

static allocation *find_allocation(machine *m, const void *address)
{
    allocation **found =
        tfind(&(allocation){.start = (char *)address, .bytes = 1}, &m->allocations, by_address);
    return found ? *found : NULL;
}

static bool map(machine *m, allocation *block)
{
    block->start =
        mmap(NULL, block->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (block->start == MAP_FAILED)
        return false;
    if (tsearch(block, &m->allocations, by_address))
        return true;
    munmap(block->start, block->bytes);
    return false;
}

static cudev_status replay_alloc(cudev_context *context, size_t bytes, bool pinned, void **out,
                                 cudev_error *err)
{
    machine *m = as_replay(context)->machine;
    allocation *block = malloc(sizeof *block);
    if (!block)
        return cudev_error_no_host_memory(err);
    *block = (allocation){.bytes = bytes, .ordinal = as_replay(context)->ordinal};

    cudev_status status = CUDEV_OK;
    pthread_mutex_lock(&m->lock);
    int64_t *room = &m->devices[block->ordinal].memory_free;
    bool counted = !pinned && *room != CUDEV_UNKNOWN_BYTES;
    cudev_replay_cap *cap = pinned ? NULL : as_replay(context)->cap;
    if ((counted && bytes > (size_t)*room) || !cudev_replay_charge(cap, bytes)) {
        status = cudev_error_set(err, CUDEV_OUT_OF_MEMORY, "out of memory");
    } else if (!map(m, block)) {
        cudev_replay_refund(cap, bytes);
        status = cudev_error_no_host_memory(err);
    } else if (counted) {
        *room -= (int64_t)bytes;
    }
    pthread_mutex_unlock(&m->lock);

    if (status == CUDEV_OK)
        *out = block->start;
    else
        free(block);
    return status;
}

static void replay_free(cudev_context *context, void *memory, bool pinned)
{
    machine *m = as_replay(context)->machine;
    pthread_mutex_lock(&m->lock);
    allocation *block = find_allocation(m, memory);
    int64_t *room = &m->devices[block->ordinal].memory_free;
    if (!pinned && *room != CUDEV_UNKNOWN_BYTES)
        *room += (int64_t)block->bytes;
    if (!pinned)
        cudev_replay_refund(as_replay(context)->cap, block->bytes);
    tdelete(block, &m->allocations, by_address);
    pthread_mutex_unlock(&m->lock);
    munmap(block->start, block->bytes);
    free(block);
}

static cudev_status replay_allow_peer(cudev_context *context, int peer, cudev_error *err)
{
    (void)peer;
    return succeed(context, err);
}

/* Memory that the machine did not hand out is the host's, which is as good as a device's here. */
static cudev_status replay_check_pointer(cudev_context *context, const void *memory, size_t bytes,
                                         cudev_error *err)
{
    replay_context *replay = as_replay(context);
    cudev_status status = CUDEV_OK;
    pthread_mutex_lock(&replay->machine->lock);
    const allocation *block = find_allocation(replay->machine, memory);
    if (block && block->ordinal != replay->ordinal)
        status = cudev_error_set(err, CUDEV_BAD_INPUT, "its start is on GPU %d, not on GPU %d",
                                 block->ordinal, replay->ordinal);
    else if (block && bytes > block->bytes - (size_t)((const char *)memory - block->start))
        status = cudev_error_set(err, CUDEV_BAD_INPUT, "its end lies past the end of its allocation");
    pthread_mutex_unlock(&replay->machine->lock);
    return status;
}

static cudev_status replay_copy(cudev_context *context, void *to, const void *from, size_t bytes,
                                cudev_context *source, cudev_error *err)
{
    (void)source;
    memmove(to, from, bytes);
    return succeed(context, err);
}

/* Computing */

static cudev_status replay_fill(cudev_context *context, cudev_dtype dtype, void *out, int64_t count,
                                uint64_t bits, cudev_error *err)
{
    cudev_reference_fill(dtype, out, count, bits);
    return succeed(context, err);
}

static cudev_status replay_random(cudev_context *context, cudev_dtype dtype, void *out, int64_t count,
                                  uint64_t seed, cudev_error *err)
{
    cudev_reference_random(dtype, out, count, seed);
    return succeed(context, err);
}

static cudev_status replay_reduce(cudev_context *context, const cudev_reduction *work, cudev_error *err)
{
    cudev_answer *answer = &as_replay(context)->answer;
    if (work->axis == CUDEV_WHOLE && work->out)
        answer = (cudev_answer *)((cudev_mailbox *)work->out)->words;
    cudev_twin_reduce(work, answer);
    return succeed(context, err);
}

static cudev_status replay_answer(cudev_context *context, cudev_answer *out, cudev_error *err)
{
    *out = as_replay(context)->answer;
    return succeed(context, err);
}

static cudev_status replay_poll(cudev_context *context, const cudev_mailbox *mailbox, bool *ready,
                                cudev_answer *out, cudev_error *err)
{
    *ready = true;
    memcpy(out, mailbox->words, sizeof *out);
    return succeed(context, err);
}

static cudev_status replay_assign(cudev_context *context, const cudev_formula *formula, void *out,
                                  int64_t count, cudev_error *err)
{
    cudev_reference_assign(formula, out, count);
    return succeed(context, err);
}

/* A kernel is accepted unread, so that a script gets as far as having its arguments checked. */
static cudev_status replay_compile(cudev_context *context, const char *source, const char *name,
                                   const cudev_signature *signature, void **kernel, cudev_error *err)
{
    (void)source, (void)name, (void)signature;
    *kernel = NULL;
    return succeed(context, err);
}

static cudev_status replay_launch(cudev_context *context, void *kernel, cudev_kernel_call *call,
                                  cudev_error *err)
{
    (void)context, (void)kernel, (void)call;
    return cudev_error_set(err, CUDEV_UNSUPPORTED, "a replayed machine cannot run CUDA C++");
}

static cudev_status replay_matmul(cudev_context *context, const cudev_product *product, cudev_error *err)
{
    cudev_reference_matmul(product);
    return succeed(context, err);
}

static cudev_status replay_multiply(cudev_context *context, cudev_dtype dtype, void *y, const void *x,
                                    int64_t count, cudev_error *err)
{
    cudev_reference_multiply(dtype, y, x, count);
    return succeed(context, err);
}

static cudev_status replay_scale(cudev_context *context, cudev_dtype dtype, void *y, double alpha,
                                 int64_t count, cudev_error *err)
{
    cudev_reference_scale(dtype, y, alpha, count);
    return succeed(context, err);
}

static cudev_status replay_axpy(cudev_context *context, cudev_dtype dtype, void *y, double alpha,
                                const void *x, int64_t count, cudev_error *err)
{
    cudev_reference_axpy(dtype, y, alpha, x, count);
    return succeed(context, err);
}

static cudev_status replay_plan_spmv(cudev_context *context, const cudev_csr *matrix, void **plan,
                                     size_t *work_bytes, cudev_error *err)
{
    (void)matrix;
    *plan = NULL;
    *work_bytes = 0;
    return succeed(context, err);
}

static cudev_status replay_spmv(cudev_context *context, const cudev_csr *matrix, void *plan, void *work,
                                const void *x, void *y, cudev_error *err)
{
    (void)plan, (void)work;
    cudev_reference_spmv(matrix, x, y);
    return succeed(context, err);
}

#define OP(member) .member = replay_##member

static const cudev_backend_ops ops = {
    .name = "replay",
    .on_host = true,
    .enter = succeed,
    .leave = nothing,
    .sync = succeed,
    .drain = nothing,
    .trim = nothing,
    .drop_plan = free,
    OP(release),
    OP(driver_version),
    OP(find_interface),
    OP(start),
    OP(identify),
    OP(memory),
    OP(attribute),
    OP(can_access_peer),
    OP(can_run),
    OP(open),
    OP(close),
    OP(handle),
    OP(follow),
    OP(clock),
    OP(alloc),
    OP(free),
    OP(allow_peer),
    OP(check_pointer),
    OP(copy),
    OP(fill),
    OP(random),
    OP(reduce),
    OP(answer),
    OP(poll),
    OP(assign),
    OP(compile),
    OP(launch),
    OP(multiply),
    OP(scale),
    OP(axpy),
    OP(matmul),
    OP(plan_spmv),
    OP(spmv),
};

static void add_architecture(cudev_replay_device *device)
{
    enum { MAJOR = CUDEV_ATTR_compute_capability_major, MINOR = CUDEV_ATTR_compute_capability_minor };
    int traits[CUDEV_TRAIT_COUNT];
    unsigned sm = 10U * (unsigned)device->attributes[MAJOR] + (unsigned)device->attributes[MINOR];
    if (!device->known[MAJOR] || !device->known[MINOR] || !cudev_arch_traits((int)sm, false, traits))
        return;
    for (int i = 0; i < CUDEV_TRAIT_COUNT; i++) {
        const cudev_attribute *attribute = cudev_attribute_find(cudev_traits[i].name);
        if (attribute && !device->known[attribute->number]) {
            device->attributes[attribute->number] = traits[i];
            device->known[attribute->number] = true;
        }
    }
}

cudev_status cudev_replay_new(const cudev_replay_device *devices, int count, const int *peers,
                              size_t peer_count, cudev_backend **out, cudev_error *err)
{
    size_t device_bytes = (size_t)count * sizeof *devices, peer_bytes = peer_count * sizeof *peers;
    machine *m = calloc(1, sizeof *m + device_bytes + peer_bytes);
    if (!m)
        return cudev_error_no_host_memory(err);
    m->base.ops = &ops;
    m->holders = 1;
    m->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    m->count = count;
    m->peers = memcpy(m->devices + count, peers, peer_bytes);
    memcpy(m->devices, devices, device_bytes);
    for (int i = 0; i < count; i++)
        add_architecture(&m->devices[i]);
    *out = &m->base;
    return CUDEV_OK;
}
