/* Loads the kernels, shapes their grids, launches them and collects a reduction's answer. */
#include <string.h>

#include "backend/cuda/cuda.h"
#include "base/attributes.h"
#include "base/clock.h"

enum { THREADS = CUDEV_BLOCK_THREADS, WARP = 32 };

#define ROWS_NAME(reducer) [KERNEL_ROWS_##reducer] = "rows_" #reducer,
#define COLUMNS_NAME(reducer) [KERNEL_COLUMNS_##reducer] = "columns_" #reducer,
/* clang-format off */
static const char *const kernel_names[KERNEL_COUNT] = {
    CUDEV_AXIS_REDUCERS(ROWS_NAME)
    CUDEV_WHOLE_REDUCERS(ROWS_NAME)
    CUDEV_AXIS_REDUCERS(COLUMNS_NAME)
    [KERNEL_FILL] = "each_fill",
    [KERNEL_RANDOM] = "each_random",
    [KERNEL_MULTIPLY] = "each_multiply",
};
/* clang-format on */

#define SERVED_BY(reducer)                              \
    {                                                   \
        KERNEL_ROWS_##reducer, KERNEL_COLUMNS_##reducer \
    }
static const struct {
    cuda_kernel rows, columns;
} kernels_for[] = {
    [CUDEV_SUM] = SERVED_BY(Sum),
    [CUDEV_MEAN] = SERVED_BY(Sum),
    [CUDEV_MIN] = SERVED_BY(Extreme),
    [CUDEV_MAX] = SERVED_BY(Extreme),
    [CUDEV_ARGMIN] = SERVED_BY(Extreme),
    [CUDEV_ARGMAX] = SERVED_BY(Extreme),
    [CUDEV_VAR] = SERVED_BY(Moments),
    [CUDEV_STD] = SERVED_BY(Moments),
    [CUDEV_NORM_1] = SERVED_BY(Sizes),
    [CUDEV_NORM_2] = SERVED_BY(Squares),
    [CUDEV_NORM_INF] = SERVED_BY(Sizes),
    [CUDEV_COUNT_NONZERO] = SERVED_BY(Nonzero),
    [CUDEV_DOT] = {.rows = KERNEL_ROWS_Dot},
    [CUDEV_STATS] = {.rows = KERNEL_ROWS_Stats},
};

static cudev_status load_module(cuda_context *cuda, cudev_dtype dtype, cudev_error *err)
{
    CUresult result = cudev_cu.cuModuleLoadData(&cuda->modules[dtype], cudev_kernel_image(dtype));
    if (result == CUDA_SUCCESS)
        return CUDEV_OK;
    int toolkit = cudev_toolkit_version(), driver = cudev_cuda_driver_version(NULL);
    cuda->modules[dtype] = NULL;
    cudev_cuda_explain(result, "cuModuleLoadData", err);
    return cudev_error_wrap(err, "a driver for CUDA %d.%d cannot load the kernels built with CUDA %d.%d",
                            MAJOR_MINOR(driver), MAJOR_MINOR(toolkit));
}

/* Columns are split only while the whole grid is resident, and a block then posts a letter for each thread at
 * most. Rows need less. */
static size_t workspace_bytes(const cuda_context *cuda)
{
    _Static_assert(CUDEV_MOST_WAVES * CUDEV_PARTIAL_BYTES <= THREADS * CUDEV_AXIS_PARTIAL_BYTES,
                   "rows need less");
    return (size_t)cuda->resident_blocks * THREADS * 2 * CUDEV_AXIS_PARTIAL_BYTES;
}

cudev_status cudev_cuda_prepare_kernels(cuda_context *cuda, cudev_error *err)
{
    int multiprocessors;
    CUDEV_TRY(CU(cuDeviceGetAttribute, &multiprocessors, CUDEV_ATTR_multiprocessor_count, cuda->ordinal));
    cuda->resident_blocks = multiprocessors * CUDEV_RESIDENT_BLOCKS;
    CUDEV_TRY(CU(cuMemAlloc_v2, &cuda->workspace, workspace_bytes(cuda)));
    CUDEV_TRY(cudev_cuda_alloc(&cuda->base, CUDEV_MAILBOX_WORDS * sizeof(uint64_t), true,
                               (void **)&cuda->mailbox, err));
    return load_module(cuda, CUDEV_F32, err); /* so that a mismatch shows when the manager opens */
}

void cudev_cuda_drop_kernels(cuda_context *cuda)
{
    for (int dtype = 0; dtype < CUDEV_DTYPE_COUNT; dtype++)
        if (cuda->modules[dtype])
            cudev_cu.cuModuleUnload(cuda->modules[dtype]);
    if (cuda->mailbox)
        cudev_cu.cuMemFreeHost(cuda->mailbox);
    if (cuda->workspace)
        cudev_cu.cuMemFree_v2(cuda->workspace);
}

typedef struct {
    int64_t groups, splits;
    int team_log2;
} grid;

static cudev_status launch(cuda_context *cuda, cudev_dtype dtype, cuda_kernel kernel, grid shape,
                           void **arguments, cudev_error *err)
{
    CUfunction *function = &cuda->kernels[dtype][kernel];
    if (!*function) {
        if (!cuda->modules[dtype])
            CUDEV_TRY(load_module(cuda, dtype, err));
        CUDEV_TRY(CU(cuModuleGetFunction, function, cuda->modules[dtype], kernel_names[kernel]));
    }
    return CU(cuLaunchKernel, *function, (unsigned)shape.groups, (unsigned)shape.splits, 1, THREADS, 1, 1, 0,
              cuda->stream, arguments, NULL);
}

static int64_t divide_up(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}
static int64_t clamp(int64_t value, int64_t low, int64_t high)
{
    return value <= low || high <= low ? low : value < high ? value : high;
}
static int log2_down(int64_t value)
{
    return 63 - __builtin_clzll((uint64_t)value);
}

static cudev_status launch_each(cudev_context *context, cudev_dtype dtype, cuda_kernel kernel, void *out,
                                int64_t count, void *operand, cudev_error *err)
{
    cuda_context *cuda = as_cuda(context);
    grid shape = {.groups = clamp(divide_up(count, THREADS), 1, 8LL * cuda->resident_blocks), .splits = 1};
    return launch(cuda, dtype, kernel, shape, (void *[]){&out, &count, operand}, err);
}

cudev_status cudev_cuda_fill(cudev_context *context, cudev_dtype dtype, void *out, int64_t count,
                             uint64_t bits, cudev_error *err)
{
    return launch_each(context, dtype, KERNEL_FILL, out, count, &bits, err);
}

cudev_status cudev_cuda_random(cudev_context *context, cudev_dtype dtype, void *out, int64_t count,
                               uint64_t seed, cudev_error *err)
{
    return launch_each(context, dtype, KERNEL_RANDOM, out, count, &seed, err);
}

cudev_status cudev_cuda_multiply(cudev_context *context, cudev_dtype dtype, void *y, const void *x,
                                 int64_t count, cudev_error *err)
{
    return launch_each(context, dtype, KERNEL_MULTIPLY, y, count, &x, err);
}

/* Many rows get up to a warp each. Too few to fill the GPU that way get a block each, or several. */
static grid plan_rows(const cudev_reduction *work, int resident_blocks)
{
    int64_t run = CUDEV_ROW_RUN((int64_t)cudev_dtype_size(work->dtype));
    if (work->rows * WARP * 2 > (int64_t)resident_blocks * THREADS) {
        int team_log2 = log2_down(clamp(work->cols / run, 1, WARP));
        return (grid){divide_up(work->rows, THREADS >> team_log2), 1, team_log2};
    }
    int64_t chunks = divide_up(work->cols, THREADS * run);
    int64_t wave = clamp(resident_blocks / work->rows, 1, resident_blocks);
    cuda_kernel kernel = kernels_for[work->op].rows;
    bool merges_cheaply = kernel == KERNEL_ROWS_Sum || kernel == KERNEL_ROWS_Extreme;
    int64_t waves = clamp(chunks / (wave * CUDEV_RUNS_PER_WAVE), 1, merges_cheaply ? CUDEV_MOST_WAVES : 1);
    return (grid){work->rows, clamp(chunks, 1, waves * wave), log2_down(THREADS)};
}

/* A block is as tall as gives each thread a run, unless the matrix is too narrow to use the width left. */
static grid plan_columns(const cudev_reduction *work, int resident_blocks)
{
    int64_t run = CUDEV_COLUMN_RUN((int64_t)cudev_dtype_size(work->dtype));
    int width_log2 =
        log2_down(THREADS) - log2_down(clamp(work->rows / run, 1, THREADS / CUDEV_NARROWEST_TILE));
    while (width_log2 > 0 && work->cols <= 1 << (width_log2 - 1))
        width_log2--;
    int64_t tiles = divide_up(work->cols, 1 << width_log2);
    return (grid){tiles, clamp(work->rows / ((THREADS >> width_log2) * run), 1, resident_blocks / tiles),
                  width_log2};
}

cudev_status cudev_cuda_reduce(cudev_context *context, const cudev_reduction *work, cudev_error *err)
{
    cuda_context *cuda = as_cuda(context);
    bool by_column = work->axis == CUDEV_EACH_COLUMN;
    grid shape = (by_column ? plan_columns : plan_rows)(work, cuda->resident_blocks);
    /* At the start, and when the numbers come round again, no old letter may pass for a new one. */
    if (cuda->sequence % UINT32_MAX == 0) {
        CUDEV_TRY(CU(cuMemsetD8Async, cuda->workspace, 0, workspace_bytes(cuda), cuda->stream));
        memset(cuda->mailbox, 0, CUDEV_MAILBOX_WORDS * sizeof *cuda->mailbox);
        cuda->sequence = 0;
    }
    cudev_launch arguments = {*work, (void *)(uintptr_t)cuda->workspace, ++cuda->sequence, shape.team_log2};
    if (work->axis == CUDEV_WHOLE) {
        cuda->answer_bytes = work->op == CUDEV_STATS ? sizeof(cudev_stats) : sizeof(cudev_scalar);
        arguments.work.out = cuda->mailbox;
    }
    return launch(cuda, work->dtype, by_column ? kernels_for[work->op].columns : kernels_for[work->op].rows,
                  shape, (void *[]){&arguments}, err);
}

static bool take_mail(cuda_context *cuda, cudev_answer *out)
{
    uint32_t halves[CUDEV_MAILBOX_WORDS];
    size_t words = cuda->answer_bytes / sizeof *halves;
    for (size_t i = 0; i < words; i++) {
        uint64_t word = __atomic_load_n(&cuda->mailbox[i], __ATOMIC_ACQUIRE);
        if (word >> 32 != cuda->sequence)
            return false;
        halves[i] = (uint32_t)word;
    }
    memcpy(out, halves, cuda->answer_bytes);
    return true;
}

cudev_status cudev_cuda_answer(cudev_context *context, cudev_answer *out, cudev_error *err)
{
    cuda_context *cuda = as_cuda(context);
    double until = cudev_now(CLOCK_MONOTONIC) + CUDEV_SPIN_SECONDS;
    for (unsigned polls = 1; polls % 4096 || cudev_now(CLOCK_MONOTONIC) < until; polls++)
        if (take_mail(cuda, out))
            return CUDEV_OK;
    /* A kernel that faults never writes; only the stream can say so. */
    CUDEV_TRY(cudev_cuda_sync(context, err));
    return take_mail(cuda, out) ? CUDEV_OK
                                : cudev_error_set(err, CUDEV_DEVICE_FAULT, "the kernel left no answer");
}
