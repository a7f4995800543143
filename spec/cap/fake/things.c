#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "spec/cap/fake/fake.h"

thing things[THINGS];
int things_used;
size_t held[GPUS];
_Thread_local thing *current;

static size_t peak;

size_t fake_peak(void)
{
    return peak / MIB;
}

size_t free_on(int device)
{
    char text[32] = "";
    const char *path = getenv("FAKE_STRANGER");
    FILE *file = path ? fopen(path, "re") : NULL;
    if (file) {
        if (!fgets(text, sizeof text, file))
            text[0] = '\0';
        fclose(file);
    }
    size_t used = held[device] + strtoul(text, NULL, 10) * MIB;
    return used < GPU_BYTES ? GPU_BYTES - used : 0;
}

static void publish_held(void)
{
    const char *path = getenv("FAKE_HELD");
    int descriptor = path ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644) : -1;
    if (descriptor >= 0) {
        dprintf(descriptor, "%8zu\n", held[0] / MIB);
        close(descriptor);
    }
}

bool resize(thing *of, size_t bytes)
{
    if (of->device != HOST) {
        if (bytes > of->bytes && bytes - of->bytes > free_on(of->device))
            return false;
        held[of->device] += bytes - of->bytes;
        if (held[of->device] > peak)
            peak = held[of->device];
        publish_held();
    }
    of->bytes = bytes;
    return true;
}

CUresult make(void *out, thing wanted, size_t bytes)
{
    thing *made = things;
    while (made < things + things_used && made->references > 0)
        made++;
    if (!out || wanted.device >= GPUS)
        return CUDA_ERROR_INVALID_VALUE;
    if (made == things + THINGS || !resize(&wanted, bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;
    things_used += made == things + things_used;
    *made = wanted;
    made->references = 1;
    memcpy(out, &made, sizeof(void *));
    return CUDA_SUCCESS;
}

CUresult make_here(void *out, size_t bytes, size_t size)
{
    if (size == 0)
        return CUDA_ERROR_INVALID_VALUE;
    return make(out, (thing){.device = current->device, .context = current, .size = size}, bytes);
}

/* A pool that has been destroyed lasts until its last pointer is freed. */
CUresult drop(uintptr_t handle) /* NOLINT(misc-no-recursion) */
{
    thing *of = (thing *)handle;
    if (of < things || of >= things + THINGS || of->references == 0)
        return CUDA_ERROR_INVALID_VALUE;
    if (--of->references > 0)
        return CUDA_SUCCESS;
    if (of->memory)
        munmap(of->memory, of->bytes);
    if (of->descriptor > 0)
        close(of->descriptor);
    resize(of, 0);
    if (of->pool) {
        of->pool->used -= of->size;
        drop((uintptr_t)of->pool);
    }
    for (int i = 0; i < things_used; i++)
        if (things[i].references > 0 && things[i].context == of)
            drop((uintptr_t)&things[i]);
    *of = (thing){0};
    return CUDA_SUCCESS;
}
