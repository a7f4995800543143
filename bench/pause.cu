// For bench/pause.lua.
//   pause hold GIB         fills that much memory. For each line that it reads, it checks all of it and
//   prints
//                          its pid.
//   pause checkpoint PID   has the driver move that process out and back, and prints the seconds of each.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <unistd.h>

const size_t WORDS = 1 << 27; // in each GiB

__global__ void visit(size_t *words, size_t first, bool is_check)
{
    size_t at = blockIdx.x * size_t(blockDim.x) + threadIdx.x, value = (first + at + 1) * 0x9e3779b97f4a7c15;
    if (!is_check)
        words[at] = value;
    else if (words[at] != value)
        __trap();
}

static int hold(int count)
{
    size_t **parts = new size_t *[count];
    for (int i = 0; i < count; i++) {
        if (cudaMalloc(&parts[i], WORDS * sizeof(size_t)) != cudaSuccess)
            return 1;
        visit<<<WORDS / 256, 256>>>(parts[i], i * WORDS, false);
    }
    for (char line[64]; fgets(line, sizeof line, stdin);) {
        for (int i = 0; i < count; i++)
            visit<<<WORDS / 256, 256>>>(parts[i], i * WORDS, true);
        if (cudaDeviceSynchronize() != cudaSuccess || cudaGetLastError() != cudaSuccess)
            return 1;
        printf("%d\n", getpid());
        fflush(stdout);
    }
    return 0;
}

static int checkpoint(int pid)
{
    const char *STEPS[2][2] = {{"cuCheckpointProcessLock", "cuCheckpointProcessCheckpoint"},
                               {"cuCheckpointProcessRestore", "cuCheckpointProcessUnlock"}};
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver || ((int (*)(unsigned))dlsym(driver, "cuInit"))(0) != 0)
        return 1;
    for (auto &names : STEPS) {
        auto start = std::chrono::steady_clock::now();
        for (const char *name : names) {
            size_t defaults[8] = {};
            auto call = (int (*)(int, void *))dlsym(driver, name);
            if (int result = call ? call(pid, defaults) : -1)
                return fprintf(stderr, "%s fails with %d\n", name, result), 1;
        }
        printf("%g\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    return 0;
}

int main(int count, char **words)
{
    if (count != 3)
        return 2;
    return strcmp(words[1], "hold") == 0 ? hold(atoi(words[2])) : checkpoint(atoi(words[2]));
}
