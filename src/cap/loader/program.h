/* Functions of the program's own C library. A thread that calls the driver must have been made by that. */
#ifndef CUDEV_CAP_LOADER_PROGRAM_H
#define CUDEV_CAP_LOADER_PROGRAM_H

#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>

typedef struct {
    __typeof__(&pthread_create) pthread_create;
    __typeof__(&pthread_join) pthread_join;
    __typeof__(&pthread_sigmask) pthread_sigmask;
    __typeof__(&sigaction) sigaction;
    __typeof__(&mmap) mmap;
    int (*at_exit)(void (*handler)(void *), void *argument, void *library);
} cap_program_calls;
extern cap_program_calls program;

/* From any library that it has loaded. */
void cap_learn_program(const struct link_map *library);

/* Fills in `program`, once that is running. False if something is missing. */
bool cap_find_program_calls(void);

/* The thread takes none of the program's signals. */
bool cap_start_thread(pthread_t *thread, void *(*run)(void *), void *argument);

#endif
