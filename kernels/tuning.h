/* The numbers that set the kernels' speed and nothing else, but for the order in which floats are added.
 * They were chosen with `make bench` on an H200. */
#ifndef CUDEV_KERNELS_TUNING_H
#define CUDEV_KERNELS_TUNING_H

/* Together these leave a thread 64 registers, and fit every GPU since Maxwell. Blocks of 128, 512 or 1024
 * threads were no faster, and 5 resident blocks spill. */
#define CUDEV_BLOCK_THREADS 256
#define CUDEV_RESIDENT_BLOCKS 4

/* A run is what a thread loads before it adds any of it: 64 bytes keep the memory system busy (32 lose
 * up to 2% of a sum's bandwidth; 128 spill in the larger reducers). */
#define CUDEV_ROW_RUN(element_size) ((element_size) == 1 ? 32 : 64 / (element_size))
#define CUDEV_COLUMN_RUN(element_size) ((element_size) == 8 ? 8 : 16)

/* How many of the elements after a column's last run a thread loads at a time. */
#define CUDEV_COLUMN_BATCH 4

/* A long row is split among more blocks than run at once, so that faster multiprocessors take more of them;
 * but each thread keeps enough runs to make its block's merge a small part of its time. This gains up to 1%
 * from 1 GiB on, where a merge is cheap; `stats` would lose 11%, so the costly reducers stay with one wave.
 */
#define CUDEV_MOST_WAVES 16
#define CUDEV_RUNS_PER_WAVE 32

/* On an H100, a second launch adds 3 us to a sum in flight, and nothing to one that is waited for. Up to this
 * many elements it is spared, and one block makes any second pass, in at most 110 us for f64. */
#define CUDEV_LONGEST_FOR_ONE_LAUNCH 65536

/* The second pass is bound by its atomics: runs of 64 bytes gain 2%, and are twice the code. */
#define CUDEV_SECOND_PASS_RUN(element_size) (32 / (element_size))

/* Where there are many rows, those of fewer runs than this go through shared memory (kernels/short_rows.cuh).
 * An even row, which gives each thread of its team the same whole runs, has a limit of its own. Neither may
 * be above CUDEV_BLOCK_THREADS. Narrow types lose sooner: u8 7% at 3 runs, and f16 6% at 32. */
#define CUDEV_RUNS_OF_LONG_ROW(element_size) ((element_size) == 1 ? 2 : (element_size) == 2 ? 16 : 64)
#define CUDEV_RUNS_OF_LONG_EVEN_ROW 1

/* A short row's team is as large as leaves each thread this many runs' worth of it: from 1 to 4. */
#define CUDEV_SHORT_ROW_RUNS 1

/* The fewest neighbouring columns that a block takes, so that a warp reads whole cache lines. */
#define CUDEV_NARROWEST_TILE 32

/* A formula is copied for each element of a run, unless the copies would cost more than this and take seconds
 * to compile. An addition costs 1, and a division or a function such as log more. */
#define CUDEV_MOST_UNROLLED_COST 512
#define CUDEV_COST_OF_FUNCTION 8

/* The host polls for an answer this long, then sleeps on the stream. Reading 4 GiB takes about 1 ms. */
#define CUDEV_SPIN_SECONDS 0.005

#endif
