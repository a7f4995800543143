// Many short rows. Threads that each read their own would have few bytes in flight, and few of those in whole
// packs. So a block copies a stretch of rows to shared memory, as if it were one long row, and its threads
// reduce them from there.
#pragma once

#include "kernels/reduce.cuh"

// A stretch of a reader's elements in shared memory, and as much of a reader of those as a Line needs.
template <class E> struct Staged {
    using Element = E;
    using Stored = typename E::Stored;
    static constexpr int PACK = PACK_BYTES / sizeof(Stored), RUN = CUDEV_ROW_RUN(sizeof(Stored));

    // Rows of whole packs would start in only a few banks. They get a gap of one word after each round of the
    // banks; other rows are spread well enough as they are, and some of them would not be with gaps.
    using Word = Conditional<sizeof(Stored) == 8, uint64_t, uint32_t>;
    static constexpr int WORD = sizeof(Word) / sizeof(Stored), ROUND = 128 / sizeof(Stored);
    static constexpr int MOST = THREADS * RUN + PACK, ROOM = MOST + MOST / ROUND * WORD;

    Stored *room;
    unsigned gap, offset;

    __device__ Stored *slot(unsigned index) const
    {
        return room + (offset + index + (offset + index) / ROUND * gap);
    }
    __device__ Stored at(int64_t index) const { return *slot(unsigned(index)); }
    __device__ Staged advanced(unsigned count) const { return {room, gap, offset + count}; }

    // The packs of a thread's run, from `index`. They lie a pack for each thread apart.
    __device__ void store_run(unsigned index, const uint4 *packs) const
    {
        constexpr int STEP = THREADS * PACK;
        if (gap == 0) {
#pragma unroll
            for (int i = 0; i < RUN / PACK; i++)
                *reinterpret_cast<uint4 *>(slot(index) + i * STEP) = packs[i];
            return;
        }
#pragma unroll
        for (int i = 0; i < RUN / PACK; i++) {
            Word words[PACK / WORD];
            memcpy(words, &packs[i], sizeof words);
#pragma unroll
            for (int j = 0; j < PACK / WORD; j++)
                reinterpret_cast<Word *>(slot(index) + i * (STEP + STEP / ROUND * WORD))[j] = words[j];
        }
    }
};

// The whole block copies `count` elements: at least one, and at most a run for each thread. A thread that
// would read beyond the end reads the last pack again, since a branch around each load would keep the loads
// apart.
template <class Reader, class Copy = Staged<typename Reader::Element>>
__device__ Copy stage(const Reader &input, int count, int cols)
{
    constexpr int PACK = Copy::PACK, PACKS = Copy::RUN / PACK;
    __shared__ uint4 room[Copy::ROOM / PACK + 1];
    int head = min(int(input.head()), count), body = (count - head) & -PACK, rank = threadIdx.x;
    Copy copy{reinterpret_cast<typename Copy::Stored *>(room), cols % PACK == 0 ? Copy::WORD : 0U,
              unsigned(-head) % PACK};

    int single = min(rank < head ? rank : rank + body, count - 1);
    auto element = input.at(single);
    if (body > 0) {
        uint4 packs[PACKS];
#pragma unroll
        for (int i = 0; i < PACKS; i++) {
            typename Copy::Stored values[PACK];
            input.pack_at(head + min((i * THREADS + rank) * PACK, body - PACK), values);
            memcpy(&packs[i], values, sizeof values);
        }
        copy.store_run(head + rank * PACK, packs);
    }
    if (body < count) {
        __syncthreads(); // a repeated pack lies where the last elements belong
        if (rank < count - body)
            *copy.slot(single) = element;
    }
    __syncthreads();
    return copy;
}

// Every `team`-th element from `member`, which the row must have.
template <class R, class Reader>
__device__ R read_short_row(const Work &work, Line<Reader> row, unsigned member, unsigned team)
{
    R state;
    state.add(work, row[member], member);
#pragma unroll 1
    for (unsigned at = member + team; at < unsigned(row.length); at += team) {
        if constexpr (finds_element<R>)
            state.add_later(work, row[at], at);
        else
            state.add(work, row[at], at);
    }
    state.seal();
    return state;
}

template <class R, class Reader>
__device__ void reduce_short_rows(const cudev_launch &launch, const Reader &input)
{
    const Work &work = launch.work;
    int64_t first = int64_t(blockIdx.x) * launch.block_rows;
    unsigned cols = work.cols, rows = min(int64_t(launch.block_rows), work.rows - first);
    auto copy = stage(input.advanced(first * work.cols), rows * cols, cols);

    if (launch.team_log2 == 0) {
#pragma unroll 1
        for (unsigned index = threadIdx.x; index < rows; index += THREADS) {
            Line<decltype(copy)> row{copy.advanced(index * cols), 1, cols};
            store_result(work, read_short_row<R>(work, row, 0, 1), row, first + index);
        }
        return;
    }

    // A warp stays together for its shuffles, so a team beyond the last row reads that one again.
    unsigned team = 1 << launch.team_log2, member = threadIdx.x & (team - 1);
#pragma unroll 1
    for (unsigned rank = threadIdx.x; rank - rank % WARP < rows * team; rank += THREADS) {
        unsigned index = rank >> launch.team_log2;
        Line<decltype(copy)> row{copy.advanced(min(index, rows - 1) * cols), 1, cols};
        R state = read_short_row<R>(work, row, member, team);
        merge_lanes(work, state, team, team == WARP);
        if (member == 0 && index < rows)
            store_result(work, state, row, first + index);
    }
}
