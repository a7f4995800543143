/* Opening a library of the CUDA toolkit. */
#ifndef CUDEV_BACKEND_CUDA_TOOLKIT_H
#define CUDEV_BACKEND_CUDA_TOOLKIT_H

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>

#include "config.h"

/* The host's copy or the system's comes first; the toolkit's folder is often not on the loader's path. */
static inline void *cudev_toolkit_open(const char *file)
{
    char in_toolkit[PATH_MAX];
    snprintf(in_toolkit, sizeof in_toolkit, "%s/%s", CUDEV_TOOLKIT_LIBDIR, file);
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    return library ? library : dlopen(in_toolkit, RTLD_NOW | RTLD_LOCAL);
}

#endif
