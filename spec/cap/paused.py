"""Jobs for spec/alone/pause_spec.lua, which steers them by making files in a folder.
usage: paused.py FOLDER train|libraries|torch|jax|cupy|torch_until_term|cupy_until_term|interrupted"""

import itertools
import os
import signal
import sys
import time

WORDS = 1 << 29  # of four bytes


def exists(name):
    return os.path.exists(os.path.join(sys.argv[1], name))


def await_file(name):
    while not exists(name):
        time.sleep(0.05)


def say(*words):
    print(*words, flush=True)


def train():
    """Prints a digest of all the weights' bits at every fifth step."""
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    import torch
    from torch import nn

    torch.manual_seed(1)
    torch.use_deterministic_algorithms(True)
    layers = [nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 32, 3), nn.Flatten(), nn.Dropout(0.1)]
    model = nn.Sequential(*layers, nn.Linear(32 * 28 * 28, 256)).cuda()
    activation = torch.compile(lambda x: torch.tanh(x) * 2 + x.sigmoid())
    optimizer = torch.optim.Adam(model.parameters(), 1e-4)
    data = torch.utils.data.TensorDataset(torch.randn(1024, 3, 32, 32), torch.randn(1024, 256))
    loader = torch.utils.data.DataLoader(data, 64, shuffle=True, num_workers=2, pin_memory=True)
    assert torch.backends.cudnn.is_acceptable(torch.zeros(1, device="cuda"))

    weights = model[-1].weight.detach()
    average, graph = weights.clone(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        average.copy_(average * 0.9 + weights * 0.1)

    batches = (batch for _ in itertools.count() for batch in loader)
    for step, (images, wanted) in enumerate(batches, 1):
        optimizer.zero_grad()
        outputs = activation(model(images.cuda(non_blocking=True)))
        (outputs - wanted.cuda(non_blocking=True)).square().mean().backward()
        optimizer.step()
        graph.replay()
        if step % 5 == 0:
            assert average.isfinite().all()
            say(sum(each.detach().view(torch.int32).sum().item() for each in [average, *model.parameters()]))
            if exists("stop"):
                return


def libraries():
    """While the file "hold" exists it makes no call, so that a library's is the first to meet the shut gate."""
    import torch

    torch.backends.cudnn.deterministic = True
    matrix = torch.randn(1024, 1024, device="cuda")
    half, signals = matrix.bfloat16(), matrix.to(torch.complex64)
    definite = matrix @ matrix.T + 1024 * torch.eye(1024, device="cuda")
    images, filters = torch.randn(8, 64, 64, 64, device="cuda").half(), torch.randn(64, 64, 3, 3, device="cuda").half()
    calls = {
        "cuBLAS": lambda: matrix @ matrix,
        "cuBLASLt": lambda: torch.addmm(half[0], half, half),
        "cuDNN": lambda: torch.nn.functional.conv2d(images, filters),
        "cuFFT": lambda: torch.fft.fft2(signals),
        "cuSOLVER": lambda: torch.linalg.cholesky(definite),
    }
    expected = {name: call().cpu() for name, call in calls.items()}
    say("ready")
    for name in itertools.cycle(calls):
        while exists("hold"):
            time.sleep(0.001)
        results = [calls[name]() for _ in range(8)]
        assert all(torch.equal(each, expected[name].cuda()) for each in results), name
        if exists("stop"):
            return say("right")


def make_torch():
    import torch

    values = torch.arange(WORDS, dtype=torch.int32, device="cuda")
    torch.ones(64, 64, device="cuda") @ torch.ones(64, 64, device="cuda")
    return lambda: bool((values == torch.arange(WORDS, dtype=torch.int32, device="cuda")).all())


def make_jax():
    import jax.numpy as jnp

    values = jnp.arange(WORDS, dtype="int32")
    jnp.ones((64, 64)) @ jnp.ones((64, 64))
    return lambda: bool((values == jnp.arange(WORDS, dtype="int32")).all())


def make_cupy():
    import cupy

    values = cupy.arange(WORDS, dtype="int32")
    cupy.ones((64, 64)) @ cupy.ones((64, 64))
    return lambda: bool((values == cupy.arange(WORDS, dtype="int32")).all())


def hold(is_whole):
    say(is_whole())
    await_file("check")
    say(is_whole())
    await_file("stop")


def work_until_term(is_whole):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
    say(is_whole())
    while is_whole():
        time.sleep(0.02)


def interrupted():
    """As a notebook's cell is, while a kernel that it has never used waits to be loaded."""
    import torch

    signal.signal(signal.SIGINT, signal.default_int_handler)
    values = torch.ones(1 << 20, device="cuda")
    say(values.sum().item())
    await_file("check")
    try:
        values.neg_()
        time.sleep(10)
    except KeyboardInterrupt:
        say("interrupted")
    say(values.mul_(2).sum().item())


if __name__ == "__main__":
    job, makers = sys.argv[2], {"torch": make_torch, "jax": make_jax, "cupy": make_cupy}
    if job in makers:
        held = makers[job]()
        hold(held)
    elif job.endswith("_until_term"):
        work_until_term(makers[job.split("_")[0]]())
    else:
        {"train": train, "libraries": libraries, "interrupted": interrupted}[job]()
