/* Preloaded, it kills one process with SIGKILL just before its CRASH_STEP'th call that changes a file or
 * starts a process. CRASH_IN is a word of that process's command line. It makes the file CRASH_MARK, and so
 * happens once. */
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void step(void)
{
    static long steps;
    char words[4096] = "";
    const char *name = getenv("CRASH_IN"), *wanted = getenv("CRASH_STEP"), *mark = getenv("CRASH_MARK");
    int fd = open("/proc/self/cmdline", O_RDONLY);
    ssize_t length = read(fd, words, sizeof words);
    close(fd);
    if (!name || !wanted || !mark || length < 0 || !memmem(words, (size_t)length, name, strlen(name)))
        return;
    if (++steps == strtol(wanted, NULL, 10) && open(mark, O_CREAT | O_EXCL, 0600) >= 0)
        raise(SIGKILL);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses) */
#define BEFORE(type, name, parameters, arguments)                       \
    type name parameters                                                \
    {                                                                   \
        step();                                                         \
        return ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))arguments; \
    }

BEFORE(int, fsync, (int fd), (fd))
BEFORE(int, fdatasync, (int fd), (fd))
BEFORE(int, unlink, (const char *path), (path))
BEFORE(int, rename, (const char *from, const char *to), (from, to))
BEFORE(pid_t, fork, (void), ())
BEFORE(int, pipe2, (int ends[2], int flags), (ends, flags))
/* NOLINTEND(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses) */
