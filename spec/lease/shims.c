/* Preloaded, it makes the system look odd in the way that SHIM names. */
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int is_asked(const char *shim)
{
    const char *asked = getenv("SHIM");
    return asked && !strcmp(asked, shim);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

int renameat2(int from_folder, const char *from, int to_folder, const char *to, unsigned flags)
{
    errno = EINVAL;
    return flags ? -1 : renameat(from_folder, from, to_folder, to);
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    int (*real)(clockid_t, struct timespec *) = dlsym(RTLD_NEXT, "clock_gettime");
    int result = real(clock, now);
    if (clock == CLOCK_REALTIME && is_asked("next-year"))
        now->tv_sec += 366L * 86400;
    return result;
}

long syscall(long number, ...)
{
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall"), words[6];
    if (is_asked("old-linux") && (number == SYS_pidfd_open || number == SYS_close_range)) {
        errno = ENOSYS;
        return -1;
    }
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++)
        words[i] = va_arg(arguments, long);
    va_end(arguments);
    return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
