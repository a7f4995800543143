/* Files that stand in for the one that was meant: compressed, or not downloaded yet. */
#ifndef CUDEV_CORE_FORMATS_WRAPPERS_H
#define CUDEV_CORE_FORMATS_WRAPPERS_H

#include <stddef.h>

#include "base/error.h"

/* Fails, with what it is and what to do, if a file that starts with these bytes is one. */
cudev_status cudev_refuse_wrapper(const char *start, size_t length, cudev_error *err);

#endif
