"""Measures the most FLOPs a second that the benchmark's cores reach in large GEMMs, with any library or precision.

All the cores multiply at once, as the ranks do. As a script, it prints each way's total as a JSON object.
"""

import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

SIZES = (1024, 2048)
SECONDS_EACH = 1.0


@dataclass(frozen=True)
class Roof:
    flops_per_second: float
    way: str


def ways(with_bf16: bool) -> dict[str, tuple[int, Callable[[], object]]]:
    """Returns the size of each way's square matrices, and a function that multiplies them."""
    import numpy
    import torch

    found: dict[str, tuple[int, Callable[[], object]]] = {}
    for size in SIZES:
        left, right, out = torch.randn(3, size, size)
        found[f"torch.mm, fp32, {size}"] = size, partial(torch.mm, left, right, out=out)
        found[f"numpy, fp32, {size}"] = size, partial(numpy.matmul, left.numpy(), right.numpy(), out=out.numpy())
        if torch.backends.mkldnn.is_available():
            linear = partial(torch.nn.functional.linear, left.to_mkldnn(), right.to_mkldnn())
            found[f"oneDNN, fp32, {size}"] = size, linear
        if with_bf16:
            left, right, out = left.bfloat16(), right.bfloat16(), out.bfloat16()
            found[f"torch.mm, bf16, {size}"] = size, partial(torch.mm, left, right, out=out)
    return found


def time_on_core(core: int, with_bf16: bool, barrier: Any, results: Any) -> None:
    os.sched_setaffinity(0, {core})
    rates = {}
    for name, (size, multiply) in ways(with_bf16).items():
        multiply()
        barrier.wait()
        seconds: list[float] = []
        while sum(seconds) < SECONDS_EACH:
            start = time.perf_counter()
            multiply()
            seconds.append(time.perf_counter() - start)
        rates[name] = 2 * size**3 / statistics.median(seconds)
    results.put(rates)


def measure(cores: int, with_bf16: bool) -> Roof:
    """Runs this file in a fresh process, because the libraries read their number of threads as they load."""
    threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    command = [sys.executable, __file__, str(cores), "bf16" if with_bf16 else "fp32"]
    totals: dict[str, float] = json.loads(subprocess.check_output(command, env=os.environ | threads))
    best = max(totals, key=totals.__getitem__)
    return Roof(totals[best], best)


def main() -> None:
    count, with_bf16 = int(sys.argv[1]), sys.argv[2] == "bf16"
    cores = sorted(os.sched_getaffinity(0))
    barrier = multiprocessing.Barrier(count, timeout=600)
    results: Any = multiprocessing.SimpleQueue()
    workers = [
        multiprocessing.Process(target=time_on_core, args=(cores[index % len(cores)], with_bf16, barrier, results))
        for index in range(count)
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    if any(worker.exitcode for worker in workers):
        sys.exit("the GEMMs could not be timed")
    each = [results.get() for _ in workers]
    print(json.dumps({name: sum(rates[name] for rates in each) for name in each[0]}))


if __name__ == "__main__":
    main()
