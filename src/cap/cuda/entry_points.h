/* Which function a program gets for each of libcuda's, by its symbol or from cuGetProcAddress. */
#ifndef CUDEV_CAP_CUDA_ENTRY_POINTS_H
#define CUDEV_CAP_CUDA_ENTRY_POINTS_H

#include "cap/loader/symbols.h"

/* Finds the driver's own. */
void cap_learn_cuda(const struct link_map *library);

cap_replacer cap_replace_cuda;

#endif
