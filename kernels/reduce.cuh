// The two shapes of work, for any reducer: along rows (a whole array is one row) and down columns.
// Floats do not add associatively, so every merge here happens in an order that only the launch's
// geometry decides. That is what gives the same input the same bits.
#pragma once

#include "kernels/kernels.h"
#include "kernels/letter.cuh"
#include "kernels/reducers/extreme.cuh"

constexpr int THREADS = CUDEV_BLOCK_THREADS, WARP = 32;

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
#pragma unroll(sizeof(R) <= 16 ? 5 : 1)
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        if (distance >= lanes)
            continue;
        Words<R> mine = Words<R>::of(state);
        state.merge(work,
                    Words<R>::gather([&](int i) { return __shfl_down_sync(~0U, mine.word[i], distance); }));
    }
}

// `alone`: the warp's other lanes hold the same states again, or there are none.
template <class R> __device__ void merge_lanes(const Work &work, R &state, int lanes, bool)
{
    merge_lanes(work, state, lanes);
}

#if __CUDA_ARCH__ >= 800
template <class E> __device__ void merge_lanes(const Work &work, Extreme<E> &state, int lanes, bool alone)
{
    if (alone)
        state.merge_warp();
    else
        merge_lanes(work, state, lanes);
}
#endif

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

// Leaves the merge of the threads that are a multiple of `width` apart in the first `width` threads.
template <class R> __device__ void merge_down(const Work &work, R &state, int width)
{
    static_assert(sizeof(R) <= CUDEV_AXIS_PARTIAL_BYTES);
    __shared__ Words<R> states[THREADS];
#pragma unroll 1
    for (int distance = THREADS / 2; distance >= width; distance /= 2) {
        if (threadIdx.x >= distance && threadIdx.x < 2 * distance)
            states[threadIdx.x] = Words<R>::of(state);
        __syncthreads();
        if (threadIdx.x < distance)
            state.merge(work, states[threadIdx.x + distance].state());
    }
}

// Those of this block's row or tile: `width` letters for each split.
template <class R> __device__ Letter<R> *letters_of(const cudev_launch &launch, int width)
{
    return static_cast<Letter<R> *>(launch.partials) + blockIdx.x * gridDim.y * width;
}

// Every split's first `width` threads post their states. The split that is launched last gets true, and all
// of them dealt out among its threads, to be merged as before. It waits only for blocks that started before
// it.
template <class R> __device__ bool collect_splits(const cudev_launch &launch, R &state, int width)
{
    constexpr int BATCH = sizeof(R) <= 16 ? 4 : 1; // letters that a thread reads at once
    Letter<R> *letters = letters_of<R>(launch, width);
    if (threadIdx.x < width)
        letters[blockIdx.y * width + threadIdx.x].post(state, launch.sequence);
    if (blockIdx.y != gridDim.y - 1)
        return false;

    state = R();
    unsigned count = gridDim.y * width;
#pragma unroll 1
    for (unsigned first = threadIdx.x; first < count; first += BATCH * THREADS) {
        R parts[BATCH];
        for (bool arrived = false; !arrived;) {
            arrived = true;
#pragma unroll
            for (int i = 0; i < BATCH; i++)
                arrived &= letters[min(first + i * THREADS, count - 1)].read(parts[i], launch.sequence);
        }
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            if (first + i * THREADS < count)
                state.merge(launch.work, parts[i]);
    }
    __syncthreads(); // the first merge is done with shared memory
    return true;
}

template <class E, class R>
__device__ void deliver(const cudev_launch &launch, const R &state, Line<E> line, int64_t index)
{
    const Work &work = launch.work;
    auto answer = state.finish(work, line.length);
    if (work.axis == CUDEV_WHOLE)
        return static_cast<Letter<decltype(answer)> *>(work.out)->post(answer, launch.sequence);
    if constexpr (std::is_same_v<R, Extreme<E>>) {
        if (work.op == CUDEV_MIN || work.op == CUDEV_MAX) {
            static_cast<typename E::Stored *>(work.out)[index] = line.stored(state.at);
            return;
        }
    }
    static_cast<decltype(answer) *>(work.out)[index] = answer;
}

// Thread `rank` of the `size` that share a row. Groups of `lanes` threads take chunks of one run a thread;
// what lies before the first 16-byte boundary and after the last chunk is added singly.
template <class E, class R>
__device__ R read_row(const Work &work, Line<E> row, int rank, int size, int lanes_log2)
{
    constexpr int ELEMENT = sizeof(typename E::Stored), PACK = 16 / ELEMENT, RUN = CUDEV_ROW_RUN(ELEMENT);
    int lanes = 1 << lanes_log2;
    int64_t head = min(int64_t(-uintptr_t(row.start) % 16 / ELEMENT), row.length);
    int64_t body = (row.length - head) & -int64_t(lanes * RUN);
    R state;
#pragma unroll 1
    for (int64_t at = int64_t(rank & -lanes) * RUN; at < body; at += int64_t(size) * RUN)
        state.add(work, Run<E, RUN, PACK>(row, head + at + (rank & (lanes - 1)) * PACK, lanes * PACK, true));
#pragma unroll 1
    for (int64_t i = rank; i < row.length - body; i += size) {
        int64_t position = i < head ? i : i + body;
        state.add(work, row[position], position);
    }
    state.seal();
    return state;
}

template <class E, class R> __device__ void reduce_rows(const cudev_launch &launch)
{
    const Work &work = launch.work;
    int team = 1 << launch.team_log2, member = threadIdx.x & (team - 1);
    int64_t index = (int64_t(blockIdx.x) * THREADS + threadIdx.x) >> launch.team_log2;
    bool exists = index < work.rows;
    Line<E> row{static_cast<const typename E::Stored *>(work.x) + index * work.cols, 1,
                exists ? work.cols : 0};

    if (gridDim.y > 1 && threadIdx.x == WARP)
        letters_of<R>(launch, 1)[blockIdx.y].prefetch();
    R state =
        read_row<E, R>(work, row, blockIdx.y * team + member, gridDim.y * team, min(launch.team_log2, 5));
    merge_team(work, state, team);
    if (gridDim.y > 1) {
        if (!collect_splits(launch, state, 1))
            return;
        merge_team(work, state, team);
    }
    if (member == 0 && exists)
        deliver(launch, state, row, index);
}

template <class E, class R> __device__ void reduce_columns(const cudev_launch &launch)
{
    constexpr int RUN = CUDEV_COLUMN_RUN(sizeof(typename E::Stored));
    const Work &work = launch.work;
    int width = 1 << launch.team_log2, height = THREADS >> launch.team_log2,
        level = threadIdx.x >> launch.team_log2;
    int64_t index = int64_t(blockIdx.x) * width + (threadIdx.x & (width - 1));
    bool exists = index < work.cols;
    Line<E> column{static_cast<const typename E::Stored *>(work.x) + index, work.cols,
                   exists ? work.rows : 0};

    int chunk = height * RUN;
    int64_t body = column.length & -int64_t(chunk);
    R state;
#pragma unroll 1
    for (int64_t at = int64_t(blockIdx.y) * chunk; at < body; at += int64_t(gridDim.y) * chunk)
        state.add(work, Run<E, RUN, 1>(column, at + level, height, false));
#pragma unroll 1
    for (int64_t at = body + blockIdx.y * height + level; at < column.length; at += gridDim.y * height)
        state.add(work, column[at], at);
    state.seal();

    merge_down(work, state, width);
    if (gridDim.y > 1) {
        if (!collect_splits(launch, state, width))
            return;
        merge_down(work, state, width);
    }
    if (level == 0 && exists)
        deliver(launch, state, column, index);
}
