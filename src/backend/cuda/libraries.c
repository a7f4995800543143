/* cuBLAS and cuSPARSE: loaded on first use, with one handle of each per context. Also what
 * cudev.interface says of each library. */
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/cuda/cuda.h"
#include "backend/cuda/nvrtc.h"
#include "backend/nvml/nvml.h"
#include "config.h"

static struct {
    CUDEV_CUBLAS_CALLS(CUDEV_DECLARE_CALL)
    CUDEV_CUSPARSE_CALLS(CUDEV_DECLARE_CALL)
    CUDEV_CUSPARSE_NEWER_CALLS(CUDEV_DECLARE_CALL)
} calls, *const table = &calls;

typedef struct {
    const char *title, *file;
    unsigned out_of_memory, wrong_architecture, not_supported; /* its statuses */
    void (*load)(void);
    pthread_once_t once;
    void *handle; /* NULL unless it loaded with every call */
} math_library;

static void load_cublas(void);
static void load_cusparse(void);

static math_library blas = {.title = "cuBLAS",
                            .file = CUDEV_CUBLAS_FILE,
                            .out_of_memory = CUBLAS_STATUS_ALLOC_FAILED,
                            .wrong_architecture = CUBLAS_STATUS_ARCH_MISMATCH,
                            .not_supported = CUBLAS_STATUS_NOT_SUPPORTED,
                            .load = load_cublas,
                            .once = PTHREAD_ONCE_INIT};
static math_library sparse = {.title = "cuSPARSE",
                              .file = "libcusparse.so.12",
                              .out_of_memory = CUSPARSE_STATUS_ALLOC_FAILED,
                              .wrong_architecture = CUSPARSE_STATUS_ARCH_MISMATCH,
                              .not_supported = CUSPARSE_STATUS_NOT_SUPPORTED,
                              .load = load_cusparse,
                              .once = PTHREAD_ONCE_INIT};

/* The host's copy or the system's comes first; the toolkit's folder is often not on the loader's path. */
static void *open_file(const char *file)
{
    char in_toolkit[PATH_MAX];
    snprintf(in_toolkit, sizeof in_toolkit, "%s/%s", CUDEV_TOOLKIT_LIBDIR, file);
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    return library ? library : dlopen(in_toolkit, RTLD_NOW | RTLD_LOCAL);
}

static void load_cublas(void)
{
    const char *missing = NULL;
    void *library = open_file(blas.file);
    if (!library)
        return;
    CUDEV_CUBLAS_CALLS(CUDEV_FIND_CALL)
    blas.handle = missing ? NULL : library;
}

static void load_cusparse(void)
{
    const char *missing = NULL;
    void *library = open_file(sparse.file);
    if (!library)
        return;
    CUDEV_CUSPARSE_CALLS(CUDEV_FIND_CALL)
    sparse.handle = missing ? NULL : library;
    CUDEV_CUSPARSE_NEWER_CALLS(CUDEV_FIND_CALL)
}

static cudev_status need(math_library *library, cudev_error *err)
{
    pthread_once(&library->once, library->load);
    if (library->handle)
        return CUDEV_OK;
    return cudev_error_set(err, CUDEV_UNSUPPORTED, "%s cannot be loaded (%s, from CUDA 12 or newer)",
                           library->title, library->file);
}

/* The libraries' statuses do not tell a fault from a lesser failure, but the stream does. */
static cudev_status check(cuda_context *cuda, const math_library *library, unsigned result, const char *call,
                          cudev_error *err)
{
    if (!result)
        return CUDEV_OK;
    CUDEV_TRY(cudev_cuda_sync(&cuda->base, err));
    cudev_status status = CUDEV_DRIVER_ERROR;
    if (result == library->out_of_memory)
        status = CUDEV_OUT_OF_MEMORY;
    else if (result == library->wrong_architecture || result == library->not_supported)
        status = CUDEV_UNSUPPORTED;
    return cudev_error_set(err, status, "%s failed with status %u", call, result);
}

#define BLAS(call, ...) check(cuda, &blas, calls.call(__VA_ARGS__), #call, err)
#define SPARSE(call, ...) check(cuda, &sparse, calls.call(__VA_ARGS__), #call, err)

static cudev_status need_cublas(cuda_context *cuda, cudev_error *err)
{
    if (cuda->cublas)
        return CUDEV_OK;
    cublasHandle_t handle;
    CUDEV_TRY(need(&blas, err));
    CUDEV_TRY(BLAS(cublasCreate_v2, &handle));
    cudev_status status = BLAS(cublasSetStream_v2, handle, cuda->stream);
    if (status == CUDEV_OK)
        cuda->cublas = handle;
    else
        calls.cublasDestroy_v2(handle);
    return status;
}

static cudev_status need_cusparse(cuda_context *cuda, cudev_error *err)
{
    if (cuda->cusparse)
        return CUDEV_OK;
    cusparseHandle_t handle;
    CUDEV_TRY(need(&sparse, err));
    CUDEV_TRY(SPARSE(cusparseCreate, &handle));
    cudev_status status = SPARSE(cusparseSetStream, handle, cuda->stream);
    if (status == CUDEV_OK)
        cuda->cusparse = handle;
    else
        calls.cusparseDestroy(handle);
    return status;
}

cudev_status cudev_cuda_handle(cudev_context *context, cudev_handle which, void **out, cudev_error *err)
{
    cuda_context *cuda = as_cuda(context);
    if (which == CUDEV_CUBLAS) {
        CUDEV_TRY(need_cublas(cuda, err));
        *out = cuda->cublas;
    } else if (which == CUDEV_CUSPARSE) {
        CUDEV_TRY(need_cusparse(cuda, err));
        *out = cuda->cusparse;
    } else {
        *out = cuda->stream;
    }
    return CUDEV_OK;
}

void cudev_cuda_drop_handles(cuda_context *cuda)
{
    if (cuda->cublas)
        calls.cublasDestroy_v2(cuda->cublas);
    if (cuda->cusparse)
        calls.cusparseDestroy(cuda->cusparse);
}

/* cudev does not use the CUDA runtime. A host that does gets the copy that it has loaded, of whichever CUDA.
 */
static void *open_runtime(void)
{
    static const char *const files[] = {CUDEV_CUDART_FILE, "libcudart.so.13", "libcudart.so.12",
                                        "libcudart.so.11.0"};
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        void *library = dlopen(files[i], RTLD_NOW | RTLD_NOLOAD);
        if (library)
            return library;
    }
    return open_file(CUDEV_CUDART_FILE);
}

static bool find_runtime(int driver, cudev_interface *out)
{
    unsigned (*get_version)(int *);
    int version;
    out->handle = open_runtime();
    if (!out->handle)
        return false;
    *(void **)&get_version = dlsym(out->handle, "cudaRuntimeGetVersion");
    if (!get_version || get_version(&version) != 0)
        return false;
    snprintf(out->version, sizeof out->version, "%d.%d", MAJOR_MINOR(version));
    return version / 1000 <= driver / 1000;
}

bool cudev_cuda_find_interface(cudev_backend *backend, const char *name, cudev_interface *out)
{
    cudev_error ignored;
    int count, version[3] = {0};
    if (!strcmp(name, "nvml"))
        return cudev_nvml_interface(out);
    if (cudev_cuda_start(backend, CUDEV_PATIENT_SECONDS, &count, &ignored) != CUDEV_OK)
        return false;
    int driver = cudev_cuda_driver_version(backend);
    if (!strcmp(name, "cudart"))
        return find_runtime(driver, out);
    if (!strcmp(name, "nvrtc"))
        return cudev_nvrtc_interface(out);
    if (!strcmp(name, "cuda")) {
        snprintf(out->version, sizeof out->version, "%d.%d", MAJOR_MINOR(driver));
        return cudev_cuda_load(&out->handle, &ignored) == CUDEV_OK;
    }
    math_library *library = strcmp(name, "cublas") ? &sparse : &blas;
    if (need(library, &ignored) != CUDEV_OK)
        return false;
    for (unsigned part = MAJOR_VERSION; part <= PATCH_LEVEL; part++)
        (library == &blas ? calls.cublasGetProperty : calls.cusparseGetProperty)(part, &version[part]);
    out->handle = library->handle;
    snprintf(out->version, sizeof out->version, "%d.%d.%d", version[0], version[1], version[2]);
    return true;
}

cudev_status cudev_cuda_scale(cudev_context *context, cudev_dtype dtype, void *y, double alpha, int64_t count,
                              cudev_error *err)
{
    cuda_context *cuda = as_cuda(context);
    CUDEV_TRY(need_cublas(cuda, err));
    return dtype == CUDEV_F32 ? BLAS(cublasSscal_v2_64, cuda->cublas, count, &(float){(float)alpha}, y, 1)
                              : BLAS(cublasDscal_v2_64, cuda->cublas, count, &alpha, y, 1);
}

cudev_status cudev_cuda_axpy(cudev_context *context, cudev_dtype dtype, void *y, double alpha, const void *x,
                             int64_t count, cudev_error *err)
{
    cuda_context *cuda = as_cuda(context);
    CUDEV_TRY(need_cublas(cuda, err));
    return dtype == CUDEV_F32
               ? BLAS(cublasSaxpy_v2_64, cuda->cublas, count, &(float){(float)alpha}, x, 1, y, 1)
               : BLAS(cublasDaxpy_v2_64, cuda->cublas, count, &alpha, x, 1, y, 1);
}

/* cuBLAS is column-major, and so sees the transposes: it is asked for c' = b' * a'. */
#define GEMM(call, real, p)                                                                                  \
    BLAS(call, cuda->cublas, CUBLAS_OP_N, CUBLAS_OP_N, (p)->cols, (p)->rows, (p)->inner, &(real){1}, (p)->b, \
         (p)->cols, (p)->a, (p)->inner, &(real){0}, (p)->c, (p)->cols)

cudev_status cudev_cuda_matmul(cudev_context *context, const cudev_product *product, cudev_error *err)
{
    cuda_context *cuda = as_cuda(context);
    CUDEV_TRY(need_cublas(cuda, err));
    return product->dtype == CUDEV_F32 ? GEMM(cublasSgemm_v2_64, float, product)
                                       : GEMM(cublasDgemm_v2_64, double, product);
}

typedef struct {
    cusparseSpMatDescr_t matrix;
    cusparseDnVecDescr_t x, y;
    unsigned type;
    bool preprocessed;
} spmv_plan;

static const void *one_of(unsigned type)
{
    static const float as_float = 1;
    static const double as_double = 1;
    return type == CUDA_R_32F ? (const void *)&as_float : (const void *)&as_double;
}

/* y = 1 * A * x + 0 * y. CSR_ALG2 is the algorithm that gives the same bits on every run. */
#define SPMV_ARGUMENTS(plan)                                                                           \
    cuda->cusparse, CUSPARSE_OPERATION_NON_TRANSPOSE, one_of((plan)->type), (plan)->matrix, (plan)->x, \
        &(double){0}, (plan)->y, (plan)->type, CUSPARSE_SPMV_CSR_ALG2

/* The vectors are not known yet; any device pointer stands in for them. */
static cudev_status describe(cuda_context *cuda, const cudev_csr *csr, spmv_plan *plan, size_t *work_bytes,
                             cudev_error *err)
{
    plan->type = csr->dtype == CUDEV_F32 ? CUDA_R_32F : CUDA_R_64F;
    CUDEV_TRY(SPARSE(cusparseCreateCsr, &plan->matrix, csr->rows, csr->cols, csr->nonzeros, csr->offsets,
                     csr->columns, csr->values, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I,
                     CUSPARSE_INDEX_BASE_ZERO, plan->type));
    CUDEV_TRY(SPARSE(cusparseCreateDnVec, &plan->x, csr->cols, csr->values, plan->type));
    CUDEV_TRY(SPARSE(cusparseCreateDnVec, &plan->y, csr->rows, csr->values, plan->type));
    return SPARSE(cusparseSpMV_bufferSize, SPMV_ARGUMENTS(plan), work_bytes);
}

cudev_status cudev_cuda_plan_spmv(cudev_context *context, const cudev_csr *matrix, void **out,
                                  size_t *work_bytes, cudev_error *err)
{
    CUDEV_TRY(need_cusparse(as_cuda(context), err));
    spmv_plan *plan = calloc(1, sizeof *plan);
    if (!plan)
        return cudev_error_no_host_memory(err);
    cudev_status status = describe(as_cuda(context), matrix, plan, work_bytes, err);
    if (status == CUDEV_OK)
        *out = plan;
    else
        cudev_cuda_drop_plan(plan);
    return status;
}

void cudev_cuda_drop_plan(void *data)
{
    spmv_plan *plan = data;
    if (plan->matrix)
        calls.cusparseDestroySpMat(plan->matrix);
    if (plan->x)
        calls.cusparseDestroyDnVec(plan->x);
    if (plan->y)
        calls.cusparseDestroyDnVec(plan->y);
    free(plan);
}

cudev_status cudev_cuda_spmv(cudev_context *context, const cudev_csr *matrix, void *data, void *work,
                             const void *x, void *y, cudev_error *err)
{
    (void)matrix;
    cuda_context *cuda = as_cuda(context);
    spmv_plan *plan = data;
    CUDEV_TRY(SPARSE(cusparseDnVecSetValues, plan->x, (void *)x));
    CUDEV_TRY(SPARSE(cusparseDnVecSetValues, plan->y, y));
    if (!plan->preprocessed && calls.cusparseSpMV_preprocess)
        CUDEV_TRY(SPARSE(cusparseSpMV_preprocess, SPMV_ARGUMENTS(plan), work));
    plan->preprocessed = true;
    return SPARSE(cusparseSpMV, SPMV_ARGUMENTS(plan), work);
}
