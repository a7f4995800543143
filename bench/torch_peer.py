"""Times PyTorch on the benchmark's work, and prints the medians in seconds as one JSON object.

usage: torch_peer.py sums ROWSxCOLS... | distances POWER_OF_TWO... | axes WORK/COLS[/compiled]...
"""

import json
import statistics
import sys
import time
from typing import Callable

import torch


def median_seconds(work: Callable[[int], object], repeats: int) -> float:
    times = []
    for turn in range(repeats + 5):
        start = time.perf_counter()
        work(turn)
        times.append(time.perf_counter() - start)
    return statistics.median(times[5:])


def squared_distances(powers: list[str]) -> dict[str, float]:
    data = torch.rand(2**32, device="cuda")
    distance = torch.compile(lambda a, b: ((a - b) ** 2).sum(), dynamic=False)
    results = {}
    for power in powers:
        pairs = [pair.unbind() for pair in data.view(-1, 2, 2 ** int(power))[:256]]
        results[power] = median_seconds(lambda turn: distance(*pairs[turn % len(pairs)]).item(), 200)
    return results


def sums(shapes: list[str]) -> dict[str, float]:
    data = torch.rand(2**30, device="cuda")
    wait = torch.cuda.current_stream().synchronize
    wait()

    results = {
        "stats": median_seconds(lambda _: (data.sum(), data.aminmax(), torch.var_mean(data), wait()), 30),
    }
    for shape in shapes:
        rows, cols = map(int, shape.split("x"))
        matrices = data.view(-1, rows, cols).unbind()
        for axis in (1, 2):
            results[f"{shape}/{axis}"] = median_seconds(
                lambda turn: (matrices[turn % len(matrices)].sum(axis - 1), wait()), 200
            )
    return results


ALONG_AN_AXIS = {
    "row_sums": lambda t, row: t.sum(1),
    "row_maxima": lambda t, row: t.amax(1),
    "column_sums": lambda t, row: t.sum(0),
    "products": lambda t, row: (t * row).sum(0),
}


def axes(cases: list[str]) -> dict[str, float]:
    data = torch.rand(2**28, device="cuda")
    wait = torch.cuda.current_stream().synchronize
    results = {}
    for case in cases:
        name, width, *compiled = case.split("/")
        work, cols = ALONG_AN_AXIS[name], int(width)
        t, row = data[: len(data) // cols * cols].view(-1, cols), torch.rand(cols, device="cuda")
        if compiled:
            expected = work(t, row)
            work = torch.compile(work, dynamic=False)
            assert torch.allclose(work(t, row), expected, rtol=1e-2), case
        results[case] = median_seconds(lambda _: (work(t, row), wait()), 10)
    return results


print(json.dumps({"sums": sums, "distances": squared_distances, "axes": axes}[sys.argv[1]](sys.argv[2:])))
