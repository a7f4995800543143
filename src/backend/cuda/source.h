/* Writes the CUDA C++ that NVRTC is given. Each function returns text to be freed, or NULL for lack of
 * memory. */
#ifndef CUDEV_BACKEND_CUDA_SOURCE_H
#define CUDEV_BACKEND_CUDA_SOURCE_H

#include "backend/backend.h"

/* All that decides the code of a kernel on formulas, apart from their steps. It is compared as bytes. */
typedef struct {
    enum { CUDEV_ASSIGNS, CUDEV_REDUCES } task;
    cudev_traversal traversal;
    cudev_reducer reducer;
    cudev_dtype dtype;
    struct {
        int step_count; /* 0 where there is no second formula */
        int is_packed;  /* see kernels/formula.cuh */
    } formulas[2];
} cudev_recipe;

const char *cudev_recipe_kernel(const cudev_recipe *recipe);
char *cudev_source_of_recipe(const cudev_recipe *recipe, const cudev_formula *formulas);

/* A user's source, with checks that fail to compile unless the kernel has that signature. */
char *cudev_source_with_checks(const char *source, const char *kernel, const cudev_signature *signature);

#endif
