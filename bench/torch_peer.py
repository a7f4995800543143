"""Times PyTorch on the benchmark's work, and prints the medians in seconds as one JSON object."""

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


def main() -> None:
    data = torch.rand(2**30, device="cuda")
    wait = torch.cuda.current_stream().synchronize
    wait()

    results = {
        "stats": median_seconds(lambda _: (data.sum(), data.aminmax(), torch.var_mean(data), wait()), 30),
    }
    for shape in sys.argv[1:]:
        rows, cols = map(int, shape.split("x"))
        matrices = data.view(-1, rows, cols).unbind()
        for axis in (1, 2):
            results[f"{shape}/{axis}"] = median_seconds(
                lambda turn: (matrices[turn % len(matrices)].sum(axis - 1), wait()), 200
            )
    print(json.dumps(results))


main()
