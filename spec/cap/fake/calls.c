/* What every call goes through, and how calls are found.
 *
 * A call that is not the one that the program is making is the cap's own. Those are listed in the file
 * FAKE_OWN_CALLS. FAKE_FAIL_AT fails the one in that place of the list, and FAKE_FAIL all of that name:
 * always, or with FAKE_FAIL_WHILE while that file exists. */
#include <pthread.h>
#include <unistd.h>

#include "spec/cap/fake/fake.h"

static bool started, forked;
static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static _Thread_local int depth;
static _Thread_local const char *programs_call = "";

void fake_program_calls(const char *call)
{
    programs_call = call;
}

static bool is_programs(const char *call)
{
    size_t length = strcspn(call, "_");
    return length == strcspn(programs_call, "_") && strncmp(call, programs_call, length) == 0;
}

static bool is_to_fail(const char *call)
{
    static long count;
    const char *list = getenv("FAKE_OWN_CALLS"), *place = getenv("FAKE_FAIL_AT"), *name = getenv("FAKE_FAIL");
    FILE *file = list ? fopen(list, "ae") : NULL;
    if (file) {
        fprintf(file, "%s\n", call);
        fclose(file);
    }
    const char *sign = getenv("FAKE_FAIL_WHILE");
    if (sign && access(sign, F_OK) != 0)
        name = NULL;
    count++;
    return (place && strtol(place, NULL, 10) == count) || (name && strcmp(name, call) == 0);
}

bool fails_on_host(const char *call)
{
    if (!started || forked || *programs_call)
        return false;
    pthread_mutex_lock(&mutex);
    bool fails = depth == 0 && is_to_fail(call);
    pthread_mutex_unlock(&mutex);
    return fails;
}

CUresult enter(const char *call)
{
    if (!started || forked)
        return CUDA_ERROR_NOT_INITIALIZED;
    pthread_mutex_lock(&mutex);
    return ++depth == 1 && !is_programs(call) && is_to_fail(call) ? UNKNOWN_ERROR : CUDA_SUCCESS;
}

void leave(const CUresult *entered)
{
    if (*entered != CUDA_ERROR_NOT_INITIALIZED) {
        depth--;
        pthread_mutex_unlock(&mutex);
    }
}

static void after_fork(void)
{
    forked = true;
}

CUresult cuInit(unsigned flags)
{
    (void)flags;
    started = true;
    pthread_atfork(NULL, NULL, after_fork);
    return forked ? CUDA_ERROR_NOT_INITIALIZED : CUDA_SUCCESS;
}

CUresult cuMemAlloc_v9(void)
{
    return FUTURE;
}

CUresult cuMemFree_v9(void)
{
    return FUTURE + 1;
}

#define ENTRY(name, parameters) {#name, (void *)(name)},

CUresult cuGetProcAddress(const char *name, void **function, int version, uint64_t flags)
{
    static const struct {
        const char *symbol;
        void *function;
    } ENTRIES[] = {ALL_CALLS(ENTRY)};
    *function = NULL;
    for (size_t i = 0; i < sizeof ENTRIES / sizeof *ENTRIES; i++) {
        query answers = query_for(ENTRIES[i].symbol);
        if (strcmp(answers.name, name) == 0 && answers.version == version && answers.flags == flags)
            *function = ENTRIES[i].function;
    }
    return *function ? CUDA_SUCCESS : NOT_FOUND;
}

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, unsigned *status)
{
    CUresult result = cuGetProcAddress(name, function, version, flags);
    if (status)
        *status = result != CUDA_SUCCESS;
    return result;
}
