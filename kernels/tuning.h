/* The numbers that set the kernels' speed and nothing else, but for the order in which floats are added.
 * They were chosen with `make bench` on an H100 and an H200. */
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

/* How many of the elements after a wide tile's last run a thread loads at a time. */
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

/* Short rows and ragged rows take up to 1 us longer to start or to end. So they are for inputs with at least
 * this many runs for each thread of the GPU. */
#define CUDEV_RUNS_FOR_SPECIAL_ROWS 2

/* Rows of fewer runs than this may go through shared memory (kernels/short_rows.cuh). It may not be above
 * CUDEV_BLOCK_THREADS. Narrow types lose sooner: u8 6% at 1.5 runs, and f16 6% at 32. */
#define CUDEV_RUNS_OF_LONG_ROW(element_size) ((element_size) == 1 ? 1 : (element_size) == 2 ? 16 : 64)

/* A row with this many runs for each thread of a block may get a block. With a warp for each such row, the
 * last wave leaves the GPU nearly idle for up to a tenth of the time. */
#define CUDEV_RUNS_FOR_BLOCK 2

/* The fewest neighbouring columns that a block takes, so that a warp reads whole cache lines. */
#define CUDEV_NARROWEST_TILE 32

/* Folding wide tiles (kernels/wide_columns.cuh) takes 3 to 8 us, which pays from this many elements for each
 * thread of the GPU. */
#define CUDEV_ELEMENTS_FOR_WIDE_TILES 768

/* Wide tiles run in one wave if that keeps this many in a hundred of the GPU's threads busy. Otherwise they
 * are split into up to this many waves: 3 lose up to 5%, and 8 lose 1%. */
#define CUDEV_PERCENT_FOR_ONE_WAVE 72
#define CUDEV_WIDE_TILE_WAVES 5

/* A formula is copied for each element of a run, unless the copies would cost more than this and take seconds
 * to compile. An addition costs 1, and a division or a function such as log more. */
#define CUDEV_MOST_UNROLLED_COST 512
#define CUDEV_COST_OF_FUNCTION 8

/* The host polls for an answer this long, then sleeps on the stream. Reading 4 GiB takes about 1 ms. */
#define CUDEV_SPIN_SECONDS 0.005

#endif
