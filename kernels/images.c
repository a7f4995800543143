/* Carries the compiled kernels, and the sources that formulas are compiled with, inside the library. */
#include "config.h"
#include "kernels/kernels.h"

#define EMBED(symbol, file)                                                                    \
    __asm__(".pushsection .rodata\n.balign 16\n.globl " symbol "\n.hidden " symbol "\n" symbol \
            ": .incbin \"" file "\"\n.popsection")

EMBED("cudev_kernel_headers", "headers.bin");

#if CUDEV_TOOLKIT_VERSION

#define IMAGE(type)                               \
    EMBED("cudev_image_" #type, #type ".fatbin"); \
    extern const char cudev_image_##type[]

IMAGE(f16);
IMAGE(bf16);
IMAGE(f32);
IMAGE(f64);
IMAGE(i32);
IMAGE(i64);
IMAGE(u8);

static const void *const images[CUDEV_DTYPE_COUNT] = {
    [CUDEV_F16] = cudev_image_f16, [CUDEV_BF16] = cudev_image_bf16, [CUDEV_F32] = cudev_image_f32,
    [CUDEV_F64] = cudev_image_f64, [CUDEV_I32] = cudev_image_i32,   [CUDEV_I64] = cudev_image_i64,
    [CUDEV_U8] = cudev_image_u8,
};

#else
static const void *const images[CUDEV_DTYPE_COUNT];
#endif

const void *cudev_kernel_image(cudev_dtype dtype)
{
    return images[dtype];
}
