"""Reads a trace of the stand-in GPU, and gives each piece of work its FLOPs and bytes.

tests/gpu/stand_in/trace.h describes the format. Nothing here knows which trainer made the trace.
"""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from dry_operators import ATTENTION_PRODUCTS, Operator

Kind = Literal["gemm", "attention", "other", "collective", "upload", "download"]


@dataclass
class Work:
    kind: Kind
    name: str
    stream: int
    bytes: int = 0  # what a kernel reads and writes in device memory, or what a transfer sends
    flops: int = 0
    in_fp32: bool = False


@dataclass(frozen=True)
class Mark:
    kind: str  # record, wait, block or step
    name: str
    stream: int


Trace = list[Work | Mark]


def short_name(kernel: str) -> str:
    """Finds the name of one of strain's kernels in its symbol. Those of rows.cu are named after their arguments."""
    if found := re.search(r"row_kernelINS_(\d+)(\w+)", kernel):
        return found[2][: int(found[1])]
    found = re.search(r"\d([a-z_]+)_kernel", kernel)
    return found[1] if found else kernel


def sent_bytes(collective: str, read: int, written: int, ranks: int) -> int:
    """Returns what a rank sends in a ring, or in an exchange the larger of what it sends and receives."""
    if collective in ("all_gather", "reduce_scatter"):
        return abs(read - written)
    return 2 * read * (ranks - 1) // ranks if collective == "all_reduce" else max(read, written)


def work_of(kind: str, name: str, stream: int, uses: list[str], ranks: int) -> Work:
    read, written = (sum(int(uses[i + 3]) for i in range(0, len(uses), 4) if uses[i] == mode) for mode in "rw")
    if kind == "collective":
        collective = name.partition("/")[0]
        return Work("collective", collective, stream, sent_bytes(collective, read, written, ranks))
    if kind == "copy" and name != "within":
        return Work("upload" if name == "upload" else "download", name, stream, read)
    if shape := re.search(r":m=(\d+):n=(\d+):k=(\d+):batch=(\d+)", name):
        return Work("gemm", name, stream, flops=2 * math.prod(map(int, shape.groups())))
    return Work("other", "memcpy" if kind == "copy" else short_name(name) if uses else name, stream, read + written)


def count_operator(operator: Operator, opaque: list[Work]) -> None:
    """Gives an operator's bytes to the kernels that it launched itself."""
    if any("GroupProblemShape" in work.name for work in opaque):
        raise ValueError("A grouped GEMM's FLOPs cannot be counted, because a dry run does not know its groups")
    main = max(opaque, key=lambda work: work.flops)
    main.bytes = operator.traffic()
    if operator.name in ATTENTION_PRODUCTS:
        main.flops = operator.attention_flops()
    main.in_fp32 = main.flops > 0 and operator.operand_bytes() > 2
    for work in opaque:
        work.bytes += operator.rereads(work.name)
        work.name = operator.name


def read_trace(lines: Iterable[str], ranks: int) -> Trace:
    """Returns the work and the marks up to the end of the last whole step."""
    text = list(lines)
    end = max((index for index, line in enumerate(text) if " step " in line), default=-1)
    trace: Trace = []
    launched: dict[str, list[Work]] = defaultdict(list)  # by thread
    uncounted: dict[int, Work] = {}
    polling = set()
    for line in text[: end + 1]:
        thread, stream, kind, name, *uses = line.split()
        if kind in ("kernel", "opaque", "copy", "collective"):
            trace.append(work := work_of(kind, name, int(stream), uses, ranks))
            if kind != "collective":
                launched[thread].append(work)
            if kind == "opaque":
                uncounted[id(work)] = work
        elif kind == "operator":
            operator = Operator(json.loads(name))
            inside = launched[thread][-operator.launches :]
            if opaque := [uncounted.pop(id(work)) for work in inside if id(work) in uncounted]:
                count_operator(operator, opaque)
            for work in inside if operator.name in ATTENTION_PRODUCTS else ():
                work.kind = "attention"
        elif kind == "poll":
            polling.add(thread)
        elif kind == "block" and (thread in polling or not launched[thread]):
            # A dry run's events pass only when they are polled, and a thread that launches nothing delays nothing.
            polling.discard(thread)
        elif kind in ("record", "wait", "block", "step"):
            trace.append(Mark(kind, name, int(stream)))
    for work in uncounted.values():
        raise ValueError(f"No operator launched the kernel {work.name}, so its bytes are not known")
    return trace
