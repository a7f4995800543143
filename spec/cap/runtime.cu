// A program with the CUDA runtime linked in. It prints the GPU's size in MiB, and what becomes of small and
// of large requests, before and after a reset.
#include <cstdio>

__global__ void mark(int *place)
{
    *place = 42;
}

int main()
{
    const size_t GIB = size_t{1} << 30;
    for (int round = 0; round < 2; round++) {
        cudaDeviceProp properties;
        cudaGetDeviceProperties(&properties, 0);
        int *small, *large, seen = 0;
        size_t free_bytes, total;
        cudaMalloc(&small, 2 * GIB);
        mark<<<1, 1>>>(small);
        cudaMemcpy(&seen, small, sizeof seen, cudaMemcpyDeviceToHost);
        cudaMemGetInfo(&free_bytes, &total);
        bool has_context = total - free_bytes > 2 * GIB;
        printf("%zu %d %d %s ", properties.totalGlobalMem >> 20, seen, has_context,
               cudaGetErrorName(cudaMalloc(&large, 2 * GIB)));
        printf("%s\n", cudaGetErrorName(cudaMallocAsync(&large, 2 * GIB, cudaStreamPerThread)));
        cudaDeviceReset();
    }
}
