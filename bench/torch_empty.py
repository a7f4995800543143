"""For each line of input, "name" or "tensor", prints the seconds that torch.empty takes with its device given so.

usage: torch_empty.py CALLS
"""

import sys
import time

import torch


def main() -> None:
    calls = int(sys.argv[1])
    devices = {"name": "cuda", "tensor": torch.empty(1, device="cuda").device}
    for request in sys.stdin:
        device = devices[request.strip()]
        start = time.perf_counter()
        for _ in range(calls):
            torch.empty(2**18, device=device)
        print((time.perf_counter() - start) / calls, flush=True)


main()
