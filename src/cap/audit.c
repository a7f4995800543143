/* cap.so, which the loader puts into every process of a capped job. This file is what the loader calls.
 *
 *   loader/    getting between a program and a library, and making up for what auditing costs the program
 *   account/   the file in which a lease's processes write what they hold, and one GPU's budget in it
 *   table/     this process's allocations, by the driver's pointers and handles
 *   cuda/      what stands in for libcuda's functions
 *   nvml/      and for those of libnvidia-ml
 *   pause/     the gate before libcuda, and memory that can move to the host, for a job that can be paused
 *   support/   locks, messages, and a C library. The program's own cannot be called from here. */
#include <string.h>
#include <unistd.h>

#include "cap/cuda/entry_points.h"
#include "cap/loader/start.h"
#include "cap/loader/static_tls.h"
#include "cap/nvml/entry_points.h"
#include "cap/support/say.h"

#ifdef __GLIBC__

typedef struct {
    const char *name; /* with which its file's starts */
    void (*learn)(const struct link_map *library);
    cap_replacer *replace;
    const struct link_map *loaded;
    cap_symbol_copy copy;
} watched_library;

static watched_library libraries[] = {
    {.name = "libcuda.so", .learn = cap_learn_cuda, .replace = cap_replace_cuda},
    {.name = "libnvidia-ml.so", .learn = cap_learn_nvml, .replace = cap_replace_nvml}};

enum { LIBRARY_COUNT = sizeof libraries / sizeof *libraries, CANNOT_LOAD = 127 };

static bool is_named(const struct link_map *object, const char *start)
{
    const char *name = object->l_name;
    for (const char *at = name; *at; at++)
        if (*at == '/')
            name = at + 1;
    return strncmp(name, start, strlen(start)) == 0;
}

static void intercept(watched_library *library, const struct link_map *object)
{
    library->loaded = object;
    library->learn(object);
    if (!cap_replace_functions(object, library->replace, &library->copy)) {
        CAP_SAY("there is no memory to put ", object->l_name, " under the cap");
        _exit(CANNOT_LOAD);
    }
}

/* Until the libraries that the program was linked with are all there. */
static bool is_starting = true;

#pragma GCC visibility push(default)
/* NOLINTBEGIN(readability-non-const-parameter): <link.h> declares these */

unsigned la_version(unsigned version)
{
    cap_read_tls_room();
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

void la_activity(uintptr_t *cookie, unsigned activity)
{
    (void)cookie;
    if (activity == LA_ACT_CONSISTENT)
        is_starting = false;
}

unsigned la_objopen(struct link_map *object, Lmid_t space, uintptr_t *cookie)
{
    (void)cookie;
    if (is_starting && space == LM_ID_BASE && object->l_name[strcspn(object->l_name, "/")])
        cap_make_tls_room(object->l_name);
    for (int i = 0; i < LIBRARY_COUNT && cap_account_list; i++)
        if (!libraries[i].loaded && is_named(object, libraries[i].name))
            intercept(&libraries[i], object);
    return 0;
}

unsigned la_objclose(uintptr_t *cookie)
{
    for (int i = 0; i < LIBRARY_COUNT; i++)
        if (*cookie == (uintptr_t)libraries[i].loaded)
            libraries[i].loaded = NULL;
    return 0;
}

/* NOLINTEND(readability-non-const-parameter) */
#pragma GCC visibility pop

#endif
