// Checks the sums of CUB's gpu_to_gpu mode through its public interface alone, beside those of its usual mode
// and a sum in f64 on the host. It needs CUB 3.2 or later:
//   nvcc -std=c++17 -arch=native -I$CCCL bench/gpu_to_gpu.cu -o gpu_to_gpu
#include <cstdio>
#include <cstdlib>
#include <vector>

#include <cub/device/device_reduce.cuh>

static void check(cudaError_t status)
{
    if (status == cudaSuccess)
        return;
    fprintf(stderr, "%s\n", cudaGetErrorString(status));
    exit(1);
}

template <class Determinism> static float sum(const float *x, int n, float *total, Determinism determinism)
{
    float answer;
    check(cub::DeviceReduce::Sum(x, total, n, cuda::execution::require(determinism)));
    check(cudaMemcpy(&answer, total, sizeof answer, cudaMemcpyDeviceToHost));
    return answer;
}

// From `least` up to 1, by SplitMix64.
static float uniform(uint64_t index, float least)
{
    uint64_t bits = (index + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return least + (1 - least) * float(bits >> 40) * 0x1p-24F;
}

int main()
{
    constexpr int PART = 1 << 24, MOST = 1 << 30;
    std::vector<float> part(PART);
    float *x, *total;
    check(cudaMalloc(&x, MOST * sizeof *x));
    check(cudaMalloc(&total, sizeof *total));
    printf("CUB %d.%d.%d\n", CUB_MAJOR_VERSION, CUB_MINOR_VERSION, CUB_SUBMINOR_VERSION);
    for (float least : {0.0F, -1.0F}) {
        double expected = 0;
        for (int n = PART; n <= MOST; n += PART) {
            for (int i = 0; i < PART; i++) {
                part[i] = uniform(n - PART + i, least);
                expected += part[i];
            }
            check(cudaMemcpy(x + n - PART, part.data(), PART * sizeof *x, cudaMemcpyHostToDevice));
            if (n % (MOST / 4) == 0)
                printf("%d f32 from %g to 1: host %.9g, run_to_run %.9g, gpu_to_gpu %.9g\n", n, least,
                       expected, sum(x, n, total, cuda::execution::determinism::run_to_run),
                       sum(x, n, total, cuda::execution::determinism::gpu_to_gpu));
        }
    }
}
