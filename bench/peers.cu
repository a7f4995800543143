// The peers that are written in CUDA C++, as a Lua module. Each function makes one call at its best (storage
// allocated beforehand, the result written to mapped host memory) and returns the seconds that it took as
// timed here, with no Lua in between, and then its answer.
#include <chrono>
#include <cstring>
#include <vector>

#include <cub/device/device_reduce.cuh>
#include <cublas_v2.h>
#include <cuda_fp16.h>
#include <cusparse.h>
#include <lua.hpp>
#include <thrust/iterator/zip_iterator.h>

namespace {

constexpr size_t STORAGE_BYTES = 16 << 20;
cudaStream_t stream;
cublasHandle_t blas;
cusparseHandle_t sparse;
void *storage;
int64_t *mapped;

void check(lua_State *L, int status, const char *call)
{
    if (status != 0)
        luaL_error(L, "%s failed with %d", call, status);
}
#define CHECK(call) check(L, int(call), #call)

template <class Work> double seconds(Work work)
{
    auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

int give(lua_State *L, double time, double answer)
{
    lua_pushnumber(L, time);
    lua_pushnumber(L, answer);
    return 2;
}

template <class T, class Total> cudaError_t cub_sum(size_t bytes, const T *x, Total *total, int n)
{
    return cub::DeviceReduce::Sum(storage, bytes, x, total, n, stream);
}

// DeviceReduce::Sum would add halves as halves, and overflow.
struct AddAsFloat {
    template <class A, class B> __device__ float operator()(A a, B b) const { return float(a) + float(b); }
};

cudaError_t cub_sum(size_t bytes, const __half *x, float *total, int n)
{
    return cub::DeviceReduce::Reduce(storage, bytes, x, total, n, AddAsFloat(), 0.0F, stream);
}

// Only this inner layer of CUB 3.2 takes storage that was allocated beforehand.
#define HAS_GPU_TO_GPU (CUB_VERSION / 100 == 3002)

template <class T, class Total> cudaError_t cub_gpu_to_gpu(size_t bytes, const T *x, Total *total, int n)
{
#if HAS_GPU_TO_GPU
    if constexpr (std::is_floating_point_v<T>)
        return cub::detail::rfa::dispatch_t<const T *, T *, unsigned, T>::Dispatch(storage, bytes, x, total,
                                                                                   n, 0, stream);
    else
#endif
        return cudaErrorNotSupported;
}

template <class T, class Total> int cub_as(lua_State *L)
{
    static const char *const names[] = {"sum", "min", "max", "argmax", "gpu_to_gpu", nullptr};
    int op = luaL_checkoption(L, 1, nullptr, names), n = int(luaL_checkinteger(L, 4));
    auto *x = static_cast<const T *>(lua_touserdata(L, 3));
    auto *total = reinterpret_cast<Total *>(mapped);
    auto *extreme = reinterpret_cast<T *>(mapped);
    size_t bytes = STORAGE_BYTES;
    double time = seconds([&] {
        if (op == 0)
            CHECK(cub_sum(bytes, x, total, n));
        else if (op == 1)
            CHECK(cub::DeviceReduce::Min(storage, bytes, x, extreme, n, stream));
        else if (op == 2)
            CHECK(cub::DeviceReduce::Max(storage, bytes, x, extreme, n, stream));
        else if (op == 3)
            CHECK(cub::DeviceReduce::ArgMax(storage, bytes, x, extreme, mapped + 1, n, stream));
        else
            CHECK(cub_gpu_to_gpu(bytes, x, total, n));
        CHECK(cudaStreamSynchronize(stream));
    });
    if (op == 3)
        return give(L, time, double(mapped[1] + 1));
    return give(L, time, op == 1 || op == 2 ? double(*extreme) : double(*total));
}

// cub(op, dtype, pointer, n)
int cub_reduce(lua_State *L)
{
    static const char *const names[] = {"f16", "f32", "f64", "i32", nullptr};
    static const lua_CFunction typed[] = {cub_as<__half, float>, cub_as<float, float>, cub_as<double, double>,
                                          cub_as<int, int64_t>};
    return typed[luaL_checkoption(L, 2, nullptr, names)](L);
}

// cublas(op, dtype, pointer, n, other pointer, whether the result goes through host pointer mode)
int cublas_reduce(lua_State *L)
{
    bool dot = !strcmp(luaL_checkstring(L, 1), "dot"), narrow = !strcmp(luaL_checkstring(L, 2), "f32");
    void *x = lua_touserdata(L, 3), *y = lua_touserdata(L, 5), *out = mapped;
    int n = int(luaL_checkinteger(L, 4));
    bool on_host = lua_toboolean(L, 6);
    CHECK(cublasSetPointerMode(blas, on_host ? CUBLAS_POINTER_MODE_HOST : CUBLAS_POINTER_MODE_DEVICE));
    double time = seconds([&] {
        if (narrow)
            CHECK(dot ? cublasSdot(blas, n, (float *)x, 1, (float *)y, 1, (float *)out)
                      : cublasSnrm2(blas, n, (float *)x, 1, (float *)out));
        else
            CHECK(dot ? cublasDdot(blas, n, (double *)x, 1, (double *)y, 1, (double *)out)
                      : cublasDnrm2(blas, n, (double *)x, 1, (double *)out));
        if (!on_host)
            CHECK(cudaStreamSynchronize(stream));
    });
    return give(L, time, narrow ? *(float *)out : *(double *)out);
}

struct SquaredDifference {
    __device__ float operator()(thrust::tuple<float, float> pair) const
    {
        float difference = thrust::get<0>(pair) - thrust::get<1>(pair);
        return difference * difference;
    }
};

struct Add {
    __device__ float operator()(float a, float b) const { return a + b; }
};

// squared_distance(pointer, other pointer, n), of f32
int squared_distance(lua_State *L)
{
    auto pairs =
        thrust::make_zip_iterator((const float *)lua_touserdata(L, 1), (const float *)lua_touserdata(L, 2));
    int n = int(luaL_checkinteger(L, 3));
    auto *total = reinterpret_cast<float *>(mapped);
    size_t bytes = STORAGE_BYTES;
    double time = seconds([&] {
        CHECK(cub::DeviceReduce::TransformReduce(storage, bytes, pairs, total, n, Add(), SquaredDifference(),
                                                 0.0F, stream));
        CHECK(cudaStreamSynchronize(stream));
    });
    return give(L, time, *total);
}

// axpy(alpha, x, y, n), of f32
int axpy(lua_State *L)
{
    auto alpha = float(luaL_checknumber(L, 1));
    auto *x = (float *)lua_touserdata(L, 2), *y = (float *)lua_touserdata(L, 3);
    int n = int(luaL_checkinteger(L, 4));
    CHECK(cublasSetPointerMode(blas, CUBLAS_POINTER_MODE_HOST));
    double time = seconds([&] {
        CHECK(cublasSaxpy(blas, n, &alpha, x, 1, y, 1));
        CHECK(cudaStreamSynchronize(stream));
    });
    return give(L, time, 0);
}

__global__ void nothing() {}

// empty_launches(count): all are queued, and then waited for
int empty_launches(lua_State *L)
{
    lua_Integer count = luaL_checkinteger(L, 1);
    double time = seconds([&] {
        for (lua_Integer i = 0; i < count; i++)
            nothing<<<1, 1, 0, stream>>>();
        CHECK(cudaStreamSynchronize(stream));
    });
    return give(L, time, 0);
}

// malloc_async(bytes, times): seconds for one allocation and its free
int malloc_async(lua_State *L)
{
    size_t bytes = luaL_checkinteger(L, 1);
    lua_Integer times = luaL_checkinteger(L, 2);
    double time = seconds([&] {
        for (lua_Integer i = 0; i < times; i++) {
            void *block;
            CHECK(cudaMallocAsync(&block, bytes, stream));
            CHECK(cudaFreeAsync(block, stream));
        }
    });
    return give(L, time / double(times), 0);
}

__global__ void multiply(double *y, const double *x, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        y[i] *= x[i];
}

// cg(n, nonzeros, iterations, offsets, columns, values, b, inverse diagonal, 5n doubles of room): the method
// of examples/cg.lua. Gives the seconds of one iteration, and the norm of the last residual.
int conjugate_gradient(lua_State *L)
{
    int n = int(luaL_checkinteger(L, 1)), iterations = int(luaL_checkinteger(L, 3));
    auto *b = (double *)lua_touserdata(L, 7), *inverse = (double *)lua_touserdata(L, 8);
    double *x = (double *)lua_touserdata(L, 9), *r = x + n, *z = r + n, *p = z + n, *q = p + n;
    double one = 1, zero = 0, rz, pq, next, norm = 0;
    cusparseSpMatDescr_t matrix;
    cusparseDnVecDescr_t in, out;
    CHECK(cusparseCreateCsr(&matrix, n, n, luaL_checkinteger(L, 2), lua_touserdata(L, 4),
                            lua_touserdata(L, 5), lua_touserdata(L, 6), CUSPARSE_INDEX_32I,
                            CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_64F));
    CHECK(cusparseCreateDnVec(&in, n, p, CUDA_R_64F));
    CHECK(cusparseCreateDnVec(&out, n, q, CUDA_R_64F));
#define SPMV \
    sparse, CUSPARSE_OPERATION_NON_TRANSPOSE, &one, matrix, in, &zero, out, CUDA_R_64F, CUSPARSE_SPMV_CSR_ALG2
    size_t bytes;
    CHECK(cusparseSpMV_bufferSize(SPMV, &bytes));
    CHECK(bytes > STORAGE_BYTES);
    CHECK(cusparseSpMV_preprocess(SPMV, storage));
    CHECK(cublasSetPointerMode(blas, CUBLAS_POINTER_MODE_HOST));

    auto precondition = [&](double *dot) {
        CHECK(cublasDcopy(blas, n, r, 1, z, 1));
        multiply<<<(n + 255) / 256, 256, 0, stream>>>(z, inverse, n);
        CHECK(cublasDdot(blas, n, r, 1, z, 1, dot));
    };
    CHECK(cudaMemsetAsync(x, 0, n * sizeof *x, stream));
    CHECK(cublasDcopy(blas, n, b, 1, r, 1));
    precondition(&rz);
    CHECK(cublasDcopy(blas, n, z, 1, p, 1));
    double time = seconds([&] {
        for (int i = 0; i < iterations; i++) {
            CHECK(cusparseSpMV(SPMV, storage));
            CHECK(cublasDdot(blas, n, p, 1, q, 1, &pq));
            double alpha = rz / pq, minus_alpha = -alpha;
            CHECK(cublasDaxpy(blas, n, &alpha, p, 1, x, 1));
            CHECK(cublasDaxpy(blas, n, &minus_alpha, q, 1, r, 1));
            CHECK(cublasDnrm2(blas, n, r, 1, &norm));
            precondition(&next);
            double beta = next / rz;
            CHECK(cublasDscal(blas, n, &beta, p, 1));
            CHECK(cublasDaxpy(blas, n, &one, z, 1, p, 1));
            rz = next;
        }
        CHECK(cudaStreamSynchronize(stream));
    });
    cusparseDestroySpMat(matrix);
    cusparseDestroyDnVec(in);
    cusparseDestroyDnVec(out);
    return give(L, time / iterations, norm);
}

} // namespace

extern "C" int luaopen_peers(lua_State *L)
{
    cudaMemPool_t pool;
    uint64_t keep_everything = UINT64_MAX;
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CHECK(cudaMalloc(&storage, STORAGE_BYTES));
    CHECK(cudaHostAlloc(&mapped, 2 * sizeof *mapped, cudaHostAllocMapped));
    CHECK(cudaDeviceGetDefaultMemPool(&pool, 0));
    CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_everything));
    CHECK(cublasCreate(&blas));
    CHECK(cublasSetStream(blas, stream));
    CHECK(cusparseCreate(&sparse));
    CHECK(cusparseSetStream(sparse, stream));
    static const luaL_Reg functions[] = {{"cub", cub_reduce},
                                         {"cublas", cublas_reduce},
                                         {"squared_distance", squared_distance},
                                         {"axpy", axpy},
                                         {"empty_launches", empty_launches},
                                         {"malloc_async", malloc_async},
                                         {"cg", conjugate_gradient},
                                         {nullptr, nullptr}};
    luaL_newlib(L, functions);
    lua_pushfstring(L, "%d.%d", CUB_MAJOR_VERSION, CUB_MINOR_VERSION);
    lua_setfield(L, -2, "cub_version");
    lua_pushboolean(L, HAS_GPU_TO_GPU);
    lua_setfield(L, -2, "has_gpu_to_gpu");
    return 1;
}
