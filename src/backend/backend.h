/* The one table of functions through which the core reaches a GPU. cuda/ and replay/ each fill it in. */
#ifndef CUDEV_BACKEND_BACKEND_H
#define CUDEV_BACKEND_BACKEND_H

#include "backend/formula.h"
#include "base/error.h"
#include "kernels/kernels.h"

typedef struct cudev_backend_ops cudev_backend_ops;

/* A machine's worth of devices. Backends extend this and the next struct by starting theirs with it. */
typedef struct {
    const cudev_backend_ops *ops;
} cudev_backend;

/* What a manager holds on one device: a context, a stream, a pool and library handles. */
typedef struct {
    const cudev_backend_ops *ops;
} cudev_context;

typedef struct {
    char name[256], uuid[96];
    char pci[32]; /* empty if unknown */
} cudev_identity;

typedef enum { CUDEV_STREAM, CUDEV_CUBLAS, CUDEV_CUSPARSE } cudev_handle;

typedef struct {
    char version[96];
    void *handle; /* from dlopen */
} cudev_interface;

/* A matrix in device memory, in compressed sparse row form with 0-based 32-bit indices. */
typedef struct {
    cudev_dtype dtype;
    int64_t rows, cols, nonzeros;
    int32_t *offsets, *columns;
    void *values;
} cudev_csr;

/* Row-major: c = a * b, where a is rows by inner and b is inner by cols. None of the three is 0. */
typedef struct {
    cudev_dtype dtype;
    int64_t rows, inner, cols;
    const void *a, *b;
    void *c;
} cudev_product;

/* Pinned memory that takes the answer of a CUDEV_WHOLE reduction. */
typedef struct cudev_mailbox {
    _Alignas(64) uint64_t words[CUDEV_MAILBOX_WORDS];
    unsigned sequence, answer_bytes; /* of the reduction that it waits for */
    struct cudev_mailbox *next;      /* for whoever keeps it */
} cudev_mailbox;

/* A user's kernel, and one launch of it. */
enum { CUDEV_MOST_PARAMETERS = 64 };

typedef struct {
    int count;
    struct {
        cudev_dtype dtype;
        bool is_array;
    } parameters[CUDEV_MOST_PARAMETERS];
} cudev_signature;

typedef struct {
    int blocks, threads, shared_bytes;
    void *arguments[CUDEV_MOST_PARAMETERS]; /* each points to its value */
} cudev_kernel_call;

enum { CUDEV_UNKNOWN_BYTES = -1 };

/* How long a call with no timeout of its own waits for the driver. Waking eight GPUs can take many seconds.
 */
enum { CUDEV_PATIENT_SECONDS = 120 };

struct cudev_backend_ops {
    const char *name;
    bool on_host; /* its "device" pointers are host pointers */

    /* Devices. None of these makes a context. `start` must have succeeded before those that take an ordinal;
     * it gives CUDEV_NO_DRIVER or CUDEV_NO_DEVICE rather than a count of 0. */
    void (*release)(cudev_backend *backend);
    int (*driver_version)(cudev_backend *backend);
    bool (*find_interface)(cudev_backend *backend, const char *name, cudev_interface *out);
    cudev_status (*start)(cudev_backend *backend, double timeout, int *count, cudev_error *err);
    cudev_status (*identify)(cudev_backend *backend, int ordinal, cudev_identity *out, cudev_error *err);
    void (*memory)(cudev_backend *backend, int ordinal, int64_t *free_bytes, int64_t *total_bytes);
    bool (*attribute)(cudev_backend *backend, int ordinal, int number, int *value);
    bool (*can_access_peer)(cudev_backend *backend, int ordinal, int peer);
    cudev_status (*can_run)(cudev_backend *backend, int ordinal, cudev_error *err);

    /* Contexts. A context keeps its backend alive. Everything after `leave` is called between `enter` and
     * `leave`, and is queued on the context's stream unless it says that it waits. */
    cudev_status (*open)(cudev_backend *backend, int ordinal, cudev_context **out, cudev_error *err);
    void (*close)(cudev_context *context);
    cudev_status (*enter)(cudev_context *context, cudev_error *err);
    void (*leave)(cudev_context *context);
    cudev_status (*handle)(cudev_context *context, cudev_handle which, void **out, cudev_error *err);
    cudev_status (*sync)(cudev_context *context, cudev_error *err);
    /* Waits for every stream on the device, cudev's or not. */
    void (*drain)(cudev_context *context);
    /* Makes our stream wait for another's work so far or, with `reverse`, the other for ours. */
    cudev_status (*follow)(cudev_context *context, void *stream, bool reverse, cudev_error *err);
    /* Waits, and gives the time at which the stream got here, by the GPU's clock. */
    cudev_status (*clock)(cudev_context *context, double *seconds, cudev_error *err);

    /* Memory. `trim` waits, then gives freed memory back to the system. */
    cudev_status (*alloc)(cudev_context *context, size_t bytes, bool pinned, void **out, cudev_error *err);
    void (*free)(cudev_context *context, void *memory, bool pinned);
    void (*trim)(cudev_context *context);
    cudev_status (*allow_peer)(cudev_context *context, int peer, cudev_error *err);
    cudev_status (*check_pointer)(cudev_context *context, const void *memory, size_t bytes, cudev_error *err);
    /* Either side may be host memory; `source` is the context of the other device, or NULL. */
    cudev_status (*copy)(cudev_context *context, void *to, const void *from, size_t bytes,
                         cudev_context *source, cudev_error *err);

    /* Kernels. A CUDEV_WHOLE reduction is followed by `answer`, which waits for it; or, if it was given a
     * mailbox, by any number of `poll`, which does not wait and needs no `enter`. */
    cudev_status (*fill)(cudev_context *context, cudev_dtype dtype, void *out, int64_t count, uint64_t bits,
                         cudev_error *err);
    cudev_status (*random)(cudev_context *context, cudev_dtype dtype, void *out, int64_t count, uint64_t seed,
                           cudev_error *err);
    cudev_status (*reduce)(cudev_context *context, const cudev_reduction *work, cudev_error *err);
    cudev_status (*answer)(cudev_context *context, cudev_answer *out, cudev_error *err);
    cudev_status (*poll)(cudev_context *context, const cudev_mailbox *mailbox, bool *ready, cudev_answer *out,
                         cudev_error *err);
    cudev_status (*assign)(cudev_context *context, const cudev_formula *formula, void *out, int64_t count,
                           cudev_error *err);
    /* A user's kernel lasts as long as the context. */
    cudev_status (*compile)(cudev_context *context, const char *source, const char *name,
                            const cudev_signature *signature, void **kernel, cudev_error *err);
    cudev_status (*launch)(cudev_context *context, void *kernel, cudev_kernel_call *call, cudev_error *err);

    /* Linear algebra, for f32 and f64. */
    cudev_status (*multiply)(cudev_context *context, cudev_dtype dtype, void *y, const void *x, int64_t count,
                             cudev_error *err);
    cudev_status (*scale)(cudev_context *context, cudev_dtype dtype, void *y, double alpha, int64_t count,
                          cudev_error *err);
    cudev_status (*axpy)(cudev_context *context, cudev_dtype dtype, void *y, double alpha, const void *x,
                         int64_t count, cudev_error *err);
    cudev_status (*matmul)(cudev_context *context, const cudev_product *product, cudev_error *err);
    /* A plan is what the backend keeps for one matrix; `spmv` then needs `work_bytes` of device memory.
     * `drop_plan` needs no context, and may come after `close`. */
    cudev_status (*plan_spmv)(cudev_context *context, const cudev_csr *matrix, void **plan,
                              size_t *work_bytes, cudev_error *err);
    void (*drop_plan)(void *plan);
    cudev_status (*spmv)(cudev_context *context, const cudev_csr *matrix, void *plan, void *work,
                         const void *x, void *y, cudev_error *err);
};

/* The real GPUs. There is one such backend in a process. */
cudev_backend *cudev_cuda_backend(void);

/* The CUDA toolkit that compiled the kernels, as 1000 * major + 10 * minor; 0 if none did. */
int cudev_toolkit_version(void);

#endif
