"""Counts what a training step asks of a GPU, for jobs at full size, in strain and in DeepSpeed, and estimates its time.

It needs no GPU. Both trainers run on the same stand-in for CUDA, cuBLAS and NCCL, which traces kernels without running
them. The times on a GPU are estimates from that trace, and not measurements. DeepSpeed compiles its optimizers once,
which takes minutes.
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

from dry_estimate import estimate
from dry_jobs import NAMES, job, peer_settings
from dry_steps import TRACED_STEPS, WARM_UP_STEPS, Step, count_parameters, environment, measure_strain, steady_step
from dry_trace import read_trace
from synthetic import Run

Figures = dict[str, Any]  # the fields of a Step and of an Estimate

# For each figure, these give the row's title and the divisor for its unit.
MEASURED_ROWS = {
    "host_ms": ("host time, ms", 1),
    "processor_ms": ("processor time, ms", 1),
    "launches": ("launches", 1),
    "synchronisations": ("host synchronisations", 1),
    "allocated_mib": ("peak allocated, MiB", 1),
    "reserved_mib": ("peak reserved, MiB", 1),
    "nccl_bytes": ("sent over NCCL, kB", 1e3),
    "download_bytes": ("to the host, kB", 1e3),
    "upload_bytes": ("to the device, kB", 1e3),
    "gemm_flops": ("GEMMs, GFLOP", 1e9),
    "attention_flops": ("attention, GFLOP", 1e9),
    "other_bytes": ("other kernels' traffic, MB", 1e6),
}
ESTIMATED_ROWS = {
    "step_ms": ("ESTIMATED step on an H100, ms", 1),
    "gemm_ms": ("  GEMMs", 1),
    "attention_ms": ("  attention", 1),
    "other_ms": ("  other kernels", 1),
    "idle_ms": ("  waiting for transfers", 1),
}
PROFILE_LINES = 16


def figures_of(step: Step, trace: Path, ranks: int) -> Figures:
    with trace.open() as lines:
        return asdict(step) | asdict(estimate(read_trace(lines, ranks)))


def measure_peer(name: str, options: argparse.Namespace, ranks: int, folder: Path) -> dict[str, Figures | str]:
    """Returns DeepSpeed's figures for each setting, or the reason why that setting failed."""
    # This needs a separate cache, because DeepSpeed builds its CPU Adam differently when it sees a GPU, and would
    # overwrite the other build.
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "strain/dry"
    timed = WARM_UP_STEPS + options.steps
    command = [sys.executable, "-B", str(Path(__file__).with_name("dry_peer.py")), name, str(timed + TRACED_STEPS)]
    command += [str(folder), *([str(options.layers)] if options.layers else [])]
    subprocess.run(command, env=environment(os.devnull, timed) | {"XDG_CACHE_HOME": str(cache)}, check=True)
    settings: dict[str, Figures | str] = {}
    for place in sorted(folder.iterdir()):
        lines = (place / "steps").read_text().splitlines() if (place / "steps").exists() else []
        if len(lines) == timed + TRACED_STEPS:
            step = steady_step([json.loads(line) for line in lines[:timed]], ranks)
            settings[place.name] = figures_of(step, place / "trace", ranks)
        else:
            settings[place.name] = " ".join((place / "log").read_text().splitlines()[-2:]) or "it was killed"
    return settings


def measure(name: str, run: Run, options: argparse.Namespace) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="strain-bench-") as path:
        folder = Path(path)
        flags = run.write(folder, steps=2)
        parameters = count_parameters(run, flags, folder)
        step = measure_strain(run, flags, folder, options.steps, trace=folder / "trace").step
        ours = figures_of(step, folder / "trace", run.ranks)
        with_peer = peer_settings(run) and not options.strain_only
        settings = measure_peer(name, options, run.ranks, folder / "peer") if with_peer else {}
    return {
        "title": run.title,
        "parameters": parameters,
        "least": run.least_bytes(parameters),
        "strain": ours,
        "deepspeed": {setting: found for setting, found in settings.items() if not isinstance(found, str)},
        "deepspeed_failures": {setting: why for setting, why in settings.items() if isinstance(why, str)},
    }


def report(run: Run, result: dict[str, Any]) -> None:
    ours, peers = result["strain"], result["deepspeed"]
    width = max([10, *map(len, peers)]) + 2

    def row(title: str, *cells: str) -> None:
        print(f"  {title:<30}" + "".join(f"{cell:>{width}}" for cell in cells).rstrip())

    lengths = f"{run.tokens} + {run.target_tokens}" if run.target_tokens else run.tokens
    print(f"\nDry run {run.title}, stage {run.stage}; rank 0 of {run.ranks}, {run.micro_batch_size} x {lengths} tokens")
    columns = [ours, *peers.values()]
    if peers:
        row("", "", *("DeepSpeed" for _ in peers), "its best")
    row("", "strain", *peers, "over ours" if peers else "", "minimum")
    for key, (title, unit) in (MEASURED_ROWS | ({} if run.offloads else ESTIMATED_ROWS)).items():
        skipped = "stage 0" if run.offloads else None
        best = min((figures[key] for setting, figures in peers.items() if setting != skipped), default=0)
        least = result["least"].get(key)
        ratio = f"{best / ours[key]:.2f}x" if best and ours[key] and least is None and title[0] != " " else ""
        cells = (f"{figures[key] / unit:,.0f}" for figures in columns)
        row(title, *cells, ratio, "" if least is None else f"{least / unit:,.0f}")
        if key == "host_ms":
            row("  range", *(f"{figures['least_host_ms']:.0f}-{figures['most_host_ms']:.0f}" for figures in columns))
    if run.offloads:
        print("  With offload, the times include Adam on one core, and a step on a GPU is not estimated.")
        if peers:
            print("  DeepSpeed's stage 0 has no offload, so it is not compared.")
    for setting, why in result["deepspeed_failures"].items():
        print(f"  DeepSpeed did not run at {setting}: {why}")


def report_profiles(result: dict[str, Any]) -> None:
    trainers = {"strain": result["strain"]} | {f"DeepSpeed at {key}": each for key, each in result["deepspeed"].items()}
    for trainer, figures in trainers.items():
        print(f"  The other kernels' traffic in {trainer}, MB")
        for name, size in list(figures["other_bytes_by_name"].items())[:PROFILE_LINES]:
            print(f"    {name:<30}{size / 1e6:>10,.0f}{size / figures['other_bytes']:>8.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench dry", description=__doc__)
    parser.add_argument("--runs", nargs="+", choices=NAMES, default=list(NAMES))
    parser.add_argument("--steps", type=int, default=9, help=f"steps to time, after {WARM_UP_STEPS} of warm-up")
    parser.add_argument("--layers", type=int, help="give llama and qwen only this many layers")
    parser.add_argument("--strain-only", action="store_true", help="leave DeepSpeed out")
    parser.add_argument("--profile", action="store_true", help="list the kernels that have the most traffic")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures to this file")
    options = parser.parse_args()
    for flag in ("steps", "layers"):
        if vars(options)[flag] is not None and vars(options)[flag] < 1:
            parser.error(f"--{flag} must be at least 1")
    if options.layers and not {"llama", "qwen"}.issuperset(options.runs):
        parser.error("--layers shortens only llama and qwen, so choose among those with --runs")

    print(f"Dry run: no kernel runs. Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} CPUs", flush=True)
    results = {}
    for name in options.runs:
        run = job(name, options.layers)
        results[name] = measure(name, run, options)
        report(run, results[name])
        if options.profile:
            report_profiles(results[name])
        sys.stdout.flush()
    if options.json:
        options.json.write_text(json.dumps({"dry_run": True, "runs": results}, indent=1) + "\n")


if __name__ == "__main__":
    main()
