/* Getting between a program and a library.
 *
 * The loader tells an audit library of each object after mapping it and before binding anything to it. At
 * that moment the object can be given a copy of its symbol table in which some names lead elsewhere.
 * la_symbind would miss code built with -fno-plt, as Rust's is, and before glibc 2.35 whatever is bound at
 * load time. */
#ifndef CUDEV_CAP_LOADER_SYMBOLS_H
#define CUDEV_CAP_LOADER_SYMBOLS_H

#include <link.h>
#include <stdbool.h>

/* NULL if the library does not define it. */
void *cap_find_function(const struct link_map *library, const char *name);

/* What a program is to get in place of one of a library's functions, which may be that function. */
typedef void *cap_replacer(const char *name, void *function);

/* The copy of a symbol table, which must last as long as its library. Zero is none. */
typedef struct {
    ElfW(Sym) * symbols;
    size_t bytes;
} cap_symbol_copy;

/* Frees what `copy` held before. False if there is no memory for another. */
bool cap_replace_functions(const struct link_map *library, cap_replacer *replace, cap_symbol_copy *copy);

#endif
