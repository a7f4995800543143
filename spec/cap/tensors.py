"""The least of a framework, for a notebook on the fake driver: a tensor is bytes on the GPU."""

import ctypes

cuda = ctypes.CDLL("libcuda.so.1")
context = ctypes.c_void_p()
DATA = bytes(range(1, 256)) * (1 << 15)


def call(name, *arguments):
    if getattr(cuda, name)(*arguments) != 0:
        raise RuntimeError(name)


def make():
    pointer = ctypes.c_uint64()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    call("cuMemAlloc_v2", ctypes.byref(pointer), ctypes.c_size_t(len(DATA)))
    call("cuMemcpyHtoDAsync_v2", pointer, DATA, ctypes.c_size_t(len(DATA)), None)
    call("cuStreamSynchronize", None)
    return pointer


def is_whole(pointer):
    copy = ctypes.create_string_buffer(len(DATA))
    call("cuMemcpyDtoHAsync_v2", copy, pointer, ctypes.c_size_t(len(DATA)), None)
    call("cuStreamSynchronize", None)
    return copy.raw == DATA
