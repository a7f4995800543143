"""Times np.load and .cuda() of a file. Prints the median in seconds, and the sum of its elements."""

import statistics
import sys
import time

import numpy as np
import torch

times = []
for _ in range(4):
    start = time.perf_counter()
    tensor = torch.from_numpy(np.load(sys.argv[1])).cuda()
    torch.cuda.synchronize()
    times.append(time.perf_counter() - start)
print(statistics.median(times[1:]), tensor.sum(dtype=torch.float64).item())
