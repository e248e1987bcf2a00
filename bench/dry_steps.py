"""Runs a trainer on the stand-in GPU of tests/gpu/stand_in, and measures what a step costs one rank after warm-up."""

import itertools
import json
import os
import re
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from synthetic import Run, from_scratch

BUILD = Path(__file__).resolve().parents[1] / "build"
STRAIN = BUILD / "bin/strain"
WARM_UP_STEPS = 3
TRACED_STEPS = 3
MIB = 1 << 20

Totals = dict[str, int]


@dataclass(frozen=True)
class Step:
    """The cost of one step. Counts are medians over the steps after warm-up, and peaks are those of the whole run."""

    host_ms: float
    least_host_ms: float
    most_host_ms: float
    processor_ms: float  # the CPU time of all threads
    launches: int  # kernels, cuBLAS calls, memsets and copies within the device
    synchronisations: int  # calls that wait for the device, in threads that launch kernels
    other_threads_waits: int
    collectives: int
    nccl_bytes: int  # what a rank sends, point to point and in ring collectives
    download_bytes: int
    upload_bytes: int
    allocated_mib: float  # handed out by ATen's allocator
    reserved_mib: float  # taken from the device by that allocator


def steady_step(lines: list[Totals], ranks: int) -> Step:
    """Computes a step's cost from the running totals that the stand-in writes at the end of each step."""

    def each(*names: str) -> list[int]:
        sums = [sum(line.get(name, 0) for name in names) for line in lines[WARM_UP_STEPS - 1 :]]
        return [after - before for before, after in itertools.pairwise(sums)]

    def usual(*names: str) -> int:
        return statistics.median_low(each(*names))

    buffers = usual("all_gather_bytes", "reduce_scatter_bytes", "broadcast_bytes") + 2 * usual("all_reduce_bytes")
    return Step(
        host_ms=statistics.median(each("clock_ns")) / 1e6,
        least_host_ms=min(each("clock_ns")) / 1e6,
        most_host_ms=max(each("clock_ns")) / 1e6,
        processor_ms=statistics.median(each("processor_ns")) / 1e6,
        launches=usual("launches", "matrix_products", "device_copies"),
        synchronisations=usual("waits_of_launching_threads"),
        other_threads_waits=usual("waits_of_other_threads"),
        collectives=usual("collectives"),
        nccl_bytes=buffers * (ranks - 1) // ranks + usual("sent_bytes"),
        download_bytes=usual("pinned_download_bytes", "pageable_download_bytes"),
        upload_bytes=usual("pinned_upload_bytes", "pageable_upload_bytes"),
        allocated_mib=lines[-1]["peak_allocated_bytes"] / MIB,
        reserved_mib=lines[-1]["peak_reserved_bytes"] / MIB,
    )


def count_parameters(run: Run, flags: list[str], folder: Path) -> int:
    command = [str(STRAIN), "plan", "--json", f"--world_size={run.ranks}", *flags, *from_scratch(folder)]
    return int(json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))["parameters"])


def environment(steps_file: str, traced_after: int | None = None) -> dict[str, str]:
    """Returns the variables that load the stand-in and have it write its totals to `steps_file`.

    With `traced_after`, it imitates an H100, and can trace the steps that follow that many. Tracing slows the host,
    so those steps are not timed.
    """
    names = ["dry_meter", "dry_cuda", "dry_pmix"]
    variables = {"DRY_CUDA_STEPS": steps_file, "OMP_NUM_THREADS": "1"}
    if traced_after is not None:
        names.append("dry_operators")
        variables |= {"FAKE_GPU_MODEL": "H100", "DRY_CUDA_TRACE_AFTER": str(traced_after)}
    libraries = [BUILD / f"tests/lib/{name}.so" for name in names]
    if missing := [path.stem for path in libraries if not path.exists()]:
        sys.exit(f"The dry run needs a build with CUDA and PMIx, and its targets {', '.join(missing)}")
    return os.environ | variables | {"LD_PRELOAD": ":".join(map(str, libraries))}


@dataclass(frozen=True)
class Rank:
    step: Step
    start_up_seconds: float  # from the launch to the end of the first step
    start_up_processor_seconds: float
    host_mib: float  # the peak resident memory


def measure_strain(
    run: Run, flags: list[str], folder: Path, steps: int, rank: int = 0, trace: Path | None = None
) -> Rank:
    """Trains with the flags that `run.write(folder)` returned. It kills strain before that can write a model.

    With `trace`, it takes TRACED_STEPS more steps, and traces those into that file.
    """
    timed = WARM_UP_STEPS + steps
    count = timed + (TRACED_STEPS if trace else 0)
    reading, writing = os.pipe()
    place = {"PMIX_NAMESPACE": "dry", "PMIX_RANK": str(rank), "DRY_PMIX_SIZE": str(run.ranks)}
    command = [str(STRAIN), "train", *flags, *from_scratch(folder), "--max_steps=1000000", "--save_strategy=no"]
    command += ["--logging_steps=1", f"--output_dir={folder}/out-{time.monotonic_ns()}"]
    variables = environment(f"/dev/fd/{writing}", timed if trace else None) | place | {"HF_HOME": str(folder / "cache")}
    if trace:
        variables["DRY_CUDA_TRACE"] = str(trace)
    launch_ns = time.monotonic_ns()
    with (
        (folder / "log").open("w") as log,
        open(reading) as meter,
        subprocess.Popen(command, env=variables, pass_fds=[writing], stdout=log, stderr=log) as process,
    ):
        os.close(writing)
        try:
            lines = [json.loads(line) for line in itertools.islice(meter, count)]
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        finally:
            process.kill()
    if peak is None or len(lines) < count:
        sys.exit(f"{(folder / 'log').read_text()}\nstrain failed in {run.title}")
    start_up = (lines[0]["clock_ns"] - launch_ns) / 1e9, lines[0]["processor_ns"] / 1e9
    return Rank(steady_step(lines[:timed], run.ranks), *start_up, int(peak[1]) / 1024)
