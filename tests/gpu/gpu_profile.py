"""Sums up where a GPU's time went, from the file that kernel_times.so writes."""

import re
from collections import Counter
from pathlib import Path

# The first pattern that matches a kernel's name gives its kind.
KINDS = {
    "attention": r"flash|fmha|sdpa|cudnn",
    "GEMMs": r"nvjet|gemm|cutlass|cublas",
    "optimizer": r"adam|squared_norm|total_kernel|accumulate_kernel",
    "collectives": r"nccl",
    "transfers": r"^(upload|download)$",
    "other kernels": r"",
}


def short_name(name: str) -> str:
    return re.sub(r"\bvoid |(at::|native::|strain::|cuda::|c10::|std::|\(anonymous namespace\)::)", "", name)[:150]


def summarize(file: Path, start: float, end: float, steps: int, kernels: int = 12) -> str:
    """Describes the mean of the steps between two times, and names as many of the slowest kernels as asked for.

    Work on different streams overlaps, so the kinds may add up to more than a step.
    """
    by_kind: Counter[str] = Counter()
    by_name: Counter[str] = Counter()
    launches: Counter[str] = Counter()
    busy = busy_until = 0
    lines = (line.split(" ", 3) for line in file.read_text().splitlines())
    for began, ended, name in sorted((int(words[0]), int(words[1]), words[3]) for words in lines):
        if not start <= began / 1e9 < end:
            continue
        by_name[name] += ended - began
        launches[name] += 1
        busy += max(0, ended - max(began, busy_until))
        busy_until = max(busy_until, ended)
    for name, nanoseconds in by_name.items():
        by_kind[next(kind for kind, pattern in KINDS.items() if re.search(pattern, name, re.IGNORECASE))] += nanoseconds

    def ms(nanoseconds: float) -> str:
        return f"{nanoseconds / steps / 1e6:.2f} ms"

    parts = [f"{kind} {ms(nanoseconds)}" for kind, nanoseconds in by_kind.most_common()]
    summary = ", ".join([*parts, f"idle {ms((end - start) * 1e9 - busy)}", f"{launches.total() // steps} launches"])
    slowest = (
        f"{ms(nanoseconds):>10} {launches[name] / steps:5.0f}x {short_name(name)}"
        for name, nanoseconds in by_name.most_common(kernels)
    )
    return "\n".join([summary, *slowest])
