"""Estimates the time of a traced step on an H100 SXM. No GPU has confirmed the estimate.

Each kernel takes the longer of its FLOPs and its bytes at the rates below. Work starts once its stream, its events and
the host's waits allow, and the host itself takes no time. Kernels that run at once share the GPU equally, and
transfers share their link, so only a transfer can hide behind a kernel.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from dry_trace import Mark, Trace, Work

# These are assumptions about what good kernels reach, in FLOPs or bytes per second, and not the peaks.
FLOP_RATES = {"gemm": 640e12, "attention": 280e12}
FP32_FLOP_RATE = 50e12
MEMORY_RATE = 2.5e12
LINK_RATES = {"collective": 360e9, "upload": 50e9, "download": 50e9}  # NVLink and PCIe 5
LEAST_SECONDS = 3e-6


def seconds_alone(work: Work) -> float:
    arithmetic = work.flops and work.flops / (FP32_FLOP_RATE if work.in_fp32 else FLOP_RATES[work.kind])
    return max(LEAST_SECONDS, arithmetic, work.bytes / LINK_RATES.get(work.kind, MEMORY_RATE))


@dataclass(eq=False)
class Task:
    """A piece of work, or a moment that takes no time, with its place in the order."""

    resource: str = ""
    seconds_left: float = 0
    waits_for: int = 0
    followers: list["Task"] = field(default_factory=list)
    end: float = 0

    def after(self, *earlier: "Task | None") -> "Task":
        for task in filter(None, earlier):
            task.followers.append(self)
            self.waits_for += 1
        return self


def step_ends(trace: Trace) -> list[float]:
    """Returns, for each step's mark, the time at which all the work before it has finished."""
    host = start = Task()
    streams: dict[int, Task] = {}
    events: dict[str, Task] = {}
    ends = []
    for item in trace:
        latest = streams.get(item.stream)
        if isinstance(item, Work):
            resource = item.kind if item.kind in LINK_RATES else "gpu"
            streams[item.stream] = Task(resource, seconds_alone(item)).after(host, latest)
        elif item.kind == "record":
            events[item.name] = latest or host
        elif item.kind == "wait":
            streams[item.stream] = Task().after(host, latest, events.get(item.name))
        elif item.kind == "block":
            host = Task().after(host, events.get(item.name))
        else:
            ends.append(Task().after(host, *streams.values()))
    simulate(start)
    return [task.end for task in ends]


def simulate(start: Task) -> None:
    """Sets the end of each task that follows `start`."""
    now, running = 0.0, [start]
    while running:
        sharing = Counter(task.resource for task in running)
        first = min(running, key=lambda task: task.seconds_left * sharing[task.resource])
        elapsed = first.seconds_left * sharing[first.resource]
        for task in running:
            task.seconds_left -= elapsed / sharing[task.resource]
        first.end = now = now + elapsed
        running.remove(first)
        for task in first.followers:
            task.waits_for -= 1
            if task.waits_for == 0:
                running.append(task)


@dataclass(frozen=True)
class Estimate:
    """The counts and the estimated times of one step."""

    gemm_flops: int
    attention_flops: int
    other_bytes: int  # the traffic of device memory outside GEMMs, attention and transfers
    other_bytes_by_name: dict[str, int]  # the largest first
    gemm_ms: float
    attention_ms: float
    other_ms: float
    idle_ms: float  # no kernel runs, because the GPU waits for a transfer
    step_ms: float


def estimate(trace: Trace) -> Estimate:
    """Describes the last step but one, so that work overlaps both of its ends as it does in a long run."""
    *_, first, last, _ = (index for index, item in enumerate(trace) if isinstance(item, Mark) and item.kind == "step")
    flops: Counter[str] = Counter()
    traffic: Counter[str] = Counter()
    ms: dict[str, float] = defaultdict(float)
    for work in trace[first:last]:
        if isinstance(work, Work):
            flops[work.kind] += work.flops
            ms[work.kind] += 1e3 * seconds_alone(work)
            if work.kind == "other":
                traffic[work.name] += work.bytes
    *_, begin, end, _ = step_ends(trace)
    step_ms, kernel_ms = 1e3 * (end - begin), (ms["gemm"], ms["attention"], ms["other"])
    counts = flops["gemm"], flops["attention"], traffic.total(), dict(traffic.most_common())
    return Estimate(*counts, *kernel_ms, idle_ms=max(0, step_ms - sum(kernel_ms)), step_ms=step_ms)
