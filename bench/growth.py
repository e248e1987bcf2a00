"""Measures how strain's time and memory grow with the sequence length, the amount of data and the number of ranks.

The models have random weights, and all but Llama-3-8B are small. Dry-run figures come from the stand-in GPU, which runs
no kernel.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import launch
import synthetic
from dry_steps import BUILD, STRAIN, count_parameters, measure_strain
from synthetic import Run

Row = dict[str, str | float]
TIMED_STEPS = 3  # after one step of warm-up


def small_llama(layers: int) -> Run:
    heads = {"num_attention_heads": 4, "num_key_value_heads": 4}
    return synthetic.llama("Llama", 256, 1024, layers, vocab_size=4096, **heads)


def small_t5() -> Run:
    run = synthetic.run_a()
    shape = run.shape | {"vocab_size": 4096, "d_model": 256, "d_ff": 1024, "num_heads": 4, "num_layers": 2}
    return replace(run, title="T5", shape=shape, ranks=1, micro_batch_size=1)


def cpu_command(flags: list[str], folder: Path, output: Path, steps: int) -> list[str]:
    """Returns a training command that appends its peak resident KiB to the file `output`.peaks."""
    command = ["time", "--format=%M", "--append", f"--output={output}.peaks", "env", "OMP_NUM_THREADS=1"]
    command += [f"HF_HOME={folder}/cache", str(STRAIN), "train", *flags, *synthetic.from_scratch(folder), "--use_cpu"]
    return [*command, f"--max_steps={steps}", "--logging_steps=1", "--save_strategy=no", f"--output_dir={output}"]


def run_ok(command: list[str]) -> str:
    done = subprocess.run(command, input="", capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{done.stdout}{done.stderr}\n{' '.join(command)} failed")
    return done.stdout


def peak_mib(output: Path) -> float:
    return max(map(int, Path(f"{output}.peaks").read_text().split())) / 1024


def on_one_core(flags: list[str], folder: Path, steps: int = TIMED_STEPS) -> dict[str, float]:
    output = Path(tempfile.mkdtemp(dir=folder))
    launch_time = time.time()
    run_ok(cpu_command(flags, folder, output, 1 + steps))
    lines = [json.loads(line) for line in (output / "metrics.jsonl").read_text().splitlines()]
    return {
        "start_up_s": lines[0]["time"] - lines[0]["step_seconds"] - launch_time,
        "step_ms": 1e3
        * statistics.median(after["time"] - before["time"] for before, after in itertools.pairwise(lines)),
        "peak_mib": peak_mib(output),
    }


def by_length(folder: Path) -> Iterator[Row]:
    """Trains on one record per step, on one core and in a dry run. The shortest length shows the fixed cost."""
    for model, tokens in itertools.product((small_llama(layers=4), small_t5()), (8, 512, 5120)):
        run = replace(model, tokens=tokens, target_tokens=tokens // 4)
        flags = run.write(folder, steps=1)
        cpu, dry = on_one_core(flags, folder), measure_strain(run, flags, folder, steps=1).step
        row: Row = {"model": run.title, "tokens": tokens, "step_ms": cpu["step_ms"], "peak_mib": cpu["peak_mib"]}
        yield row | {"dry_run_gpu_mib": dry.allocated_mib}


def by_data(folder: Path) -> Iterator[Row]:
    """Trains on records of 128 + 32 words, on one core. The first run tokenizes them, and the second uses the cache."""
    run = replace(small_t5(), tokens=128, target_tokens=32, micro_batch_size=4)
    for records in (20_000, 200_000):
        flags = run.write(folder, steps=records // run.micro_batch_size)
        first, second = on_one_core(flags, folder), on_one_core(flags, folder, steps=20)
        row: Row = {"records": records, "data_mib": (folder / "train.jsonl").stat().st_size / (1 << 20)}
        yield row | {"first_start_up_s": first["start_up_s"], "first_peak_mib": first["peak_mib"], **second}


def sent_bytes(login: list[str], ranks: int, command: list[str]) -> list[int]:
    """Returns the bytes that each rank's host sends during the command, with headers and acknowledgements."""
    script = """sent() { awk '$1 == "eth0:" { print $10 }' /proc/net/dev; }
        before=$(sent); "$@" >&2; echo "$SLURM_PROCID $(($(sent) - before))" """
    srun = ["srun", "--deepspeed", f"--nodes={ranks}", "--ntasks-per-node=1", "bash", "-ec", script, "rank"]
    return [int(line.split()[1]) for line in sorted(run_ok([*login, *srun, *command]).splitlines())]


def on_cluster(folder: Path) -> Iterator[Row]:
    """Trains on a private Slurm with one CPU rank per host. Figures are the largest rank's; bytes are its host's."""
    sizes, extra_steps = (2, 4, 8, 16), 3
    model = replace(small_llama(layers=12), tokens=16)
    with launch.cluster(max(sizes), BUILD / "lib/spank_strain.so", recorded=False) as login:
        for stage, ranks in itertools.product((2, 3), sizes):
            run = replace(model.at_stage(stage), ranks=ranks)
            flags = run.write(folder, steps=1)
            sent = []
            # The difference between two run lengths cancels the bytes that start-up and the export send.
            for steps in (1, 1 + extra_steps):
                output = folder / f"out-{stage}-{ranks}-{steps}"
                sent.append(sent_bytes(login, ranks, cpu_command(flags, folder, output, steps)))
            most = max(long - short for short, long in zip(*sent, strict=True)) / extra_steps
            least = run.least_bytes(count_parameters(run, flags, folder))["nccl_bytes"]
            row: Row = {"stage": stage, "ranks": ranks, "peak_mib": peak_mib(output)}
            yield row | {"sent_mb": most / 1e6, "minimum_mb": least / 1e6}


def by_ranks(folder: Path) -> Iterator[Row]:
    """Dry-runs Llama-3-8B at stage 3, with 8 records of 256 tokens per rank. Start-up includes the first step."""
    model = replace(synthetic.llama("Llama-3-8B", 4096, 14336, 32).at_stage(3), micro_batch_size=8, tokens=256)
    sizes = (8, 64, 1024)
    largest = replace(model, ranks=max(sizes))
    flags = largest.write(folder, steps=2)
    measure_strain(largest, flags, folder, steps=1)  # This run fills the token cache.
    for ranks in sizes:
        run = replace(model, ranks=ranks)
        run.write_config(folder)
        for rank in (0, ranks - 1):
            found = measure_strain(run, flags, folder, steps=15, rank=rank)
            row: Row = {"ranks": ranks, "rank": rank, "start_up_s": found.start_up_seconds}
            row |= {"host_ms": found.step.host_ms, "processor_ms": found.step.processor_ms}
            yield row | {
                "host_mib": found.host_mib,
                "gpu_mib": found.step.allocated_mib,
                "sent_mb": found.step.nccl_bytes / 1e6,
            }


PARTS: dict[str, Callable[[Path], Iterator[Row]]] = {
    "length": by_length,
    "data": by_data,
    "cluster": on_cluster,
    "ranks": by_ranks,
}


def report(name: str) -> list[Row]:
    print(f"\n{name}: {PARTS[name].__doc__}")
    rows: list[Row] = []
    with tempfile.TemporaryDirectory(prefix="strain-bench-") as folder:
        for row in PARTS[name](Path(folder)):
            if not rows:
                print(*(f"{key:>8}" for key in row), sep="  ")
            cells = {key: f"{value:.2f}" if isinstance(value, float) else str(value) for key, value in row.items()}
            print(*(cell.rjust(max(8, len(key))) for key, cell in cells.items()), sep="  ", flush=True)
            rows.append(row)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench growth", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures to this file")
    options = parser.parse_args()
    print(f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} CPUs")
    results = {name: report(name) for name in options.parts}
    if options.json:
        options.json.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
