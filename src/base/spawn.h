/* Starts a program that shares nothing with this process but what is listed. */
#ifndef CUDEV_BASE_SPAWN_H
#define CUDEV_BASE_SPAWN_H

#include <stdbool.h>
#include <sys/types.h>

enum { CUDEV_MOST_DESCRIPTORS = 8 };

typedef struct {
    const char *program; /* looked for on this process's PATH */
    char *const *words, *const *environment;
    int descriptors[CUDEV_MOST_DESCRIPTORS]; /* these become 0, 1, 2 and on; -1 is /dev/null */
    int descriptor_count;
    bool is_detached;    /* it is no child of this process */
    bool blocks_signals; /* else they are all let through, with their default actions */
} cudev_program;

/* The program leads a session of its own. Returns its process id (0 if it is detached), or -1 with errno. */
pid_t cudev_spawn(const cudev_program *program);

#endif
