"""For bench/cap.lua. For each line that it reads, it prints the seconds of a training step of a small transformer."""

import sys
import time

import torch

layer = torch.nn.TransformerEncoderLayer(1024, 16, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 4).cuda()
optimizer = torch.optim.AdamW(model.parameters())
batch = torch.randn(16, 256, 1024, device="cuda")

for _ in sys.stdin:
    start = time.perf_counter()
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
    torch.cuda.synchronize()
    print(time.perf_counter() - start, flush=True)
