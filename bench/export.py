"""Converts a ZeRO checkpoint to model weights with strain and with zero_to_fp32.py, and compares time and memory.

DeepSpeed writes the checkpoint, which is a GPT-2 in bf16 on 2 ranks. Both converters read it from the page cache and
write fp32. Timing starts only after their tensors are found to be equal. strain also waits until its files are on the
disk, which the script does not.
"""

import argparse
import functools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from zero_checkpoints import on_ranks, train_and_save

# isort: split
import torch
from safetensors import safe_open
from transformers import GPT2Config, GPT2LMHeadModel

STRAIN = str(Path(__file__).resolve().parents[1] / "build/bin/strain")
RANKS = 2
SHAPES = {"tiny": (2, 64), "small": (12, 768), "medium": (24, 1024), "large": (36, 1280)}  # layers, hidden size


@dataclass(frozen=True)
class Run:
    seconds: float
    synced_seconds: float  # until the output is on the disk
    peak_mib: float


def save(size: str, stage: int, folder: Path) -> None:
    layers, width = SHAPES[size]
    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(n_layer=layers, n_embd=width, n_head=width // 64))
    zero = {"stage": stage, "reduce_bucket_size": 10_000_000}
    train_and_save(model, {"bf16": {"enabled": True}, "zero_optimization": zero}, folder)
    if torch.distributed.get_rank() == 0:
        model.config.save_pretrained(folder)


def convert(command: list[str], out: Path) -> Run:
    shutil.rmtree(out, ignore_errors=True)
    os.sync()
    peak = out.with_suffix(".peak")
    start = time.perf_counter()
    done = subprocess.run(
        ["time", "--format=%M", f"--output={peak}", *command, str(out)], capture_output=True, text=True, check=False
    )
    seconds = time.perf_counter() - start
    if done.returncode != 0:
        sys.exit(f"{done.stdout}{done.stderr}\n{command[0]} failed")
    for file in out.iterdir():
        with file.open("rb") as written:
            os.fsync(written.fileno())
    return Run(seconds, time.perf_counter() - start, int(peak.read_text()) / 1024)


def compare_tensors(ours: Path, theirs: Path) -> None:
    expected = {name: each for file in theirs.glob("*.bin") for name, each in torch.load(file, mmap=True).items()}
    with safe_open(ours / "model.safetensors", "pt") as found:
        names = set(found.keys())
        if names != set(expected) or not all(torch.equal(found.get_tensor(name), expected[name]) for name in names):
            sys.exit("The two do not give the same tensors.")
    print(f"  {len(expected)} equal tensors, {(ours / 'model.safetensors').stat().st_size / 1e6:.0f} MB")


def medians(runs: list[Run]) -> list[float]:
    rows = [(run.seconds, run.synced_seconds, run.peak_mib) for run in runs]
    return [statistics.median(column) for column in zip(*rows, strict=True)]


def measure(checkpoint: Path, repeats: int) -> None:
    commands = {
        "strain": [STRAIN, "export", str(checkpoint)],
        "zero_to_fp32.py": [sys.executable, str(checkpoint / "zero_to_fp32.py"), str(checkpoint)],
    }
    outs = {name: checkpoint / f"out{index}" for index, name in enumerate(commands)}
    for name, command in commands.items():
        convert(command, outs[name])
    compare_tensors(*outs.values())
    results: dict[str, list[Run]] = {name: [] for name in commands}
    for name in [*commands] * repeats:  # They alternate, so that a busy period on the machine affects both.
        results[name].append(convert(commands[name], outs[name]))

    row = "  {:<20}{:>9}{:>18}{:>16}{:>10}".format
    print(row("", "seconds", "range (runs)", "to the disk s", "peak MiB"))
    for name, runs in results.items():
        seconds, synced, peak = medians(runs)
        spread = f"{min(run.seconds for run in runs):.2f}-{max(run.seconds for run in runs):.2f} ({len(runs)})"
        print(row(name, f"{seconds:.2f}", spread, f"{synced:.2f}", f"{peak:.0f}"))
    seconds, synced, peak = (theirs / ours for ours, theirs in zip(*map(medians, results.values()), strict=True))
    print(row("strain's advantage", f"{seconds:.1f}x", "", f"{synced:.1f}x", f"{peak:.1f}x"))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench export", description=__doc__)
    parser.add_argument("--size", choices=SHAPES, default="medium", help="GPT-2's size; medium has 355M parameters")
    parser.add_argument("--stage", type=int, choices=(1, 2, 3), action="append", help="the default is 2 and 3")
    parser.add_argument("--repeats", type=int, default=3)
    flags = parser.parse_args()
    if flags.repeats < 1:
        parser.error("--repeats must be at least 1")
    stages = sorted(set(flags.stage or (2, 3)))

    print(f"deepspeed {version('deepspeed')}; load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} CPUs")
    with tempfile.TemporaryDirectory(prefix="strain-bench-") as name:
        for stage in stages:
            on_ranks(RANKS, functools.partial(save, flags.size, stage, Path(name, str(stage))))
        for stage in stages:
            print(f"\nGPT-2 {flags.size}, ZeRO-{stage}, {RANKS} ranks", flush=True)
            measure(Path(name, str(stage)), flags.repeats)


if __name__ == "__main__":
    main()
