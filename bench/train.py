"""Trains t5-small with strain and with DeepSpeed, and compares speed, start-up time and memory.

Both get the same weights, batches, configuration, launcher and cores: 2 ranks of one core each, ZeRO stage 2, the
optimizer offloaded. Nothing is timed until their losses agree.
"""

import argparse
import itertools
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from huggingface_hub import snapshot_download
from huggingface_hub.utils import disable_progress_bars

import package_descriptions
from package_descriptions import Record

ROOT = Path(__file__).resolve().parents[1]
STRAIN = str(ROOT / "build/bin/strain")
TRAINERS = {
    "strain": [STRAIN, "train", "--task=summarization", "--no_shuffle", "--logging_steps=1", "--use_cpu"],
    "DeepSpeed": [sys.executable, str(ROOT / "bench/peer.py")],
}
MODEL = "google-t5/t5-small"
RANKS = 2
MPIRUN = ["mpirun", "--allow-run-as-root", "-n", str(RANKS), "--map-by", "core", "--bind-to", "core"]
ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OMPI_MCA_btl": "self,vader", "OMPI_MCA_oob_tcp_if_include": "lo"}
WARM_UP_STEPS = 2
COMPARED_STEPS = 3
LOSS_TOLERANCE = 0.02  # transformers rounds the loss itself to bf16, whose values are up to 0.8% apart


@dataclass(frozen=True)
class Workload:
    title: str
    micro_batch_size: int
    records: list[Record]


@dataclass(frozen=True)
class Run:
    metrics: list[dict[str, float]]
    launch_time: float
    peak_mib: float  # of the larger rank

    @property
    def step_seconds(self) -> float:
        """From one step's end to a later one's, so that work overlapped with the next step counts too."""
        steady = self.metrics[WARM_UP_STEPS - 1 :]
        return (steady[-1]["time"] - steady[0]["time"]) / (len(steady) - 1)

    @property
    def tokens_per_second(self) -> float:
        return statistics.mean(line["tokens"] for line in self.metrics[WARM_UP_STEPS:]) / self.step_seconds

    @property
    def start_up_seconds(self) -> float:
        return self.metrics[0]["time"] - self.metrics[0]["step_seconds"] - self.launch_time


def workloads(steps: int) -> dict[str, Workload]:
    records, _ = package_descriptions.split()
    texts = itertools.cycle(record["text"] for record in records)
    # Forty descriptions make at least 800 words and ten make 200, so every record is cut to the limits.
    long_records = [
        {"text": " ".join(itertools.islice(texts, 40)), "summary": " ".join(itertools.islice(texts, 10))}
        for _ in range(steps * RANKS * 2)
    ]
    return {
        "full": Workload("Full length: 2 records of 512 + 150 tokens a rank, no padding", 2, long_records),
        "text": Workload("Real text: 8 package descriptions a rank", 8, records[: steps * RANKS * 8]),
    }


def train(
    trainer: str, precision: str, model: Path, workload: Workload, steps: int, dropout: bool = True, save_steps: int = 0
) -> Run:
    with tempfile.TemporaryDirectory(prefix="strain-bench-") as name:
        folder = Path(name)
        package_descriptions.write_records(folder / "train.jsonl", workload.records)
        shape = json.loads((model / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(shape if dropout else shape | {"dropout_rate": 0.0}))
        config = {
            "train_micro_batch_size_per_gpu": workload.micro_batch_size,
            "bf16": {"enabled": precision == "bf16"},
            "zero_optimization": {"stage": 2, "offload_optimizer": {"device": "cpu"}},
            "optimizer": {"type": "AdamW", "params": {"lr": 3e-4}},
            "scheduler": {"type": "WarmupLR", "params": {"warmup_min_lr": 3e-4, "warmup_max_lr": 3e-4}},  # constant
            "gradient_clipping": 1.0,
        }
        (folder / "ds.json").write_text(json.dumps(config))
        flags = [f"--model_name_or_path={model}", f"--config_name={folder}", "--deepspeed=ds.json"]
        flags += ["--train_file=train.jsonl", "--source_prefix=summarize: ", "--output_dir=out"]
        flags += ["--max_source_length=512", "--max_target_length=150", f"--max_steps={steps}"]
        if save_steps:
            flags.append(f"--save_steps={save_steps}")
        elif trainer == "strain":
            flags.append("--save_strategy=no")
        command = [*MPIRUN, "time", "--format=%M", "--append", "--output=peaks", *TRAINERS[trainer], *flags]

        launch_time = time.time()
        done = subprocess.run(
            command, cwd=folder, env=os.environ | ENVIRONMENT, input="", capture_output=True, text=True, check=False
        )
        if done.returncode != 0:
            sys.exit(f"{done.stdout}{done.stderr}\n{trainer} failed")
        metrics = [json.loads(line) for line in (folder / "out/metrics.jsonl").read_text().splitlines()]
        return Run(metrics, launch_time, max(map(int, (folder / "peaks").read_text().split())) / 1024)


def compare_losses(model: Path, workload: Workload) -> None:
    """Also warms the page cache and has DeepSpeed compile its optimizer, so that the timed runs pay for neither."""
    runs = {trainer: train(trainer, "bf16", model, workload, COMPARED_STEPS, dropout=False) for trainer in TRAINERS}
    for trainer, run in runs.items():
        print(f"  {trainer:<10} loss without dropout:", *(f"{line['loss']:.4f}" for line in run.metrics))
    for ours, theirs in zip(runs["strain"].metrics, runs["DeepSpeed"].metrics, strict=True):
        if ours["tokens"] != theirs["tokens"] or not abs(ours["loss"] / theirs["loss"] - 1) <= LOSS_TOLERANCE:
            sys.exit(f"The two are not doing the same work:\nstrain    {ours}\nDeepSpeed {theirs}")


def medians(runs: list[Run]) -> list[float]:
    rows = [(run.step_seconds, run.tokens_per_second, run.start_up_seconds, run.peak_mib) for run in runs]
    return [statistics.median(column) for column in zip(*rows, strict=True)]


def report(results: dict[tuple[str, str], list[Run]]) -> None:
    row = "  {:<28}{:>8}{:>18}{:>10}{:>12}{:>16}".format
    print("\n" + row("", "step s", "range (runs)", "tokens/s", "start-up s", "peak MiB/rank"))
    for (trainer, precision), runs in results.items():
        step, tokens, start_up, peak = medians(runs)
        seconds = [run.step_seconds for run in runs]
        spread = f"{min(seconds):.2f}-{max(seconds):.2f} ({len(runs)})"
        print(row(f"{trainer} {precision}", f"{step:.2f}", spread, f"{tokens:.0f}", f"{start_up:.1f}", f"{peak:.0f}"))
    print("  strain bf16's advantage over")
    for precision in ("bf16", "fp32"):
        pairs = zip(medians(results["DeepSpeed", precision]), medians(results["strain", "bf16"]), strict=True)
        step, tokens, start_up, peak = (theirs / ours for theirs, ours in pairs)
        ratios = (f"{step:.2f}x", "", f"{1 / tokens:.2f}x", f"{start_up:.1f}x", f"{peak:.2f}x")
        print(row(f"  DeepSpeed {precision}", *ratios))


def describe_machine() -> None:
    cpu = Path("/proc/cpuinfo").read_text()
    name = next(iter(re.findall(r"^model name\s*: (.*)", cpu, re.MULTILINE)), os.uname().machine)
    bf16 = "with" if "bf16" in cpu else "without"
    print(f"{name}, {bf16} bf16 instructions; load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} CPUs")
    packages = (f"{package} {version(package)}" for package in ("torch", "deepspeed", "transformers"))
    print(subprocess.check_output([STRAIN, "--version"], text=True).splitlines()[0], *packages, sep=", ")
    print(f"{MODEL}, {RANKS} ranks of one core, ZeRO-2, optimizer offloaded; timed with dropout on")


def fetch_model() -> Path:
    disable_progress_bars()
    files = ["config.json", "generation_config.json", "model.safetensors", "tokenizer*.json", "spiece.model"]
    return Path(snapshot_download(MODEL, allow_patterns=files))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench train", description=__doc__)
    parser.add_argument("--steps", type=int, default=4, help=f"timed steps in a run, after {WARM_UP_STEPS} more")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each trainer in bf16")
    parser.add_argument("--fp32-repeats", type=int, default=1, help="runs of DeepSpeed in fp32")
    parser.add_argument("--workload", choices=("full", "text"), help="just this one")
    flags = parser.parse_args()
    if min(flags.steps, flags.repeats, flags.fp32_repeats) < 1:
        parser.error("the counts must be at least 1")
    steps = WARM_UP_STEPS + flags.steps

    describe_machine()
    model = fetch_model()
    # The two take turns, so that a slow spell of the machine falls on both. On a CPU without bf16 instructions,
    # DeepSpeed is at its fastest in fp32.
    turns = [("strain", "bf16"), ("DeepSpeed", "bf16")] * flags.repeats + [("DeepSpeed", "fp32")] * flags.fp32_repeats
    for name, workload in workloads(steps).items():
        if flags.workload in (None, name):
            print(f"\n{workload.title}", flush=True)
            compare_losses(model, workload)
            results: dict[tuple[str, str], list[Run]] = {}
            for turn in turns:
                results.setdefault(turn, []).append(train(*turn, model, workload, steps))
            report(results)


if __name__ == "__main__":
    main()
