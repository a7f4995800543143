#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const char *cudev_status_name(cudev_status status)
{
    static const char *const names[] = {
        [CUDEV_OK] = "OK",
        [CUDEV_NO_DRIVER] = "NO_DRIVER",
        [CUDEV_NO_DEVICE] = "NO_DEVICE",
        [CUDEV_TIMEOUT] = "TIMEOUT",
        [CUDEV_OUT_OF_MEMORY] = "OUT_OF_MEMORY",
        [CUDEV_BAD_INPUT] = "BAD_INPUT",
        [CUDEV_UNSUPPORTED] = "UNSUPPORTED",
        [CUDEV_DEVICE_FAULT] = "DEVICE_FAULT",
        [CUDEV_IO] = "IO",
        [CUDEV_DRIVER_ERROR] = "DRIVER_ERROR",
    };
    return names[status];
}

void cudev_error_format(cudev_error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
}

/* The context gets half of the room at most, so that a long path never pushes the cause out. */
__attribute__((format(printf, 3, 0))) static void explain(cudev_error *err, const char *cause,
                                                          const char *format, va_list args)
{
    char context[sizeof err->message / 2];
    vsnprintf(context, sizeof context, format, args);
    cudev_error_format(err, "%s: %s", context, cause);
}

cudev_status cudev_error_wrap(cudev_error *err, const char *format, ...)
{
    cudev_error cause = *err;
    va_list args;
    va_start(args, format);
    explain(err, cause.message, format, args);
    va_end(args);
    return err->status;
}

cudev_status cudev_error_errno(cudev_error *err, const char *format, ...)
{
    char buffer[128];
    err->status = errno == ENOMEM ? CUDEV_OUT_OF_MEMORY : CUDEV_IO;
    const char *cause = strerror_r(errno, buffer, sizeof buffer);
    va_list args;
    va_start(args, format);
    explain(err, cause, format, args);
    va_end(args);
    return err->status;
}
