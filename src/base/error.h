/* How every C function of cudev fails: it returns a status and leaves a sentence in a cudev_error. */
#ifndef CUDEV_BASE_ERROR_H
#define CUDEV_BASE_ERROR_H

typedef enum {
    CUDEV_OK,
    CUDEV_NO_DRIVER,
    CUDEV_NO_DEVICE,
    CUDEV_TIMEOUT,
    CUDEV_OUT_OF_MEMORY,
    CUDEV_BAD_INPUT,
    CUDEV_UNSUPPORTED,
    CUDEV_DEVICE_FAULT,
    CUDEV_IO,
    CUDEV_DRIVER_ERROR, /* one of CUDA's that has no other code */
} cudev_status;

typedef struct {
    cudev_status status;
    char message[1024];
} cudev_error;

/* The code that Lua programs see, such as "OUT_OF_MEMORY". */
const char *cudev_status_name(cudev_status status);

__attribute__((format(printf, 2, 3))) void cudev_error_format(cudev_error *err, const char *format, ...);

/* Sets the error and evaluates to `code`. A macro, so that analysers see that it is never CUDEV_OK. */
#define cudev_error_set(err, code, ...) (cudev_error_format(err, __VA_ARGS__), (err)->status = (code))

/* Puts what the caller was doing before the cause: "<format>: <cause>". */
__attribute__((format(printf, 2, 3))) cudev_status cudev_error_wrap(cudev_error *err, const char *format,
                                                                    ...);

/* "<format>: <text of errno>", as CUDEV_IO (or CUDEV_OUT_OF_MEMORY for ENOMEM). */
__attribute__((format(printf, 2, 3))) cudev_status cudev_error_errno(cudev_error *err, const char *format,
                                                                     ...);

#define cudev_error_no_host_memory(err) cudev_error_set(err, CUDEV_OUT_OF_MEMORY, "out of host memory")

/* Returns from the calling function unless `call` succeeds. For code that holds nothing yet. */
#define CUDEV_TRY(call)                   \
    do {                                  \
        cudev_status try_status = (call); \
        if (try_status != CUDEV_OK)       \
            return try_status;            \
    } while (0)

#endif
