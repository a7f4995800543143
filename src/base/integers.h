/* The standard integer types, also under NVRTC, which has no standard headers. */
#ifndef CUDEV_BASE_INTEGERS_H
#define CUDEV_BASE_INTEGERS_H

#ifdef __CUDACC_RTC__
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned uint32_t;
typedef long int64_t;
typedef unsigned long uint64_t, uintptr_t;
#define INT64_MAX 0x7fffffffffffffffL
#else
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#endif

#endif
