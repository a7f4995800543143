"""Works with a framework under a cap of 6 GiB, then asks for more. Prints the GPU's size as the framework sees it,
in MiB, and the name of the error.    usage: frameworks.py torch|jax|cupy|numba"""

import sys

GIB = 1 << 30


def refusal(allocate):
    try:
        allocate()
    except Exception as error:
        return type(error).__name__ + (" RESOURCE_EXHAUSTED" if "RESOURCE_EXHAUSTED" in str(error) else "")
    return "granted"


def train(torch):
    """cuDNN, DataLoader workers, a CUDA graph and an NCCL group of one."""
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 16, 3), torch.nn.Flatten(), torch.nn.Linear(16 * 30 * 30, 1)).cuda()
    assert torch.backends.cudnn.is_acceptable(torch.zeros(1, device="cuda"))
    for batch in torch.utils.data.DataLoader(torch.randn(64, 3, 32, 32), 16, num_workers=2, pin_memory=True):
        model(batch.cuda()).sum().backward()
    assert model[0].weight.grad.abs().sum() > 0

    values, graph = torch.ones(1 << 24, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        values += values * 2
    graph.replay()
    graph.replay()
    assert values[-1].item() == 9

    torch.distributed.init_process_group("nccl", store=torch.distributed.HashStore(), rank=0, world_size=1)
    torch.distributed.all_reduce(values)
    assert values[0].item() == 9
    torch.distributed.destroy_process_group()


def use_torch():
    import torch

    train(torch)
    doubled = torch.compile(lambda x: (x * 2).relu() + 1)(torch.ones(1024, device="cuda"))
    assert doubled.sum().item() == 3072

    def allocate(gib):
        return torch.ones(gib * GIB, dtype=torch.uint8, device="cuda")

    held = allocate(3)
    error = refusal(lambda: allocate(3))
    del held
    assert allocate(4)[-1].item() == 1
    return torch.cuda.get_device_properties(0).total_memory, error


def use_jax():
    import jax

    assert jax.numpy.ones(GIB // 4).block_until_ready()[-1] == 1
    error = refusal(lambda: jax.numpy.ones(7 * GIB // 4).block_until_ready())
    return jax.devices()[0].memory_stats()["bytes_limit"], error


def use_cupy():
    import cupy

    held = cupy.ones(3 * GIB, dtype="u1")
    assert held[-1] == 1
    return cupy.cuda.Device().mem_info[1], refusal(lambda: cupy.ones(3 * GIB, dtype="u1"))


def use_numba():
    import numpy
    from numba import cuda

    held = cuda.device_array(3 * GIB, dtype="u1")
    held[:1].copy_to_device(numpy.array([7], dtype="u1"))
    assert held[:1].copy_to_host()[0] == 7
    return cuda.current_context().get_memory_info().total, refusal(lambda: cuda.device_array(3 * GIB, dtype="u1"))


if __name__ == "__main__":
    size, name = {"torch": use_torch, "jax": use_jax, "cupy": use_cupy, "numba": use_numba}[sys.argv[1]]()
    print(size >> 20, name)
