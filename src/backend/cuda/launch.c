/* Loads the kernels, launches them and collects a reduction's answer. */
#include <string.h>

#include "backend/cuda/cuda.h"
#include "backend/cuda/grid.h"
#include "base/attributes.h"
#include "base/clock.h"

static cudev_status load_module(cuda_context *cuda, cudev_dtype dtype, cudev_error *err)
{
    CUresult result = cudev_cu.cuModuleLoadData(&cuda->images[dtype].module, cudev_kernel_image(dtype));
    if (result == CUDA_SUCCESS)
        return CUDEV_OK;
    int toolkit = cudev_toolkit_version(), driver = cudev_cuda_driver_version(NULL);
    cuda->images[dtype].module = NULL;
    cudev_cuda_explain(result, "cuModuleLoadData", err);
    return cudev_error_wrap(err, "a driver for CUDA %d.%d cannot load the kernels built with CUDA %d.%d",
                            MAJOR_MINOR(driver), MAJOR_MINOR(toolkit));
}

static size_t workspace_bytes(const cuda_context *cuda)
{
    return cudev_grid_partials_bytes(cuda->resident_blocks) + sizeof(cudev_second_pass) +
           cudev_grid_tickets_bytes(cuda->resident_blocks);
}

cudev_status cudev_cuda_prepare_kernels(cuda_context *cuda, cudev_error *err)
{
    int multiprocessors;
    CUDEV_TRY(CU(cuDeviceGetAttribute, &multiprocessors, CUDEV_ATTR_multiprocessor_count, cuda->ordinal));
    cuda->resident_blocks = multiprocessors * CUDEV_RESIDENT_BLOCKS;
    CUDEV_TRY(CU(cuMemAlloc_v2, &cuda->workspace, workspace_bytes(cuda)));
    CUDEV_TRY(cudev_cuda_alloc(&cuda->base, sizeof *cuda->mailbox, true, (void **)&cuda->mailbox, err));
    return load_module(cuda, CUDEV_F32, err); /* so that a mismatch shows when the manager opens */
}

void cudev_cuda_drop_kernels(cuda_context *cuda)
{
    for (int dtype = 0; dtype < CUDEV_DTYPE_COUNT; dtype++)
        if (cuda->images[dtype].module)
            cudev_cu.cuModuleUnload(cuda->images[dtype].module);
    if (cuda->mailbox)
        cudev_cu.cuMemFreeHost(cuda->mailbox);
    if (cuda->workspace)
        cudev_cu.cuMemFree_v2(cuda->workspace);
}

static cudev_status start(cuda_context *cuda, CUfunction function, cudev_grid grid, void **arguments,
                          cudev_error *err)
{
    bool is_tile = grid.traversal == CUDEV_BY_WIDE_COLUMNS;
    return CU(cuLaunchKernel, function, (unsigned)grid.groups, (unsigned)grid.splits, 1,
              is_tile ? grid.width : CUDEV_BLOCK_THREADS, is_tile ? grid.height : 1, 1, 0, cuda->stream,
              arguments, NULL);
}

/* `function` is where the type's image keeps the kernel of that name. */
static cudev_status find(cuda_context *cuda, cudev_dtype dtype, const char *name, CUfunction *function,
                         cudev_error *err)
{
    if (*function)
        return CUDEV_OK;
    if (!cuda->images[dtype].module)
        CUDEV_TRY(load_module(cuda, dtype, err));
    return CU(cuModuleGetFunction, function, cuda->images[dtype].module, name);
}

static cudev_status launch_each(cudev_context *context, cudev_dtype dtype, elementwise_kernel kernel,
                                void *out, int64_t count, void *operand, cudev_error *err)
{
    static const char *const names[ELEMENTWISE_KERNELS] = {
        [KERNEL_FILL] = "each_fill", [KERNEL_RANDOM] = "each_random", [KERNEL_MULTIPLY] = "each_multiply"};
    cuda_context *cuda = as_cuda(context);
    cudev_grid grid = cudev_grid_for_elements(count, cuda->resident_blocks);
    CUfunction *function = &cuda->images[dtype].elementwise[kernel];
    CUDEV_TRY(find(cuda, dtype, names[kernel], function, err));
    return start(cuda, *function, grid, (void *[]){&out, &count, operand}, err);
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

cudev_status cudev_cuda_assign(cudev_context *context, const cudev_formula *formula, void *out, int64_t count,
                               cudev_error *err)
{
    CUfunction function;
    cudev_operands operands;
    CUDEV_TRY(cudev_cuda_find_assignment(as_cuda(context), formula, out, &function, &operands, err));
    return start(as_cuda(context), function, cudev_grid_for_packs(formula->dtype, count),
                 (void *[]){&out, &count, &operands}, err);
}

cudev_status cudev_cuda_launch(cudev_context *context, void *kernel, cudev_kernel_call *call,
                               cudev_error *err)
{
    /* A kernel gets more than 48 KiB of shared memory, its static share included, only if it asks. */
    if (call->shared_bytes > 0 &&
        CU(cuFuncSetAttribute, kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, call->shared_bytes))
        return cudev_error_wrap(err, "the kernel cannot have %d bytes of shared memory", call->shared_bytes);
    if (CU(cuLaunchKernel, kernel, (unsigned)call->blocks, 1, 1, (unsigned)call->threads, 1, 1,
           (unsigned)call->shared_bytes, as_cuda(context)->stream, call->arguments, NULL))
        return cudev_error_wrap(err, "cannot launch %d blocks of %d threads", call->blocks, call->threads);
    return CUDEV_OK;
}

/* At the start, and when the numbers come round again, no old tag may pass for a new one. */
static cudev_status advance_sequence(cuda_context *cuda, cudev_error *err)
{
    if (cuda->sequence % UINT32_MAX == 0) {
        CUDEV_TRY(CU(cuMemsetD8Async, cuda->workspace, 0, workspace_bytes(cuda), cuda->stream));
        memset(cuda->mailbox, 0, sizeof *cuda->mailbox);
        cuda->sequence = 0;
    }
    cuda->sequence++;
    return CUDEV_OK;
}

static cudev_status find_for_arrays(cuda_context *cuda, const cudev_reduction *work,
                                    cudev_traversal traversal, CUfunction *function, cudev_error *err)
{
    cudev_reducer reducer = cudev_ops[work->op].reducer;
    CUfunction *kept = &cuda->images[work->dtype].reductions[reducer][traversal];
    CUDEV_TRY(find(cuda, work->dtype, cudev_reducers[reducer].kernels[traversal], kept, err));
    *function = *kept;
    return CUDEV_OK;
}

static cudev_status start_passes(cuda_context *cuda, cudev_launch *parameters, cudev_grid grid,
                                 cudev_error *err)
{
    const cudev_reduction *work = &parameters->work;
    CUfunction function;
    cudev_operands operands[2];
    void *arguments[] = {parameters, &operands[0], &operands[1]}; /* a kernel takes as many as it has */
    if (work->formulas)
        CUDEV_TRY(cudev_cuda_find_reduction(cuda, work, grid.traversal, &function, operands, err));
    else
        CUDEV_TRY(find_for_arrays(cuda, work, grid.traversal, &function, err));

    bool has_second_pass =
        (cudev_ops[work->op].flags & CUDEV_ROUNDS_ONCE) && cudev_dtype_is_real(work->dtype);
    bool needs_fold = grid.traversal == CUDEV_BY_WIDE_COLUMNS && grid.splits > 1;
    if (needs_fold || (has_second_pass && work->cols > CUDEV_LONGEST_FOR_ONE_LAUNCH)) {
        parameters->passes = CUDEV_FIRST_PASS;
        CUDEV_TRY(start(cuda, function, grid, arguments, err));
        if (needs_fold)
            grid = cudev_grid_for_fold(grid.splits, work->cols);
        else if (grid.splits > cuda->resident_blocks)
            grid.splits = cuda->resident_blocks;
        parameters->passes = CUDEV_SECOND_PASS;
    }
    return start(cuda, function, grid, arguments, err);
}

cudev_status cudev_cuda_reduce(cudev_context *context, const cudev_reduction *work, cudev_error *err)
{
    cuda_context *cuda = as_cuda(context);
    CUDEV_TRY(advance_sequence(cuda, err));
    cudev_grid grid = cudev_grid_for_reduction(work, cuda->resident_blocks);
    CUdeviceptr second_pass = cuda->workspace + cudev_grid_partials_bytes(cuda->resident_blocks);
    cudev_launch parameters = {.work = *work,
                               .partials = (void *)(uintptr_t)cuda->workspace,
                               .sequence = cuda->sequence,
                               .team_log2 = grid.team_log2,
                               .block_rows = grid.block_rows,
                               .splits = (int)grid.splits,
                               .tickets = (unsigned *)(uintptr_t)(second_pass + sizeof(cudev_second_pass)),
                               .second_pass = (cudev_second_pass *)(uintptr_t)second_pass};
    if (work->axis == CUDEV_WHOLE) {
        bool gives_stats = cudev_ops[work->op].result == CUDEV_RESULT_STATS;
        cudev_mailbox *mailbox = work->out ? work->out : cuda->mailbox;
        mailbox->sequence = cuda->sequence;
        mailbox->answer_bytes = gives_stats ? sizeof(cudev_stats) : sizeof(cudev_scalar);
        parameters.work.out = mailbox->words;
    }
    return start_passes(cuda, &parameters, grid, err);
}

static bool try_read_answer(const cudev_mailbox *mailbox, cudev_answer *out)
{
    uint32_t halves[CUDEV_MAILBOX_WORDS];
    size_t words = mailbox->answer_bytes / sizeof *halves;
    for (size_t i = 0; i < words; i++) {
        uint64_t word = __atomic_load_n(&mailbox->words[i], __ATOMIC_ACQUIRE);
        if (word >> 32 != mailbox->sequence)
            return false;
        halves[i] = (uint32_t)word;
    }
    memcpy(out, halves, mailbox->answer_bytes);
    return true;
}

cudev_status cudev_cuda_answer(cudev_context *context, cudev_answer *out, cudev_error *err)
{
    cuda_context *cuda = as_cuda(context);
    double until = cudev_now(CLOCK_MONOTONIC) + CUDEV_SPIN_SECONDS;
    for (unsigned polls = 1; polls % 4096 || cudev_now(CLOCK_MONOTONIC) < until; polls++)
        if (try_read_answer(cuda->mailbox, out))
            return CUDEV_OK;
    /* A kernel that faults never writes; only the stream can say so. */
    CUDEV_TRY(cudev_cuda_sync(context, err));
    if (!try_read_answer(cuda->mailbox, out))
        return cudev_error_set(err, CUDEV_DEVICE_FAULT, "the kernel left no answer");
    return CUDEV_OK;
}

cudev_status cudev_cuda_poll(cudev_context *context, const cudev_mailbox *mailbox, bool *ready,
                             cudev_answer *out, cudev_error *err)
{
    *ready = try_read_answer(mailbox, out);
    if (*ready)
        return CUDEV_OK;
    CUDEV_TRY(cudev_cuda_enter(context, err));
    CUresult result = cudev_cu.cuStreamQuery(as_cuda(context)->stream);
    cudev_cuda_leave(context);
    if (result == CUDA_ERROR_NOT_READY)
        return CUDEV_OK;
    CUDEV_TRY(cudev_cuda_check(result, "cuStreamQuery", err));
    *ready = try_read_answer(mailbox, out);
    return *ready ? CUDEV_OK : cudev_error_set(err, CUDEV_DEVICE_FAULT, "the kernel left no answer");
}
