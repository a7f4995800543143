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

static int64_t elements_per_thread(const cudev_reduction *work, int resident_blocks)
{
    return work->rows * work->cols / ((int64_t)THREADS * resident_blocks);
}

/* Cheap reducers of wide types are bound by memory alone, so they gain from any way that reads it better. The
 * others may lose more to its extra instructions. */
static bool waits_for_memory(const cudev_reduction *work)
{
    return cudev_reducer_of(work->op)->most_waves > 1 && cudev_dtype_size(work->dtype) >= 4;
}

/* A team reads whole runs of its row, and then what is left an element at a time, each a trip to memory. */
static cudev_traversal traversal_of_rows(const cudev_reduction *work, int64_t run, int64_t team)
{
    int64_t size = (int64_t)cudev_dtype_size(work->dtype), pack = CUDEV_PACK_BYTES / size, cols = work->cols;
    int64_t longest_head = pack - clamp(cols & -cols, 1, pack), chunk = team * run;
    int64_t trips = (cols - longest_head) % chunk / team, chunks = cols / chunk;
    bool is_quick = waits_for_memory(work);
    if (cols < CUDEV_RUNS_OF_LONG_ROW(size) * run &&
        (cols < run || trips > 2 || (is_quick && (cols % chunk || team == 2))))
        return CUDEV_BY_SHORT_ROWS;
    if (trips >= (is_quick ? chunks : 2 * chunks) && trips >= pack / 2)
        return CUDEV_BY_RAGGED_ROWS;
    return CUDEV_BY_ROWS;
}

/* Each row gets up to a warp, unless it is long. A block takes as many short rows as it can copy with a run
 * for each thread, less those that would leave a warp part empty. */
static cudev_grid plan_many_rows(const cudev_reduction *work, int64_t run, int resident_blocks)
{
    if (waits_for_memory(work) && work->cols >= CUDEV_RUNS_FOR_BLOCK * run * THREADS)
        return (cudev_grid){work->rows, 1, log2_down(THREADS), .traversal = CUDEV_BY_ROWS};
    int team_log2 = log2_down(clamp(work->cols / run, 1, WARP)), rows = THREADS >> team_log2;
    cudev_traversal traversal = CUDEV_BY_ROWS;
    if (elements_per_thread(work, resident_blocks) >= CUDEV_RUNS_FOR_SPECIAL_ROWS * run)
        traversal = traversal_of_rows(work, run, 1 << team_log2);
    if (traversal == CUDEV_BY_SHORT_ROWS)
        rows = (int)(THREADS * run / work->cols) & -(WARP >> team_log2);
    return (cudev_grid){divide_up(work->rows, rows), 1, team_log2, rows, .traversal = traversal};
}

/* If a warp for each row would not fill the GPU, each gets a block, or several. */
static cudev_grid plan_rows(const cudev_reduction *work, int resident_blocks)
{
    int64_t run = CUDEV_ROW_RUN((int64_t)cudev_dtype_size(work->dtype));
    if (work->rows > most_rows_with_blocks(resident_blocks))
        return plan_many_rows(work, run, resident_blocks);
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

static cudev_grid tiles_of(int64_t cols, int width)
{
    return (cudev_grid){divide_up(cols, width), 1, .traversal = CUDEV_BY_WIDE_COLUMNS, .width = width,
                        .height = THREADS / width};
}

/* As few tiles as can be, and all alike. Those that would not fill one wave must come in several, lest the
 * last be long and nearly empty: by splits, or more cheaply by levels if warps read whole cache lines anyway.
 */
static cudev_grid plan_wide_columns(int64_t cols, int resident_blocks)
{
    int64_t threads = (int64_t)resident_blocks * THREADS;
    int64_t step = cols % WARP == 0 ? WARP : 1;
    bool fills_wave = threads / cols * cols * 100 >= threads * CUDEV_PERCENT_FOR_ONE_WAVE;
    if (!fills_wave && step == WARP)
        return tiles_of(cols, 2 * WARP);

    cudev_grid grid = tiles_of(cols, (int)(divide_up(cols / step, divide_up(cols, THREADS)) * step));
    int64_t warps = divide_up((int64_t)grid.width * grid.height, WARP);
    int64_t wave = resident_blocks / CUDEV_RESIDENT_BLOCKS * (CUDEV_RESIDENT_BLOCKS * THREADS / WARP / warps);
    int64_t splits = fills_wave ? wave / grid.groups : CUDEV_WIDE_TILE_WAVES * threads / cols;
    grid.splits = splits > 1 ? splits : 1;
    return grid;
}

/* A thread reads four partials at once, so it gets about that many. */
cudev_grid cudev_grid_for_fold(int64_t splits, int64_t cols)
{
    return tiles_of(cols, (int)clamp(THREADS / divide_up(splits, 4), 2, THREADS));
}

cudev_grid cudev_grid_for_reduction(const cudev_reduction *work, int resident_blocks)
{
    if (work->axis != CUDEV_EACH_COLUMN)
        return plan_rows(work, resident_blocks);
    /* The tiles of a flat matrix are wide anyway. */
    bool is_large = elements_per_thread(work, resident_blocks) >= CUDEV_ELEMENTS_FOR_WIDE_TILES;
    if (is_large && waits_for_memory(work) && work->rows >= THREADS / 2)
        return plan_wide_columns(work->cols, resident_blocks);
    return plan_columns(work, resident_blocks);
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

/* Wide columns store a tagged partial for each thread of their waves at most. All else needs less. */
size_t cudev_grid_partials_bytes(int resident_blocks)
{
    return (size_t)resident_blocks * THREADS * CUDEV_WIDE_TILE_WAVES * 2 * CUDEV_CHEAP_PARTIAL_BYTES;
}

size_t cudev_grid_tickets_bytes(int resident_blocks)
{
    return (size_t)most_rows_with_blocks(resident_blocks) * sizeof(unsigned);
}
