// For bench/cap.lua. For each line that it reads, it times a batch of that work and prints the seconds of
// one.
#include <chrono>
#include <cstdio>
#include <cstdlib>

__global__ void nothing() {}

int main()
{
    const int BATCH = 500;
    cudaStream_t stream;
    cudaMemPool_t pool;
    unsigned long long keep_all = ~0ULL;
    cudaStreamCreate(&stream);
    cudaDeviceGetDefaultMemPool(&pool, 0);
    cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_all);
    for (char line[64]; fgets(line, sizeof line, stdin);) {
        size_t bytes = strtoull(line, nullptr, 10); // 0 is a launch
        auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < BATCH; i++) {
            void *memory;
            if (bytes == 0)
                nothing<<<1, 1, 0, stream>>>();
            else if (cudaMallocAsync(&memory, bytes, stream) == cudaSuccess)
                cudaFreeAsync(memory, stream);
        }
        std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
        if (cudaStreamSynchronize(stream) != cudaSuccess || cudaGetLastError() != cudaSuccess)
            return 1;
        printf("%g\n", taken.count() / BATCH);
        fflush(stdout);
    }
}
