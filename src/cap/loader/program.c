#include "cap/loader/program.h"

#include <string.h>

#include "cap/loader/symbols.h"

cap_program_calls program;

static const struct link_map *first_object;

void cap_learn_program(const struct link_map *library)
{
    first_object = library;
    while (first_object->l_prev)
        first_object = first_object->l_prev;
}

/* The kernel's own library has no file, and its tables are not relocated. The program has no name. */
static bool has_file(const struct link_map *object)
{
    return !object->l_name[0] || object->l_name[strcspn(object->l_name, "/")];
}

/* The first definition, as the program itself gets: a sanitizer, for one, must hear of each thread. */
static bool find(void *pointer, const char *name)
{
    void *function = NULL;
    for (const struct link_map *object = first_object; object && !function; object = object->l_next)
        if (has_file(object))
            function = cap_find_function(object, name);
    memcpy(pointer, &function, sizeof function);
    return function != NULL;
}

bool cap_find_program_calls(void)
{
    return find(&program.pthread_create, "pthread_create") && find(&program.pthread_join, "pthread_join") &&
           find(&program.pthread_sigmask, "pthread_sigmask") && find(&program.sigaction, "sigaction") &&
           find(&program.mmap, "mmap") && find(&program.at_exit, "__cxa_atexit");
}

bool cap_start_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, before;
    memset(&all, 0xff, sizeof all);
    program.pthread_sigmask(SIG_SETMASK, &all, &before);
    int problem = program.pthread_create(thread, NULL, run, argument);
    program.pthread_sigmask(SIG_SETMASK, &before, NULL);
    return problem == 0;
}
