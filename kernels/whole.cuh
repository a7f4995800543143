// Reducers that take only a whole array. A correctly rounded one makes a quick first pass, and a second into
// a long accumulator only if the first left the rounding open. The GPU decides that, since the input may
// change as soon as the stream moves on. kernels.h says how the passes are launched.
#pragma once

#include "kernels/reduce.cuh"

// Gives every thread of the folding block whether the rounding is open, and those of the others false.
template <class R, class Reader> __device__ bool first_pass(const cudev_launch &launch, Line<Reader> row)
{
    const Work &work = launch.work;
    if (gridDim.y > 1 && threadIdx.x == WARP)
        partials_of<R>(launch, 1)[blockIdx.y].prefetch();
    R state =
        read_row<R, false>(work, row, blockIdx.y * THREADS + threadIdx.x, gridDim.y * THREADS, WARP_LOG2);
    merge_team(work, state, THREADS);
    if (gridDim.y > 1) {
        if (!collect_splits(launch, state, 1, 0))
            return false;
        if (gridDim.y > WARP)
            merge_team(work, state, THREADS);
        else if (threadIdx.x < WARP) // the other warps got no partials
            merge_lanes(work, state, WARP);
    }
    bool is_settled = state.is_settled();
    if (threadIdx.x == 0 && is_settled)
        send_answer(launch, state, row.length);
    return __syncthreads_or(threadIdx.x == 0 && !is_settled);
}

// Integers add in any order, so each of the `blocks` adds its totals to the launch's, and the last rounds.
template <class R, class Reader>
__device__ void second_pass(const cudev_launch &launch, Line<Reader> row, int block, int blocks)
{
    using Sum = typename R::Sum;
    static_assert(Sum::WORDS <= CUDEV_LONG_SUM_WORDS && Sum::WORDS <= THREADS);
    constexpr int RUN = CUDEV_SECOND_PASS_RUN(sizeof(typename Reader::Element::Stored));
    __shared__ Sum sum;
    __shared__ int64_t totals[Sum::WORDS];
    cudev_second_pass *all = launch.second_pass;
    bool has_word = threadIdx.x < Sum::WORDS;

#pragma unroll 1
    for (int i = threadIdx.x; i < Sum::WORDS * Sum::COPIES; i += THREADS)
        sum.words[i / Sum::COPIES][i % Sum::COPIES] = 0;
    __syncthreads();
    R adder{{}, &sum, int(threadIdx.x % Sum::COPIES)};
    read_row<R, false, Reader, RUN>(launch.work, row, block * THREADS + threadIdx.x, blocks * THREADS,
                                    WARP_LOG2, adder);
    __syncthreads();
    if (has_word)
        atomicAdd(&all->totals[threadIdx.x], sum.total_of(threadIdx.x));
    __threadfence();
    __syncthreads();
    if (!__syncthreads_or(threadIdx.x == 0 && atomicInc(&all->blocks_done, blocks - 1) == blocks - 1))
        return;

    __threadfence();
    if (has_word)
        totals[threadIdx.x] = atomicExch(&all->totals[threadIdx.x], 0);
    __syncthreads();
    if (threadIdx.x == 0)
        static_cast<Tagged<cudev_scalar> *>(launch.work.out)
            ->store(R::finish(launch.work, totals, row.length), launch.sequence);
}

template <class R, class Reader> __device__ void reduce_whole(const cudev_launch &launch, const Reader &input)
{
    if constexpr (has_second_pass<R>) {
        Line<Reader> row{input, 1, launch.work.cols};
        int block = 0, blocks = 1;
        if (launch.passes == CUDEV_SECOND_PASS) {
            if (launch.second_pass->wanted_by != launch.sequence)
                return;
            block = blockIdx.y;
            blocks = gridDim.y;
        } else if (!first_pass<R>(launch, row)) {
            return;
        } else if (launch.passes == CUDEV_FIRST_PASS) {
            if (threadIdx.x == 0)
                launch.second_pass->wanted_by = launch.sequence;
            return;
        }
        second_pass<typename R::SecondPass>(launch, row, block, blocks);
    } else {
        reduce_rows<R>(launch, input);
    }
}
