/* Which function a program gets for each of NVML's. Those that give a GPU's memory give the cap's. */
#ifndef CUDEV_CAP_NVML_ENTRY_POINTS_H
#define CUDEV_CAP_NVML_ENTRY_POINTS_H

#include "cap/loader/symbols.h"

/* Finds the library's own. */
void cap_learn_nvml(const struct link_map *library);

cap_replacer cap_replace_nvml;

/* The function that one of the cap's stands in for. With it, backend/nvml/nvml.c reads the true figures. */
__attribute__((visibility("default"))) void *cudev_cap_original(void *function);

#endif
