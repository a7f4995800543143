/* The little of a C library that cap.so needs, on x86-64. Elsewhere it links with glibc.
 *
 * The loader would give an audit library a second copy of glibc. That takes time in every process of a job,
 * leaves valgrind blind, and cannot be loaded at all into a program that brings an older glibc. */
#ifdef __x86_64__

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, bugprone-reserved-identifier, cert-dcl*)
 */

/* System calls */

int *__errno_location(void)
{
    static _Thread_local int number;
    return &number;
}

static long call(long number, long a, long b, long c, long d, long e, long f)
{
    enum { LAST_ERROR = 4095 };
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    long result = number;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    if (result >= 0 || result < -LAST_ERROR)
        return result;
    errno = (int)-result;
    return -1;
}

/* With four arguments, as a futex has. */
long syscall(long number, ...)
{
    va_list rest;
    va_start(rest, number);
    long a = va_arg(rest, long), b = va_arg(rest, long), c = va_arg(rest, long), d = va_arg(rest, long);
    va_end(rest);
    return call(number, a, b, c, d, 0, 0);
}

int fcntl(int descriptor, int command, ...)
{
    va_list rest;
    va_start(rest, command);
    long argument = va_arg(rest, long);
    va_end(rest);
    return (int)call(SYS_fcntl, descriptor, command, argument, 0, 0, 0);
}

/* It creates nothing. */
int open(const char *path, int flags, ...)
{
    return (int)call(SYS_openat, AT_FDCWD, (long)path, flags, 0, 0, 0);
}

int close(int descriptor)
{
    return (int)call(SYS_close, descriptor, 0, 0, 0, 0, 0);
}

ssize_t pread(int descriptor, void *to, size_t bytes, off_t offset)
{
    return call(SYS_pread64, descriptor, (long)to, (long)bytes, offset, 0, 0);
}

ssize_t writev(int descriptor, const struct iovec *parts, int count)
{
    return call(SYS_writev, descriptor, (long)parts, count, 0, 0, 0);
}

int fstat(int descriptor, struct stat *out)
{
    return (int)call(SYS_fstat, descriptor, (long)out, 0, 0, 0, 0);
}

int stat(const char *path, struct stat *out)
{
    return (int)call(SYS_newfstatat, AT_FDCWD, (long)path, (long)out, 0, 0, 0);
}

void *mmap(void *wish, size_t bytes, int protection, int flags, int descriptor, off_t offset)
{
    return (void *)call(SYS_mmap, (long)wish, (long)bytes, protection, flags, descriptor, offset);
}

int munmap(void *start, size_t bytes)
{
    return (int)call(SYS_munmap, (long)start, (long)bytes, 0, 0, 0, 0);
}

int madvise(void *start, size_t bytes, int advice)
{
    return (int)call(SYS_madvise, (long)start, (long)bytes, advice, 0, 0, 0);
}

pid_t getpid(void)
{
    return (pid_t)call(SYS_getpid, 0, 0, 0, 0, 0, 0);
}

int execve(const char *path, char *const *words, char *const *variables)
{
    return (int)call(SYS_execve, (long)path, (long)words, (long)variables, 0, 0, 0);
}

void _exit(int status)
{
    for (;;)
        call(SYS_exit_group, status, 0, 0, 0, 0, 0);
}

char *strerror(int number)
{
    switch (number) {
    case ENOENT:
        return "No such file or directory";
    case EACCES:
        return "Permission denied";
    case EMFILE:
        return "Too many open files";
    case EROFS:
        return "Read-only file system";
    case ENOMEM:
        return "Cannot allocate memory";
    default:
        return "The system refuses it";
    }
}

/* Strings */

void *memcpy(void *to, const void *from, size_t bytes)
{
    void *next = to;
    __asm__ volatile("rep movsb" : "+D"(next), "+S"(from), "+c"(bytes) : : "memory");
    return to;
}

void *memset(void *to, int value, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        ((char *)to)[i] = (char)value;
    return to;
}

size_t strcspn(const char *text, const char *stops)
{
    size_t length = 0;
    for (; text[length]; length++)
        for (const char *stop = stops; *stop; stop++)
            if (text[length] == *stop)
                return length;
    return length;
}

size_t strlen(const char *text)
{
    return strcspn(text, "");
}

int strncmp(const char *left, const char *right, size_t most)
{
    for (size_t i = 0; i < most && (left[i] || right[i]); i++)
        if (left[i] != right[i])
            return (unsigned char)left[i] - (unsigned char)right[i];
    return 0;
}

int strcmp(const char *left, const char *right)
{
    return strncmp(left, right, (size_t)-1);
}

/* Memory, which has no lock of its own. A block's size is a power of two, and its header says which. */

typedef struct header {
    size_t order;
    struct header *next; /* while it is free */
} header;

enum { LEAST_ORDER = 6, CHUNK_ORDER = 12, MOST_ORDER = 40 };
static header *free_blocks[CHUNK_ORDER];

static header *map(size_t order)
{
    void *start = mmap(NULL, 1UL << order, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

static header *take_small(size_t order)
{
    char *chunk = free_blocks[order] ? NULL : (char *)map(CHUNK_ORDER);
    for (size_t at = 0; chunk && at < 1UL << CHUNK_ORDER; at += 1UL << order) {
        header *block = (header *)(chunk + at);
        block->next = free_blocks[order];
        free_blocks[order] = block;
    }
    header *first = free_blocks[order];
    if (first)
        free_blocks[order] = first->next;
    return first;
}

void *malloc(size_t bytes)
{
    size_t order = LEAST_ORDER;
    while ((1UL << order) - sizeof(header) < bytes)
        if (++order > MOST_ORDER)
            return NULL;
    header *block = order < CHUNK_ORDER ? take_small(order) : map(order);
    if (!block)
        return NULL;
    block->order = order;
    return block + 1;
}

void free(void *memory)
{
    if (!memory)
        return;
    header *block = (header *)memory - 1;
    if (block->order >= CHUNK_ORDER) {
        munmap(block, 1UL << block->order);
    } else {
        block->next = free_blocks[block->order];
        free_blocks[block->order] = block;
    }
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name, bugprone-reserved-identifier, cert-dcl*) */

#endif
