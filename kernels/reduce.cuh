// How threads and blocks merge their states, and the reduction of rows (a whole array is one), for any
// reducer and any reader. Floats do not add associatively, so every merge happens in an order that only the
// launch's geometry decides. That is what gives the same input the same bits.
#pragma once

#include "kernels/kernels.h"
#include "kernels/run.cuh"
#include "kernels/tagged.cuh"

#define KERNEL extern "C" __global__ __launch_bounds__(THREADS, CUDEV_RESIDENT_BLOCKS) void

constexpr int THREADS = CUDEV_BLOCK_THREADS, WARP_LOG2 = 5, WARP = 1 << WARP_LOG2;

// A reducer's state as words, for shuffles and shared memory.
template <class R> struct Words {
    static constexpr int count = sizeof(R) / 8;
    static_assert(sizeof(R) % 8 == 0 && sizeof(R) <= CUDEV_PARTIAL_BYTES);
    unsigned long long word[count];

    static __device__ Words of(const R &state)
    {
        Words words;
        memcpy(&words, &state, sizeof words);
        return words;
    }

    template <class Fetch> static __device__ R gather(Fetch fetch)
    {
        Words words;
#pragma unroll
        for (int i = 0; i < count; i++)
            words.word[i] = fetch(i);
        R state;
        memcpy(&state, &words, sizeof state);
        return state;
    }

    __device__ R state() const
    {
        return gather([&](int i) { return word[i]; });
    }
};

// Leaves the merge of each `lanes` neighbouring threads in the first of them.
template <class R> __device__ void merge_lanes(const Work &work, R &state, int lanes)
{
    // Unrolling shortens the wait for a small answer; for a large state it only fills the instruction cache.
#pragma unroll(sizeof(R) <= 24 ? 5 : 1)
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        if (distance >= lanes)
            continue;
        Words<R> mine = Words<R>::of(state);
        state.merge(work,
                    Words<R>::gather([&](int i) { return __shfl_down_sync(~0U, mine.word[i], distance); }));
    }
}

// `alone`: the warp's other lanes hold the same states again, or there are none.
template <class R> __device__ void merge_lanes(const Work &work, R &state, int lanes, bool alone)
{
    if constexpr (merges_by_warp<R>) {
        if (alone)
            return state.merge_warp();
    }
    merge_lanes(work, state, lanes);
}

// The same for a team, which is at most a warp or else the whole block.
template <class R> __device__ void merge_team(const Work &work, R &state, int team)
{
    __shared__ Words<R> warps[THREADS / WARP];
    merge_lanes(work, state, min(team, WARP), team >= WARP);
    if (team <= WARP)
        return;
    if (threadIdx.x % WARP == 0)
        warps[threadIdx.x / WARP] = Words<R>::of(state);
    __syncthreads();
    if (threadIdx.x < WARP) {
        state = warps[threadIdx.x % (THREADS / WARP)].state();
        merge_lanes(work, state, THREADS / WARP, true);
    }
}

// One split of each row or tile folds the partials of all, and spins until they have come. CUDA starts blocks
// in no promised order, so spinning blocks must not be able to keep those that they wait for from starting.
// Each split therefore takes a ticket once it has read its input, and the last ticket folds: that block
// waits only for blocks that are running already, and that wait for nothing.
//
// A grid of one row or tile needs no tickets. Only one block spins, and a multiprocessor holds several.
static_assert(CUDEV_RESIDENT_BLOCKS >= 2);

// Call this before the block's own merge, which hides the atomic's latency. The last ticket resets the
// counter.
__device__ inline unsigned take_ticket(const cudev_launch &launch)
{
    unsigned ticket = 0;
    if (gridDim.y > 1) {
        __syncwarp(); // keeps this a branch of its own, which grids with no splits skip at once
        if (gridDim.x > 1 && threadIdx.x == THREADS - 1)
            ticket = atomicInc(&launch.tickets[blockIdx.x], gridDim.y - 1);
    }
    return ticket;
}

__device__ inline bool is_folding_block(unsigned ticket)
{
    if (gridDim.x == 1)
        return blockIdx.y == gridDim.y - 1;
    return __syncthreads_or(ticket == gridDim.y - 1);
}

// The merge of every `step`-th of the partials, from `first` and in their order. It spins until they have
// come.
template <class R>
__device__ R fold(const cudev_launch &launch, const Tagged<R> *partials, unsigned first, unsigned step,
                  unsigned count)
{
    constexpr int BATCH = sizeof(R) <= 16   ? 4
                          : sizeof(R) <= 24 ? 3
                                            : 1; // partials that a thread reads at once
    R state;
#pragma unroll 1
    for (; first < count; first += BATCH * step) {
        R parts[BATCH];
        for (bool arrived = false; !arrived;) {
            arrived = true;
#pragma unroll
            for (int i = 0; i < BATCH; i++)
                arrived &= partials[min(first + i * step, count - 1)].try_load(parts[i], launch.sequence);
        }
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            if (first + i * step < count)
                state.merge(launch.work, parts[i]);
    }
    return state;
}

// Those of this block's row or tile: `width` for each split.
template <class R> __device__ Tagged<R> *partials_of(const cudev_launch &launch, int width)
{
    return static_cast<Tagged<R> *>(launch.partials) + blockIdx.x * gridDim.y * width;
}

// Every split's first `width` threads store their states. The block that folds gets true, and all of them
// dealt out among its threads in the order of the splits, whichever block it is, to be merged as before.
template <class R>
__device__ bool collect_splits(const cudev_launch &launch, R &state, int width, unsigned ticket)
{
    Tagged<R> *partials = partials_of<R>(launch, width);
    if (threadIdx.x < width)
        partials[blockIdx.y * width + threadIdx.x].store(state, launch.sequence);
    if (!is_folding_block(ticket))
        return false;
    state = fold(launch, partials, threadIdx.x, THREADS, gridDim.y * width);
    __syncthreads(); // the first merge is done with shared memory
    return true;
}

template <class R, class Reader>
__device__ void store_result(const Work &work, const R &state, Line<Reader> line, int64_t index)
{
    if constexpr (finds_element<R>) {
        if (R::wants_element(work)) {
            static_cast<typename Reader::Element::Stored *>(work.out)[index] = line.stored(state.at);
            return;
        }
    }
    auto answer = state.finish(work, line.length);
    static_cast<decltype(answer) *>(work.out)[index] = answer;
}

template <class R> __device__ void send_answer(const cudev_launch &launch, const R &state, int64_t length)
{
    auto answer = state.finish(launch.work, length);
    static_cast<Tagged<decltype(answer)> *>(launch.work.out)->store(answer, launch.sequence);
}

// Thread `rank` of the `size` that share a row. Groups of `lanes` threads take chunks of one run a thread;
// what lies before the reader's first pack and after the last chunk is added singly. That takes a trip to
// memory for each element, which is much of the time of a row of few chunks: BY_PACKS takes half a run
// and the whole packs among them first. It is for one group.
template <class R, bool BY_PACKS, class Reader,
          int RUN = CUDEV_ROW_RUN(sizeof(typename Reader::Element::Stored))>
__device__ R read_row(const Work &work, Line<Reader> row, int rank, int size, int lanes_log2, R state = R())
{
    constexpr int PACK = PACK_BYTES / sizeof(typename Reader::Element::Stored);
    int lanes = 1 << lanes_log2;
    int64_t head = min(row.reader.head(), row.length);
    int64_t body = (row.length - head) & -int64_t(lanes * RUN);
#pragma unroll 1
    for (int64_t at = int64_t(rank & -lanes) * RUN; at < body; at += int64_t(size) * RUN)
        state.add(work,
                  Run<Reader, RUN, PACK>(row, head + at + (rank & (lanes - 1)) * PACK, lanes * PACK, true));
    if constexpr (BY_PACKS) {
        if constexpr (RUN >= 4 * PACK) {
            if (row.length - head - body >= lanes * RUN / 2) {
                state.add(work,
                          Run<Reader, RUN / 2, PACK>(row, head + body + rank * PACK, lanes * PACK, true));
                body += lanes * RUN / 2;
            }
        }
        int64_t at = body + int64_t(rank) * PACK;
        body = (row.length - head) & -PACK;
#pragma unroll 1
        for (; at < body; at += int64_t(size) * PACK)
            state.add(work, Run<Reader, PACK, PACK>(row, head + at, 0, true));
    }
#pragma unroll 1
    for (int64_t i = rank; i < row.length - body; i += size)
        row.add_element(state, work, i < head ? i : i + body);
    state.seal();
    return state;
}

template <class R, bool BY_PACKS = false, class Reader>
__device__ void reduce_rows(const cudev_launch &launch, const Reader &input)
{
    const Work &work = launch.work;
    int team = 1 << launch.team_log2, member = threadIdx.x & (team - 1);
    int64_t index = (int64_t(blockIdx.x) * THREADS + threadIdx.x) >> launch.team_log2;
    bool exists = index < work.rows;
    Line<Reader> row{input.advanced(index * work.cols), 1, exists ? work.cols : 0};

    if (gridDim.y > 1 && threadIdx.x == WARP)
        partials_of<R>(launch, 1)[blockIdx.y].prefetch();
    R state = read_row<R, BY_PACKS>(work, row, blockIdx.y * team + member, gridDim.y * team,
                                    min(launch.team_log2, WARP_LOG2));
    unsigned ticket = take_ticket(launch);
    merge_team(work, state, team);
    if (gridDim.y > 1) {
        if (!collect_splits(launch, state, 1, ticket))
            return;
        merge_team(work, state, team);
    }
    if (member != 0 || !exists)
        return;
    if (work.axis == CUDEV_WHOLE)
        send_answer(launch, state, row.length);
    else
        store_result(work, state, row, index);
}

// A kernel of its own, since the registers that the packs take would slow all other rows by up to a fifth.
template <class R, class Reader>
__device__ void reduce_ragged_rows(const cudev_launch &launch, const Reader &input)
{
    reduce_rows<R, true>(launch, input);
}
