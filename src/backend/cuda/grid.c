#include "backend/cuda/grid.h"

enum { THREADS = CUDEV_BLOCK_THREADS, WARP = 32 };

static int64_t divide_up(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

/* `low` wins over `high`. */
static int64_t clamp(int64_t value, int64_t low, int64_t high)
{
    if (value > high)
        value = high;
    return value < low ? low : value;
}

static int log2_down(int64_t value)
{
    return 63 - __builtin_clzll((uint64_t)value);
}

/* With more rows than this, a warp for each fills half of the GPU. */
static int64_t most_rows_with_blocks(int resident_blocks)
{
    return (int64_t)resident_blocks * (THREADS / WARP) / 2;
}

/* A block takes as many rows as it can copy with a run for each thread, less those that would leave a warp
 * part empty. */
static cudev_grid plan_short_rows(const cudev_reduction *work, int64_t run)
{
    int team_log2 = log2_down(clamp(work->cols / (run * CUDEV_SHORT_ROW_RUNS), 1, WARP));
    int rows = (int)(THREADS * run / work->cols) & -(WARP >> team_log2);
    return (cudev_grid){divide_up(work->rows, rows), 1, team_log2, rows, CUDEV_BY_SHORT_ROWS};
}

static bool are_rows_short(const cudev_reduction *work, int64_t run)
{
    int64_t cols = work->cols;
    if (cols == 0 || cols >= CUDEV_RUNS_OF_LONG_ROW(cudev_dtype_size(work->dtype)) * run)
        return false;
    bool is_even = cols % run == 0 && (cols % (WARP * run) == 0 || (cols & (cols - 1)) == 0);
    return !is_even || cols < CUDEV_RUNS_OF_LONG_EVEN_ROW * run;
}

/* Many rows get up to a warp each. Too few to fill the GPU that way get a block each, or several. */
static cudev_grid plan_rows(const cudev_reduction *work, int resident_blocks)
{
    int64_t run = CUDEV_ROW_RUN((int64_t)cudev_dtype_size(work->dtype));
    if (work->rows > most_rows_with_blocks(resident_blocks)) {
        if (are_rows_short(work, run))
            return plan_short_rows(work, run);
        int team_log2 = log2_down(clamp(work->cols / run, 1, WARP));
        return (cudev_grid){divide_up(work->rows, THREADS >> team_log2), 1, team_log2,
                            .traversal = CUDEV_BY_ROWS};
    }
    int64_t chunks = divide_up(work->cols, THREADS * run);
    int64_t wave = clamp(resident_blocks / work->rows, 1, resident_blocks);
    int64_t waves = clamp(chunks / (wave * CUDEV_RUNS_PER_WAVE), 1, cudev_reducer_of(work->op)->most_waves);
    return (cudev_grid){work->rows, clamp(chunks, 1, waves * wave), log2_down(THREADS),
                        .traversal = CUDEV_BY_ROWS};
}

/* A block is as tall as gives each thread a run, unless the matrix is too narrow to use the width left. */
static cudev_grid plan_columns(const cudev_reduction *work, int resident_blocks)
{
    int64_t run = CUDEV_COLUMN_RUN((int64_t)cudev_dtype_size(work->dtype));
    int width_log2 =
        log2_down(THREADS) - log2_down(clamp(work->rows / run, 1, THREADS / CUDEV_NARROWEST_TILE));
    while (width_log2 > 0 && work->cols <= 1 << (width_log2 - 1))
        width_log2--;
    int64_t tiles = divide_up(work->cols, 1 << width_log2);
    int64_t splits = clamp(work->rows / ((THREADS >> width_log2) * run), 1, resident_blocks / tiles);
    return (cudev_grid){tiles, splits, width_log2, .traversal = CUDEV_BY_COLUMNS};
}

cudev_grid cudev_grid_for_reduction(const cudev_reduction *work, int resident_blocks)
{
    if (work->axis == CUDEV_EACH_COLUMN)
        return plan_columns(work, resident_blocks);
    return plan_rows(work, resident_blocks);
}

cudev_grid cudev_grid_for_elements(int64_t count, int resident_blocks)
{
    return (cudev_grid){.groups = clamp(divide_up(count, THREADS), 1, 8LL * resident_blocks), .splits = 1};
}

/* A thread for each pack. The first block has enough for the elements before and after the packs too. */
cudev_grid cudev_grid_for_packs(cudev_dtype dtype, int64_t count)
{
    int64_t bytes = count * (int64_t)cudev_dtype_size(dtype);
    return (cudev_grid){.groups = divide_up(bytes, (int64_t)THREADS * CUDEV_PACK_BYTES), .splits = 1};
}

/* Columns are split only while the whole grid is resident, and a block then stores a tagged partial for each
 * thread at most. Rows need less. */
size_t cudev_grid_partials_bytes(int resident_blocks)
{
    return (size_t)resident_blocks * THREADS * 2 * CUDEV_AXIS_PARTIAL_BYTES;
}

size_t cudev_grid_tickets_bytes(int resident_blocks)
{
    return (size_t)most_rows_with_blocks(resident_blocks) * sizeof(unsigned);
}
