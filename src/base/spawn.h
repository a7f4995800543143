/* Starts a program that shares nothing with this process but what is listed. */
#ifndef CUDEV_BASE_SPAWN_H
#define CUDEV_BASE_SPAWN_H

#include <stdbool.h>
#include <sys/types.h>

enum { CUDEV_MOST_DESCRIPTORS = 12 };

typedef struct {
    enum {
        CUDEV_CHILD,
        CUDEV_SESSION, /* a child that leads a session of its own */
        CUDEV_DAEMON,  /* it leads one too, is no child of this process, and starts with every signal blocked
                        */
        CUDEV_HELPER   /* a child that starts with every signal blocked */
    } kind;
    const char *path; /* looked for on this process's PATH */
    char *const *words, *const *environment;
    /* These become 0, 1, 2 and on. For one that is not open, a standard stream gets /dev/null. */
    int descriptors[CUDEV_MOST_DESCRIPTORS];
    int descriptor_count;
} cudev_program;

/* Returns its process id (0 for a daemon), or -1 with errno. */
pid_t cudev_spawn(const cudev_program *program);

#endif
