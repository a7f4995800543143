/* The parts of cuBLAS, cuSPARSE and NVRTC that cudev calls. See base/symbols.h. */
#ifndef CUDEV_BACKEND_CUDA_LIBRARY_API_H
#define CUDEV_BACKEND_CUDA_LIBRARY_API_H

#include <stdint.h>

#include "backend/cuda/driver_api.h"

#define CUDEV_LIBRARY_CONSTANTS(X)         \
    X(MAJOR_VERSION, 0)                    \
    X(MINOR_VERSION, 1)                    \
    X(PATCH_LEVEL, 2)                      \
    X(CUDA_R_32F, 0)                       \
    X(CUDA_R_64F, 1)                       \
    X(CUBLAS_OP_N, 0)                      \
    X(CUBLAS_STATUS_ALLOC_FAILED, 3)       \
    X(CUBLAS_STATUS_ARCH_MISMATCH, 8)      \
    X(CUBLAS_STATUS_NOT_SUPPORTED, 15)     \
    X(CUSPARSE_STATUS_ARCH_MISMATCH, 4)    \
    X(CUSPARSE_STATUS_NOT_SUPPORTED, 10)   \
    X(CUSPARSE_STATUS_ALLOC_FAILED, 2)     \
    X(CUSPARSE_INDEX_32I, 2)               \
    X(CUSPARSE_INDEX_BASE_ZERO, 0)         \
    X(CUSPARSE_OPERATION_NON_TRANSPOSE, 0) \
    X(CUSPARSE_SPMV_CSR_ALG2, 3)           \
    X(NVRTC_ERROR_OUT_OF_MEMORY, 1)        \
    X(NVRTC_ERROR_COMPILATION, 6)

#ifndef CUSPARSE_VERSION
enum { CUDEV_LIBRARY_CONSTANTS(CUDEV_DEFINE_CONSTANT) };
typedef struct cublasContext *cublasHandle_t;
typedef struct cusparseContext *cusparseHandle_t;
typedef struct cusparseSpMatDescr *cusparseSpMatDescr_t;
typedef struct cusparseDnVecDescr *cusparseDnVecDescr_t;
typedef struct _nvrtcProgram *nvrtcProgram; /* NOLINT(*-reserved-identifier,cert-dcl*): NVIDIA's name */
#endif

/* NOLINTBEGIN(bugprone-macro-parentheses): `real` is a type */
#define CUDEV_GEMM_PARAMETERS(real)                                                                     \
    cublasHandle_t, unsigned, unsigned, int64_t, int64_t, int64_t, const real *, const real *, int64_t, \
        const real *, int64_t, const real *, real *, int64_t
/* NOLINTEND(bugprone-macro-parentheses) */

#define CUDEV_CUBLAS_CALLS(X)                                                                                \
    X(cublasGetProperty, (unsigned, int *))                                                                  \
    X(cublasCreate_v2, (cublasHandle_t *))                                                                   \
    X(cublasDestroy_v2, (cublasHandle_t))                                                                    \
    X(cublasSetStream_v2, (cublasHandle_t, CUstream))                                                        \
    X(cublasSgemm_v2_64, (CUDEV_GEMM_PARAMETERS(float)))                                                     \
    X(cublasDgemm_v2_64, (CUDEV_GEMM_PARAMETERS(double)))                                                    \
    X(cublasSscal_v2_64, (cublasHandle_t, int64_t, const float *, float *, int64_t))                         \
    X(cublasDscal_v2_64, (cublasHandle_t, int64_t, const double *, double *, int64_t))                       \
    X(cublasSaxpy_v2_64, (cublasHandle_t, int64_t, const float *, const float *, int64_t, float *, int64_t)) \
    X(cublasDaxpy_v2_64,                                                                                     \
      (cublasHandle_t, int64_t, const double *, const double *, int64_t, double *, int64_t))

#define CUDEV_SPMV_PARAMETERS                                                    \
    cusparseHandle_t, unsigned, const void *, const struct cusparseSpMatDescr *, \
        const struct cusparseDnVecDescr *, const void *, cusparseDnVecDescr_t, unsigned, unsigned

#define CUDEV_CUSPARSE_CALLS(X)                                                                      \
    X(cusparseGetProperty, (unsigned, int *))                                                        \
    X(cusparseCreate, (cusparseHandle_t *))                                                          \
    X(cusparseDestroy, (cusparseHandle_t))                                                           \
    X(cusparseSetStream, (cusparseHandle_t, CUstream))                                               \
    X(cusparseCreateCsr, (cusparseSpMatDescr_t *, int64_t, int64_t, int64_t, void *, void *, void *, \
                          unsigned, unsigned, unsigned, unsigned))                                   \
    X(cusparseDestroySpMat, (const struct cusparseSpMatDescr *))                                     \
    X(cusparseCreateDnVec, (cusparseDnVecDescr_t *, int64_t, void *, unsigned))                      \
    X(cusparseDestroyDnVec, (const struct cusparseDnVecDescr *))                                     \
    X(cusparseDnVecSetValues, (cusparseDnVecDescr_t, void *))                                        \
    X(cusparseSpMV_bufferSize, (CUDEV_SPMV_PARAMETERS, size_t *))                                    \
    X(cusparseSpMV, (CUDEV_SPMV_PARAMETERS, void *))

/* Absent before CUDA 12.4. */
#define CUDEV_CUSPARSE_NEWER_CALLS(X) X(cusparseSpMV_preprocess, (CUDEV_SPMV_PARAMETERS, void *))

#define CUDEV_NVRTC_CALLS(X)                                                                       \
    X(nvrtcVersion, (int *, int *))                                                                \
    X(nvrtcGetNumSupportedArchs, (int *))                                                          \
    X(nvrtcGetSupportedArchs, (int *))                                                             \
    X(nvrtcCreateProgram,                                                                          \
      (nvrtcProgram *, const char *, const char *, int, const char *const *, const char *const *)) \
    X(nvrtcDestroyProgram, (nvrtcProgram *))                                                       \
    X(nvrtcAddNameExpression, (nvrtcProgram, const char *))                                        \
    X(nvrtcCompileProgram, (nvrtcProgram, int, const char *const *))                               \
    X(nvrtcGetLoweredName, (nvrtcProgram, const char *, const char **))                            \
    X(nvrtcGetProgramLogSize, (nvrtcProgram, size_t *))                                            \
    X(nvrtcGetProgramLog, (nvrtcProgram, char *))                                                  \
    X(nvrtcGetCUBINSize, (nvrtcProgram, size_t *))                                                 \
    X(nvrtcGetCUBIN, (nvrtcProgram, char *))                                                       \
    X(nvrtcGetPTXSize, (nvrtcProgram, size_t *))                                                   \
    X(nvrtcGetPTX, (nvrtcProgram, char *))

#endif
