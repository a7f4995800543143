// Down the columns. A block takes a narrow tile of neighbouring columns, and its threads lie over that in
// levels, each a row further down. Such tiles have few partials, so one launch is enough.
#pragma once

#include "kernels/reduce.cuh"

// A reader that has a quicker way down a column overloads this.
template <class Reader>
__device__ Line<Reader> column_of(const Reader &input, int64_t index, int64_t cols, int64_t length)
{
    return {input.advanced(index), cols, length};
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

template <class R, class Reader>
__device__ void reduce_columns(const cudev_launch &launch, const Reader &input)
{
    constexpr int RUN = CUDEV_COLUMN_RUN(sizeof(typename Reader::Element::Stored));
    const Work &work = launch.work;
    int width = 1 << launch.team_log2, height = THREADS >> launch.team_log2,
        level = threadIdx.x >> launch.team_log2;
    int64_t index = int64_t(blockIdx.x) * width + (threadIdx.x & (width - 1));
    bool exists = index < work.cols;
    auto column = column_of(input, index, work.cols, exists ? work.rows : 0);

    int chunk = height * RUN;
    int64_t body = column.length & -int64_t(chunk);
    R state;
#pragma unroll 1
    for (int64_t at = int64_t(blockIdx.y) * chunk; at < body; at += int64_t(gridDim.y) * chunk)
        state.add(work, Run<decltype(column.reader), RUN, 1>(column, at + level, height, false));
#pragma unroll 1
    for (int64_t at = body + blockIdx.y * height + level; at < column.length; at += gridDim.y * height)
        column.add_element(state, work, at);
    state.seal();

    unsigned ticket = take_ticket(launch);
    merge_down(work, state, width);
    if (gridDim.y > 1) {
        if (!collect_splits(launch, state, width, ticket))
            return;
        merge_down(work, state, width);
    }
    if (level == 0 && exists)
        store_result(work, state, column, index);
}
