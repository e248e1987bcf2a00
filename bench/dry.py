"""Counts what a training step asks of a GPU, for the reference runs at full size, in strain and in DeepSpeed.

It needs no GPU. Both trainers run on the same stand-in for CUDA, cuBLAS and NCCL, which counts kernels without running
them. The figures therefore say nothing about time on a GPU. DeepSpeed compiles its optimizers once, which takes
minutes.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import synthetic
from dry_steps import WARM_UP_STEPS, Step, count_parameters, environment, measure_strain, steady_step
from synthetic import Run

RUNS = {"a": synthetic.run_a, "b": synthetic.run_b, "c": synthetic.run_c}
COMPARED_RUNS = ("a", "b")
# For each field of Step, this gives the row's title and the divisor for its unit.
ROWS = {
    "host_ms": ("host time, ms", 1),
    "processor_ms": ("processor time, ms", 1),
    "launches": ("launches", 1),
    "synchronisations": ("host synchronisations", 1),
    "allocated_mib": ("peak allocated, MiB", 1),
    "reserved_mib": ("peak reserved, MiB", 1),
    "nccl_bytes": ("sent over NCCL, kB", 1e3),
    "download_bytes": ("to the host, kB", 1e3),
    "upload_bytes": ("to the device, kB", 1e3),
}


def measure_peer(name: str, ranks: int, steps: int, folder: Path) -> dict[int, Step | str]:
    """Returns DeepSpeed's figures for each stage, or the reason why that stage failed."""
    # This needs a separate cache, because DeepSpeed builds its CPU Adam differently when it sees a GPU, and would
    # overwrite the other build.
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "strain/dry"
    command = [sys.executable, "-B", str(Path(__file__).with_name("dry_peer.py")), name, str(WARM_UP_STEPS + steps)]
    subprocess.run([*command, folder], env=environment(os.devnull) | {"XDG_CACHE_HOME": str(cache)}, check=True)
    stages: dict[int, Step | str] = {}
    for place in sorted(folder.iterdir()):
        lines = (place / "steps").read_text().splitlines() if (place / "steps").exists() else []
        if len(lines) == WARM_UP_STEPS + steps:
            stages[int(place.name)] = steady_step([json.loads(line) for line in lines], ranks)
        else:
            stages[int(place.name)] = " ".join((place / "log").read_text().splitlines()[-2:]) or "it was killed"
    return stages


def measure(name: str, run: Run, steps: int, with_peer: bool) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="strain-bench-") as path:
        folder = Path(path)
        flags = run.write(folder, steps=2)
        parameters = count_parameters(run, flags, folder)
        ours = measure_strain(run, flags, folder, steps).step
        stages = measure_peer(name, run.ranks, steps, folder / "peer") if with_peer else {}
    return {
        "title": run.title,
        "parameters": parameters,
        "least": run.least_bytes(parameters),
        "strain": asdict(ours),
        "deepspeed": {stage: asdict(step) for stage, step in stages.items() if isinstance(step, Step)},
        "deepspeed_failures": {stage: why for stage, why in stages.items() if isinstance(why, str)},
    }


def report(run: Run, result: dict[str, Any]) -> None:
    def row(title: str, *cells: str) -> None:
        print(f"  {title:<22}" + "".join(f"{cell:>12}" for cell in cells).rstrip())

    lengths = f"{run.tokens} + {run.target_tokens}" if run.target_tokens else run.tokens
    print(f"\nDry run {run.title}, stage {run.stage}; rank 0 of {run.ranks}, {run.micro_batch_size} x {lengths} tokens")
    ours, stages = result["strain"], result["deepspeed"]
    columns = [ours, *stages.values()]
    row("", "strain", *(f"DeepSpeed {stage}" for stage in stages), "of its best" if stages else "", "minimum")
    for key, (title, unit) in ROWS.items():
        skipped_stage = 0 if run.offloads and key.endswith("_ms") else None
        best = min((step[key] for stage, step in stages.items() if stage != skipped_stage), default=0)
        least = result["least"].get(key)
        share = f"{ours[key] / best:.2f}" if best and least is None else ""
        row(
            title,
            *(f"{step[key] / unit:,.0f}" for step in columns),
            share,
            "" if least is None else f"{least / unit:,.0f}",
        )
        if key == "host_ms":
            row("  range", *(f"{step['least_host_ms']:.0f}-{step['most_host_ms']:.0f}" for step in columns))
    if run.offloads:
        print("  With offload, the times include Adam on one core.")
        if stages:
            print("  DeepSpeed's stage 0 has no offload, so its times are not compared.")
    for stage, why in result["deepspeed_failures"].items():
        print(f"  DeepSpeed's stage {stage} did not run: {why}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench dry", description=__doc__)
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=list(RUNS))
    parser.add_argument("--steps", type=int, default=9, help=f"steps to measure, after {WARM_UP_STEPS} of warm-up")
    parser.add_argument("--strain-only", action="store_true", help="leave DeepSpeed out")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures to this file")
    options = parser.parse_args()
    if options.steps < 1:
        parser.error("--steps must be at least 1")

    print(f"Dry run: no kernel runs. Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} CPUs", flush=True)
    results = {}
    for name in options.runs:
        run = RUNS[name]()
        results[name] = measure(name, run, options.steps, name in COMPARED_RUNS and not options.strain_only)
        report(run, results[name])
        sys.stdout.flush()
    if options.json:
        options.json.write_text(json.dumps({"dry_run": True, "runs": results}, indent=1) + "\n")


if __name__ == "__main__":
    main()
