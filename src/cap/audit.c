/* Puts the hooks between a program and libcuda.
 *
 * The loader tells an audit library of each object after mapping it and before binding anything to it. At
 * that moment libcuda is given a copy of its symbol table in which the hooked names lead here. la_symbind
 * would miss code built with -fno-plt, as Rust's is, and before glibc 2.35 whatever is bound at load time. */
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cap/cap.h"

cap_driver real;

#define HOOKED(name, parameters) {#name, (void **)&real.name, (void *)hook_##name, false},
#define NEEDED(name, parameters) {#name, (void **)&real.name, NULL, true},
#define NEWER(name, parameters) {#name, (void **)&real.name, NULL, false},

static const struct {
    const char *name;
    void **real, *hook;
    bool needed;
} calls[] = {CAP_HOOKED_CALLS(HOOKED) CAP_NEEDED_CALLS(NEEDED) CAP_NEWER_CALLS(NEWER)};

enum { CALL_COUNT = sizeof calls / sizeof *calls };

/* By address, not by name: one name stands for several versions, and one that is unknown must pass through.
 */
static CUresult swap_for_hook(CUresult result, void **function)
{
    for (int i = 0; result == CUDA_SUCCESS && function && *function && i < CALL_COUNT; i++)
        if (calls[i].hook && *function == *calls[i].real)
            *function = calls[i].hook;
    return result;
}

CUresult hook_cuGetProcAddress(const char *name, void **function, int version, uint64_t flags)
{
    return swap_for_hook(real.cuGetProcAddress(name, function, version, flags), function);
}

CUresult hook_cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                                  unsigned *status)
{
    return swap_for_hook(real.cuGetProcAddress_v2(name, function, version, flags, status), function);
}

#ifdef __GLIBC__

static ElfW(Dyn) * dynamic_entry(const struct link_map *object, ElfW(Sxword) tag)
{
    for (ElfW(Dyn) *entry = object->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry;
    return NULL;
}

/* Only the hash tables tell. In GNU's, the last symbol ends the chain of the highest bucket. */
static size_t count_symbols(const struct link_map *object)
{
    const ElfW(Dyn) *classic = dynamic_entry(object, DT_HASH);
    if (classic)
        return ((const uint32_t *)classic->d_un.d_ptr)[1];
    const uint32_t *header = (const uint32_t *)dynamic_entry(object, DT_GNU_HASH)->d_un.d_ptr;
    uint32_t bucket_count = header[0], first = header[1], filter_words = header[2], last = first;
    const uint32_t *buckets = (const uint32_t *)((const ElfW(Addr) *)(header + 4) + filter_words);
    for (uint32_t i = 0; i < bucket_count; i++)
        if (buckets[i] > last)
            last = buckets[i];
    while (!(buckets[bucket_count + last - first] & 1))
        last++;
    return last + 1;
}

static ElfW(Sym) * find_symbol(ElfW(Sym) * symbols, size_t count, const char *names, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (symbols[i].st_shndx != SHN_UNDEF && strcmp(names + symbols[i].st_name, name) == 0)
            return &symbols[i];
    return NULL;
}

static const struct link_map *driver;
static ElfW(Sym) * hooked_symbols;

/* Returns what is lacking, or NULL. */
static const char *hook_driver(const struct link_map *object)
{
    ElfW(Dyn) *table = dynamic_entry(object, DT_SYMTAB);
    const char *names = (const char *)dynamic_entry(object, DT_STRTAB)->d_un.d_ptr;
    size_t count = count_symbols(object);
    free(hooked_symbols);
    hooked_symbols = malloc(count * sizeof *hooked_symbols);
    if (!hooked_symbols)
        return "memory";
    memcpy(hooked_symbols, (const void *)table->d_un.d_ptr, count * sizeof *hooked_symbols);
    for (int i = 0; i < CALL_COUNT; i++) {
        ElfW(Sym) *symbol = find_symbol(hooked_symbols, count, names, calls[i].name);
        if (!symbol && calls[i].needed)
            return calls[i].name;
        *calls[i].real = symbol ? (void *)(object->l_addr + symbol->st_value) : NULL;
        if (symbol && calls[i].hook)
            symbol->st_value = (uintptr_t)calls[i].hook - object->l_addr;
    }
    table->d_un.d_ptr = (uintptr_t)hooked_symbols;
    driver = object;
    return NULL;
}

#pragma GCC visibility push(default)

static bool is_capped;

/* The variable is read now, before the program can change its environment. */
unsigned la_version(unsigned version)
{
    const char *paths = getenv("CUDEV_CAP");
    is_capped = paths && *paths;
    if (is_capped)
        cap_set_accounts(paths);
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

/* NOLINTBEGIN(readability-non-const-parameter): <link.h> declares these */
unsigned la_objopen(struct link_map *object, Lmid_t space, uintptr_t *cookie)
{
    (void)space;
    (void)cookie;
    if (!is_capped || driver || strncmp(basename(object->l_name), "libcuda.so", strlen("libcuda.so")) != 0)
        return 0;
    const char *lacking = hook_driver(object);
    if (lacking)
        dprintf(STDERR_FILENO, "cudev: the cap is not enforced on %s, for lack of %s\n", object->l_name,
                lacking);
    return 0;
}

unsigned la_objclose(uintptr_t *cookie)
{
    if (*cookie == (uintptr_t)driver)
        driver = NULL;
    return 0;
}
/* NOLINTEND(readability-non-const-parameter) */

#pragma GCC visibility pop

#endif
