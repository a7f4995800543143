"""Prints the GPU's size in MiB as pynvml gives it, by both calls, and as PyTorch does inside a graph capture; whether
pynvml counts what PyTorch holds; and what the graph computes."""

import pynvml
import torch

pynvml.nvmlInit()
held = torch.ones(1 << 30, dtype=torch.uint8, device="cuda")
values, graph = torch.ones(1 << 24, device="cuda"), torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    tripled = values * 3
    total = torch.cuda.mem_get_info()[1]
    values.copy_(tripled)
    del tripled
graph.replay()
graph.replay()

gpu = pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{torch.cuda.get_device_properties(0).uuid}")
old, new = pynvml.nvmlDeviceGetMemoryInfo(gpu), pynvml.nvmlDeviceGetMemoryInfo(gpu, version=pynvml.nvmlMemory_v2)
print(old.total >> 20, new.total >> 20, total >> 20, 1 << 30 < new.used < 3 << 30, values[-1].item())
