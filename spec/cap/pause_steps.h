/* The steps of client.c that are for a job that is paused. It describes the chief ones. */
#ifndef CUDEV_SPEC_CAP_PAUSE_STEPS_H
#define CUDEV_SPEC_CAP_PAUSE_STEPS_H

/* The pattern */

enum { BLOCK_THREADS = 256, PIECE = 1 << 20 };

static const char KERNELS[] =
    ".version 6.0\n.target sm_50\n.address_size 64\n"
    ".visible .entry add(.param .u64 words) {\n"
    "  .reg .b32 a, b; .reg .b64 base, at;\n"
    "  ld.param.u64 base, [words]; mov.u32 a, %ctaid.x; mov.u32 b, %tid.x;\n"
    "  mul.wide.u32 at, a, 1024; mad.wide.u32 at, b, 4, at; add.u64 at, at, base;\n"
    "  red.add.u32 [at], 1; ret;\n"
    "}\n"
    ".visible .entry slow(.param .u64 nanoseconds) {\n"
    "  .reg .b64 end, now; .reg .pred is_early;\n"
    "  ld.param.u64 end, [nanoseconds]; mov.u64 now, %globaltimer; add.u64 end, end, now;\n"
    "  again: mov.u64 now, %globaltimer; setp.lt.u64 is_early, now, end;\n"
    "  @is_early bra again; ret;\n"
    "}\n";

static void *module;
static atomic_uint launches; /* since the pattern was written */

/* 0 for a kind that has no pattern. */
static size_t words_of(const taking *taken)
{
    if (IS(taken->kind, "small"))
        return taken->bytes / 1024 / sizeof(uint32_t);
    if (IS(taken->kind, "plain") || IS(taken->kind, "pitched") || strstr(taken->kind, "mapping"))
        return taken->bytes / sizeof(uint32_t);
    return 0;
}

/* The second 4 MiB of every 16 are zeros. */
static uint32_t word_at(int which, size_t index)
{
    return index / PIECE % 4 == 1 ? 0 : (uint32_t)index * 2654435761U + (uint32_t)which + 1;
}

static long write_or_check(bool is_check)
{
    static uint32_t piece[PIECE];
    long wrong = 0;
    if (!is_check)
        launches = 0;
    uint32_t added = launches;
    for (int which = oldest; which < newest; which++) {
        for (size_t first = 0, all = words_of(&takings[which]); first < all; first += PIECE) {
            size_t count = all - first < PIECE ? all - first : PIECE, bytes = count * sizeof *piece;
            CUdeviceptr start = takings[which].pointer + first * sizeof *piece;
            for (size_t i = 0; i < count && !is_check; i++)
                piece[i] = word_at(which, first + i);
            CUresult result = is_check ? CU(cuMemcpyDtoHAsync_v2)(piece, start, bytes, stream)
                                       : CU(cuMemcpyHtoDAsync_v2)(start, piece, bytes, stream);
            if (result != CUDA_SUCCESS || CU(cuStreamSynchronize)(stream) != CUDA_SUCCESS)
                return -1;
            for (size_t i = 0; i < count && is_check; i++)
                wrong += piece[i] != word_at(which, first + i) + added;
        }
    }
    return wrong;
}

static CUresult launch(const char *name, unsigned blocks, void *argument)
{
    void *function;
    CUresult result = module ? CUDA_SUCCESS : CU(cuModuleLoadData)(&module, KERNELS);
    if (result == CUDA_SUCCESS)
        result = CU(cuModuleGetFunction)(&function, module, name);
    if (result == CUDA_SUCCESS)
        result = CU(cuLaunchKernel)(function, blocks, 1, 1, BLOCK_THREADS, 1, 1, 0, stream, &argument, NULL);
    return result;
}

static CUresult add_one(void)
{
    for (int which = oldest; which < newest; which++) {
        unsigned blocks = words_of(&takings[which]) / BLOCK_THREADS;
        CUresult result = blocks ? launch("add", blocks, &takings[which].pointer) : CUDA_SUCCESS;
        if (result != CUDA_SUCCESS)
            return result;
    }
    launches++;
    return CUDA_SUCCESS;
}

/* Signals */

enum { SIGNALLED = 7 };
static volatile sig_atomic_t is_signalled;

static void set_flag(int number)
{
    (void)number;
    is_signalled = true;
}

static void do_nothing(int number)
{
    (void)number;
}

static void exit_at_once(int number)
{
    (void)number;
    exit(SIGNALLED); /* NOLINT(bugprone-signal-handler, cert-*): programs do */
}

/* What frameworks call as they exit. */
static void tidy_up(void)
{
    CUresult result = CU(cuCtxSetCurrent)(context) | CU(cuCtxSynchronize)();
    for (; oldest < newest; oldest++)
        result |= give(&takings[oldest], takings[oldest].kind);
    if (module)
        result |= CU(cuModuleUnload)(module);
    result |= CU(cuStreamDestroy_v2)(stream) | CU(cuDevicePrimaryCtxRelease_v2)(device);
    printf("%u\n", result);
}

/* Work */

static CUresult work_until(const char *file)
{
    CUresult result = CUDA_SUCCESS;
    while (result == CUDA_SUCCESS && access(file, F_OK) != 0 && !is_signalled) {
        result = add_one();
        usleep(1000);
        result |= CU(cuStreamSynchronize)(stream);
    }
    return result;
}

static void *work_aside(void *file)
{
    CU(cuCtxSetCurrent)(context);
    while (access(file, F_OK) != 0) {
        taking own = {.kind = "plain", .bytes = 2 * MIB};
        unexpected += take(&own) || launch("add", 1, &own.pointer) || give(&own, own.kind) || add_one();
        usleep(1000);
    }
    return NULL;
}

/* Four threads take, launch and give, while this one forks. Gives the number of failures. */
static long work_in_threads(const char *file)
{
    pthread_t threads[4];
    unexpected += add_one();
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, work_aside, (void *)file);
    for (; access(file, F_OK) != 0; usleep(5000))
        unexpected += !child_runs_a_program();
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    return unexpected;
}

/* What an idle framework calls. */
static CUresult chatter(void)
{
    CUcontext again;
    int ordinal;
    return CU(cuCtxSetCurrent)(context) | CU(cuCtxGetDevice)(&ordinal) | CU(cuStreamSynchronize)(stream) |
           CU(cuDevicePrimaryCtxRetain)(&again, device) | CU(cuDevicePrimaryCtxRelease_v2)(device);
}

/* Calls about the newest taking. "hide" unmaps it and keeps only a handle, and "show" undoes that. */
static CUresult newest_step(const char *word)
{
    static CUmemGenericAllocationHandle handle;
    const taking *last = &takings[newest - 1];
    CUmemAccessDesc access = {here(), CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    if (IS(word, "ipc"))
        return CU(cuIpcGetMemHandle)((CUipcMemHandle *)(uint64_t[8]){0}, last->pointer);
    if (IS(word, "export"))
        return CU(cuMemExportToShareableHandle)(&(int){0}, last->handle, 1, 0);
    if (IS(word, "properties"))
        return CU(cuMemGetAllocationPropertiesFromHandle)(&(CUmemAllocationProp){0}, last->handle);
    if (IS(word, "hide")) {
        CUresult result = CU(cuCtxSynchronize)();
        result |= CU(cuMemRetainAllocationHandle)(&handle, (void *)last->pointer);
        return result | CU(cuMemUnmap)(last->pointer, last->bytes);
    }
    CUresult result = CU(cuMemMap)(last->pointer, last->bytes, 0, handle, 0);
    result |= CU(cuMemSetAccess)(last->pointer, last->bytes, &access, 1);
    return result | CU(cuMemRelease)(handle);
}

/* False if it is none of these. */
static bool pause_step(const char *verb, const char *word, long *answer)
{
    if (IS(verb, "pattern") || IS(verb, "check"))
        *answer = write_or_check(IS(verb, "check"));
    else if (IS(verb, "launch"))
        *answer = add_one();
    else if (IS(verb, "work"))
        *answer = work_until(word);
    else if (IS(verb, "work_in_threads"))
        *answer = work_in_threads(word);
    else if (IS(verb, "endless"))
        *answer = launch("endless", 1, (void *)word);
    else if (IS(verb, "slow")) /* so many seconds, on the real driver alone */
        *answer = launch("slow", 1, &(uint64_t){strtoull(word, NULL, 10) * 1000000000});
    else if (IS(verb, "touch")) /* the fake's newest memory, with no call */
        *answer = *(volatile uint8_t *)takings[newest - 1].pointer = 0;
    else if (IS(verb, "chatter"))
        *answer = chatter();
    else if (IS(verb, "newest"))
        *answer = newest_step(word);
    else if (IS(verb, "fork_sleeper")) /* which keeps the descriptors */
        *answer = fork() == 0 && pause();
    else if (IS(verb, "on_term") && IS(word, "nothing"))
        *answer = signal(SIGTERM, do_nothing) == SIG_ERR;
    else if (IS(verb, "on_term"))
        *answer = signal(SIGTERM, IS(word, "exit") ? exit_at_once : set_flag) == SIG_ERR;
    else if (IS(verb, "on_interrupt"))
        *answer = signal(SIGINT, do_nothing) == SIG_ERR;
    else if (IS(verb, "tidy_at_exit")) /* which prints one more line */
        *answer = atexit(tidy_up);
    else
        return false;
    return true;
}

#endif
