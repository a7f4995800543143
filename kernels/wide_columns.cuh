// Down the columns of a large matrix. Memory is up to a quarter slower if the parts of a cache line are asked
// for at different times, as narrow tiles do at most widths. So a tile is as wide as it can be, and its warps
// keep in step. threadIdx.x is the column in the tile, and threadIdx.y the level.
#pragma once

#include "kernels/columns.cuh"

// Leaves the merge of all the levels in the first.
template <class R> __device__ void merge_levels(const Work &work, R &state)
{
    __shared__ Words<R> states[THREADS];
    unsigned level = threadIdx.y, rank = level * blockDim.x + threadIdx.x;
#pragma unroll 1
    for (unsigned levels = blockDim.y; levels > 1;) {
        unsigned kept = (levels + 1) / 2;
        if (level >= kept && level < levels)
            states[rank] = Words<R>::of(state);
        __syncthreads();
        if (level + kept < levels)
            state.merge(work, states[rank + kept * blockDim.x].state());
        levels = kept;
    }
}

// Adds every `step`-th of a line's last few elements singly, but loads several at a time. Those beyond the
// end load the first of their batch again, since a branch around each load would keep the loads apart.
template <class R, class Reader>
__device__ void add_strided(const Work &work, R &state, Line<Reader> line, int64_t first, int step)
{
    constexpr int BATCH = CUDEV_COLUMN_BATCH;
#pragma unroll 1
    for (int64_t at = first; at < line.length; at += BATCH * step) {
        int left = int(line.length - at);
        typename Reader::Element::Value values[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            values[i] = line[at + (i * step < left ? i * step : 0)];
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            if (i * step < left)
                state.add(work, values[i], at + i * step);
    }
}

// One level's part of this block's split of a column.
template <class R, class Reader> __device__ R read_in_step(const Work &work, Line<Reader> column)
{
    constexpr int RUN = CUDEV_COLUMN_RUN(sizeof(typename Reader::Element::Stored));
    int level = threadIdx.y, height = blockDim.y, chunk = height * RUN;
    int64_t body = work.rows - uint64_t(work.rows) % unsigned(chunk);
    R state;
#pragma unroll 1
    for (int64_t at = int64_t(blockIdx.y) * chunk; at < body; at += int64_t(gridDim.y) * chunk) {
        __syncthreads();
        if (column.length > 0)
            state.add(work, Run<Reader, RUN, 1>(column, at + level, height, false));
    }
    add_strided(work, state, column, body + blockIdx.y * height + level, gridDim.y * height);
    state.seal();
    return state;
}

// With several splits, the partials are a matrix with a row for each, which a second launch folds.
template <class R, class Reader>
__device__ void reduce_wide_columns(const cudev_launch &launch, const Reader &input)
{
    const Work &work = launch.work;
    int64_t index = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
    bool exists = index < work.cols;
    auto column = column_of(input, index, work.cols, exists ? work.rows : 0);
    auto *partials = static_cast<Tagged<R> *>(launch.partials);

    R state;
    if (launch.passes == CUDEV_SECOND_PASS) {
        unsigned cols = work.cols, count = exists ? launch.splits * cols : 0;
        state = fold(launch, partials, threadIdx.y * cols + index, blockDim.y * cols, count);
    } else {
        state = read_in_step<R>(work, column);
    }
    merge_levels(work, state);
    if (!exists || threadIdx.y > 0)
        return;
    if (launch.passes == CUDEV_FIRST_PASS)
        partials[blockIdx.y * work.cols + index].store(state, launch.sequence);
    else
        store_result(work, state, column, index);
}
