/* Compiling CUDA C++ with NVRTC, which is loaded on first use, by way of the cache on disk. */
#ifndef CUDEV_BACKEND_CUDA_NVRTC_H
#define CUDEV_BACKEND_CUDA_NVRTC_H

#include "backend/backend.h"

typedef struct {
    const char *text, *kernel; /* the source, and the name of the kernel as it has it */
    bool is_users;
    bool may_include_files; /* they could change unnoticed, so it is not kept on disk */
    int sm;                 /* such as 90 */
} cudev_source;

/* Gives a binary, to be freed: the kernel's name as the driver knows it, and then an image for the driver. */
cudev_status cudev_nvrtc_compile(const cudev_source *source, char **binary, cudev_error *err);
const void *cudev_nvrtc_image(const char *binary);

bool cudev_nvrtc_interface(cudev_interface *out);

#endif
