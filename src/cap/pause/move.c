#include "cap/pause/move.h"

#include "cap/cuda/pools.h"
#include "cap/loader/program.h"
#include "cap/pause/blocks.h"
#include "cap/pause/copy.h"
#include "cap/pause/drain.h"
#include "cap/support/lock.h"
#include "cap/table/allocations.h"

static const cap_problem NO_ROOM = {"the GPU has no room for its memory", 0};

/* The host's side */

static struct {
    char *start;
    size_t bytes;
} copies;

static size_t chunks_of(const cap_block *block)
{
    return (block->bytes + CAP_CHUNK - 1) / CAP_CHUNK;
}

/* In huge pages, which are much quicker to fill; and kept from forks, which would have to copy them. */
static cap_problem make_copies(void)
{
    size_t data = 0, chunks = 0;
    for (const cap_block *block = cap_blocks; block; block = block->next) {
        data += block->bytes;
        chunks += chunks_of(block);
    }
    size_t bytes = CAP_PAGE + data + chunks * sizeof(bool);
    char *start = program.mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return (cap_problem){"the host has no room for its memory", 0};
    madvise(start, bytes, MADV_HUGEPAGE);
    madvise(start, bytes, MADV_DONTFORK);
    copies.start = start;
    copies.bytes = bytes;
    char *next = start + (CAP_PAGE - (uintptr_t)start % CAP_PAGE);
    bool *flags = (bool *)(next + data);
    for (cap_block *block = cap_blocks; block; block = block->next) {
        block->copy = next;
        block->is_zero = flags;
        next += block->bytes;
        flags += chunks_of(block);
    }
    return (cap_problem){0};
}

/* In pieces, since the program's own mmap waits meanwhile. */
void cap_drop_copies(void)
{
    enum { PIECE = 128 << 20 };
    if (!copies.start || !cap_lock())
        return;
    for (cap_block *block = cap_blocks; block; block = block->next)
        block->copy = NULL;
    cap_unlock();
    for (size_t done = 0; done + PIECE < copies.bytes; done += PIECE)
        madvise(copies.start + done, PIECE, MADV_DONTNEED);
    munmap(copies.start, copies.bytes);
    copies.start = NULL;
}

/* Windows */

/* A handle need not be mapped, or not whole, or not for writing. It then gets a mapping of the mover's. */
static cap_problem open_window(cap_block *block)
{
    for (const cap_mapping *each = block->mappings; each; each = each->next) {
        if (each->bytes == block->bytes && each->access == CU_MEM_ACCESS_FLAGS_PROT_READWRITE) {
            block->window = each->start;
            return (cap_problem){0};
        }
    }
    CUdeviceptr start;
    CAP_STEP(cuMemAddressReserve, &start, block->bytes, 0, 0, 0);
    CUresult result = real.cuMemMap(start, block->bytes, 0, block->handle, 0);
    if (result != CUDA_SUCCESS) {
        (void)CAP_ASK(cuMemAddressFree, start, block->bytes);
        return (cap_problem){"cuMemMap", result};
    }
    block->window = start;
    block->owns_window = true;
    result = cap_set_access(block, start, block->bytes, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    return (cap_problem){result == CUDA_SUCCESS ? NULL : "cuMemSetAccess", result};
}

static void close_window(cap_block *block)
{
    if (block->owns_window) {
        (void)CAP_ASK(cuMemUnmap, block->window, block->bytes);
        (void)CAP_ASK(cuMemAddressFree, block->window, block->bytes);
    }
    block->window = 0;
    block->owns_window = false;
}

static cap_problem copy(CUcontext context, bool is_out)
{
    cap_problem problem = {0};
    for (cap_block *block = cap_blocks; block && !problem.what; block = block->next)
        if (is_out || block->is_stale)
            problem = open_window(block);
    if (!problem.what)
        problem = cap_copy_blocks(context, is_out);
    for (cap_block *block = cap_blocks; block; block = block->next)
        close_window(block);
    return problem;
}

/* The GPU's side. Memory on the host stays charged, so that it fits in the cap when it comes back. */

static cap_problem evict(cap_block *block)
{
    for (cap_mapping *each = block->mappings; each; each = each->next) {
        if (each->is_mapped)
            CAP_STEP(cuMemUnmap, each->start, each->bytes);
        each->is_mapped = false;
    }
    if (!block->has_handle)
        return (cap_problem){0};
    cudev_budget_add(block->budget, CAP_WITHDRAWN, (int64_t)block->bytes);
    CUresult result = real.cuMemRelease(block->handle);
    if (result != CUDA_SUCCESS) {
        cudev_budget_add(block->budget, CAP_CONFIRMED, (int64_t)block->bytes);
        return (cap_problem){"cuMemRelease", result};
    }
    block->has_handle = false;
    block->is_stale = true;
    return (cap_problem){0};
}

static cap_problem restore(cap_block *block)
{
    if (!block->has_handle) {
        CUresult result = real.cuMemCreate(&block->handle, block->bytes, &block->properties, 0);
        if (result != CUDA_SUCCESS)
            return result == CUDA_ERROR_OUT_OF_MEMORY ? NO_ROOM : (cap_problem){"cuMemCreate", result};
        block->has_handle = true;
        cudev_budget_add(block->budget, CAP_CONFIRMED, (int64_t)block->bytes);
    }
    for (cap_mapping *each = block->mappings; each; each = each->next) {
        if (!each->is_mapped)
            CAP_STEP(cuMemMap, each->start, each->bytes, each->offset, block->handle, 0);
        each->is_mapped = true;
        CUresult result = each->access ? cap_set_access(block, each->start, each->bytes, each->access) : 0;
        if (result != CUDA_SUCCESS)
            return (cap_problem){"cuMemSetAccess", result};
    }
    return (cap_problem){0};
}

/* Whether a block may have been unmapped since all were last back. */
static bool has_left;

static cap_problem move_out(CUcontext context)
{
    CAP_PASS_ON(make_copies());
    CAP_PASS_ON(copy(context, true));
    has_left = true;
    for (cap_block *block = cap_blocks; block; block = block->next)
        CAP_PASS_ON(evict(block));
    return (cap_problem){0};
}

/* It asks first, since taking what there is and giving it back could make another program run out. */
static cap_problem restore_all(CUcontext context)
{
    size_t needed = 0, free_bytes, total;
    for (const cap_block *block = cap_blocks; block; block = block->next)
        needed += block->has_handle ? 0 : block->bytes;
    CAP_STEP(cuMemGetInfo_v2, &free_bytes, &total);
    if (needed > free_bytes)
        return NO_ROOM;
    for (cap_block *block = cap_blocks; block; block = block->next)
        CAP_PASS_ON(restore(block));
    return copy(context, false);
}

static cap_problem move_in(CUcontext context)
{
    cap_problem problem = restore_all(context);
    for (cap_block *block = cap_blocks; block; block = block->next) {
        if (problem.what)
            evict(block);
        else
            block->is_stale = false;
    }
    return problem;
}

static cap_problem move_within(CUcontext context, cap_problem (*move)(CUcontext))
{
    CAP_STEP(cuCtxSetCurrent, context);
    cap_problem problem = move(context);
    (void)CAP_ASK(cuCtxSetCurrent, NULL);
    return problem;
}

/* Any context will do for the copies. A handle needs none, so there may be none. */
static cap_problem move_with_context(cap_problem (*move)(CUcontext))
{
    cap_cost any;
    if (cap_list_contexts(&any, 1) > 0)
        return move_within((CUcontext)any.context, move);
    CUcontext context;
    int device = cap_blocks->properties.location.id;
    CAP_STEP(cuDevicePrimaryCtxRetain, &context, device);
    cap_problem problem = move_within(context, move);
    (void)CAP_ASK(cuDevicePrimaryCtxRelease_v2, device);
    return problem;
}

cap_problem cap_move_out(void)
{
    cap_cost any;
    CAP_PASS_ON(cap_drain());
    if (cap_list_contexts(&any, 1) > 0 && CAP_ASK(cuCtxSetCurrent, (CUcontext)any.context) == CUDA_SUCCESS)
        cap_trim_pools(any.device);
    return cap_blocks ? move_with_context(move_out) : (cap_problem){0};
}

cap_problem cap_move_in(void)
{
    if (has_left && cap_blocks)
        CAP_PASS_ON(move_with_context(move_in));
    has_left = false;
    return (cap_problem){0};
}

bool cap_is_all_out(void)
{
    bool is_out = cap_lock();
    if (!is_out)
        return false;
    for (const cap_block *block = cap_blocks; block; block = block->next)
        is_out = is_out && !block->has_handle;
    cap_unlock();
    return is_out;
}
