#include "cap/loader/symbols.h"

#include <string.h>
#include <sys/mman.h>

static ElfW(Dyn) * dynamic_entry(const struct link_map *library, ElfW(Sxword) tag)
{
    for (ElfW(Dyn) *entry = library->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry;
    return NULL;
}

static const void *table_of(const struct link_map *library, ElfW(Sxword) tag)
{
    const ElfW(Dyn) *entry = dynamic_entry(library, tag);
    return entry ? (const void *)entry->d_un.d_ptr : NULL;
}

/* Only the hash tables tell. In GNU's, the last symbol ends the chain of the highest bucket. */
static size_t count_symbols(const struct link_map *library)
{
    const uint32_t *classic = table_of(library, DT_HASH), *header = table_of(library, DT_GNU_HASH);
    if (classic)
        return classic[1];
    uint32_t bucket_count = header[0], first = header[1], filter_words = header[2], last = first;
    const uint32_t *buckets = (const uint32_t *)((const ElfW(Addr) *)(header + 4) + filter_words);
    for (uint32_t i = 0; i < bucket_count; i++)
        if (buckets[i] > last)
            last = buckets[i];
    while (!(buckets[bucket_count + last - first] & 1))
        last++;
    return last + 1;
}

static bool is_function(const ElfW(Sym) * symbol)
{
    return symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC;
}

void *cap_find_function(const struct link_map *library, const char *name)
{
    const ElfW(Sym) *symbols = table_of(library, DT_SYMTAB);
    const char *names = table_of(library, DT_STRTAB);
    for (size_t i = 0, count = count_symbols(library); i < count; i++)
        if (is_function(&symbols[i]) && strcmp(names + symbols[i].st_name, name) == 0)
            return (void *)(library->l_addr + symbols[i].st_value);
    return NULL;
}

/* Not with malloc, since another thread may be inside CUDA and have that. */
bool cap_replace_functions(const struct link_map *library, cap_replacer *replace, cap_symbol_copy *copy)
{
    const char *names = table_of(library, DT_STRTAB);
    size_t count = count_symbols(library), bytes = count * sizeof(ElfW(Sym));
    ElfW(Sym) *symbols = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (symbols == MAP_FAILED)
        return false;
    memcpy(symbols, table_of(library, DT_SYMTAB), bytes);
    for (ElfW(Sym) *symbol = symbols; symbol < symbols + count; symbol++) {
        if (is_function(symbol)) {
            void *function = replace(names + symbol->st_name, (void *)(library->l_addr + symbol->st_value));
            symbol->st_value = (uintptr_t)function - library->l_addr;
        }
    }
    dynamic_entry(library, DT_SYMTAB)->d_un.d_ptr = (uintptr_t)symbols;
    if (copy->symbols)
        munmap(copy->symbols, copy->bytes);
    *copy = (cap_symbol_copy){symbols, bytes};
    return true;
}
