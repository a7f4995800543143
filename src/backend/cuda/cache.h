/* Compiled kernels on disk, in $XDG_CACHE_HOME/cudev/kernels. An entry is a file that appears in one step, so
 * processes need no lock. Nothing here fails: what goes wrong only costs a compilation. */
#ifndef CUDEV_BACKEND_CUDA_CACHE_H
#define CUDEV_BACKEND_CUDA_CACHE_H

#include <stddef.h>
#include <stdint.h>

/* A copy of the value, to be freed; NULL if there is none or it is damaged. */
char *cudev_cache_load(const char *key);

/* Makes room by deleting the entries that have gone unused for longest. */
void cudev_cache_store(const char *key, const char *value, size_t bytes);

/* FNV-1a, continued from `hash`; start from 0. */
uint64_t cudev_cache_hash(uint64_t hash, const void *data, size_t bytes);

#endif
