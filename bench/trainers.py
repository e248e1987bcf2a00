"""Runs strain, DeepSpeed, TRL or plain DDP on a workload, on the same cores, and measures the run."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workloads import RANKS, Workload

ROOT = Path(__file__).resolve().parents[1]
STRAIN = str(ROOT / "build/bin/strain")
MPIRUN = ["mpirun", "--allow-run-as-root", "-n", str(RANKS), "--map-by", "core", "--bind-to", "core"]
ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OMPI_MCA_btl": "self,vader", "OMPI_MCA_oob_tcp_if_include": "lo"}
LEARNING_RATE = 5e-5
WARM_UP_STEPS = 2
POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Setting:
    stage: int
    offload: bool
    precision: str
    experts: str = ""  # transformers' experts_implementation, unless it is the default
    batches: str = "padded"  # the peer's --batches
    compiled: str = "no"  # the peer's --compile

    @property
    def name(self) -> str:
        return "-".join(filter(None, [f"zero{self.stage}", "offload" * self.offload, self.name_without_zero]))

    @property
    def name_without_zero(self) -> str:
        batches = self.batches * (self.batches != "padded")
        compiled = f"compiled-{self.compiled}" * (self.compiled != "no")
        return "-".join(filter(None, [self.precision, self.experts, batches, compiled]))

    def name_for(self, trainer: str) -> str:
        return self.name_without_zero if trainer in ("DDP", "TRL") else self.name


SETTINGS = {
    setting.name: setting
    for precision in ("bf16", "fp32")
    for stage in range(4)
    for setting in (Setting(stage, False, precision), Setting(stage, stage > 0, precision))
}


@dataclass(frozen=True)
class Job:
    trainer: str  # "strain", "DeepSpeed", "TRL" or "DDP"; the last two take no stage or offload from the setting
    setting: Setting
    workload: Workload
    steps: int
    dropout: bool = True
    save_steps: int = 0

    def _config(self) -> dict[str, Any]:
        rate, setting = LEARNING_RATE, self.setting
        config: dict[str, Any] = {
            "train_micro_batch_size_per_gpu": self.workload.micro_batch_size,
            "bf16": {"enabled": setting.precision == "bf16"},
            "zero_optimization": {"stage": setting.stage},
            "optimizer": {"type": "AdamW", "params": {"lr": rate}},
            # This schedule keeps the learning rate constant.
            "scheduler": {"type": "WarmupLR", "params": {"warmup_min_lr": rate, "warmup_max_lr": rate}},
            "gradient_clipping": 1.0,
        }
        if setting.offload:
            config["zero_optimization"]["offload_optimizer"] = {"device": "cpu"}
        if self.trainer == "DeepSpeed":
            # DeepSpeed would spend an extra pass on this check, which costs strain nothing.
            config["bf16"]["check_grad_overflow"] = False
        return config

    def write(self, folder: Path) -> list[str]:
        """Writes the input files to `folder`, and returns the trainer's flags."""
        (folder / "ds.json").write_text(json.dumps(self._config()))
        flags = self.workload.write(folder, self.dropout)
        flags += [f"--deepspeed={folder / 'ds.json'}", f"--output_dir={folder / 'out'}", f"--max_steps={self.steps}"]
        if self.save_steps:
            flags.append(f"--save_steps={self.save_steps}")
        if self.trainer == "strain":
            flags += ["--no_shuffle", "--logging_steps=1", "--use_cpu", f"--data_cache_dir={folder / 'tokens'}"]
            flags += [] if self.save_steps else ["--save_strategy=no"]
        else:
            setting = self.setting
            flags.append(f"--batches={setting.batches}")
            flags += [f"--experts_implementation={setting.experts}"] if setting.experts else []
            flags += [f"--compile={setting.compiled}"] if setting.compiled != "no" else []
        return [*flags, "--ddp"] if self.trainer == "DDP" else flags


@dataclass(frozen=True)
class Run:
    metrics: list[dict[str, float]]
    # Only runs in fresh processes have these: the start-up time, and the larger rank's peak memory and page faults.
    costs: dict[str, float] = field(default_factory=dict)

    def figures(self) -> dict[str, float]:
        """Times from one step's end to a later one's, so that work which overlaps the next step counts too."""
        timed = self.metrics[WARM_UP_STEPS:]
        seconds = (timed[-1]["time"] - self.metrics[WARM_UP_STEPS - 1]["time"]) / len(timed)
        tokens = statistics.mean(line["tokens"] for line in timed)
        return {"step_seconds": seconds, "tokens_per_second": tokens / seconds} | self.costs


def read_metrics(folder: Path) -> list[dict[str, float]]:
    return [json.loads(line) for line in (folder / "out/metrics.jsonl").read_text().splitlines()]


def minor_faults(folder: Path) -> list[int]:
    """Returns each rank's count of minor page faults so far, or an empty list unless all ranks are running."""
    with contextlib.suppress(OSError):
        stats = [Path(f"/proc/{pid}/stat").read_text() for pid in (folder / "pids").read_text().split()]
        if len(stats) == RANKS:
            return [int(stat.rpartition(")")[2].split()[7]) for stat in stats]
    return []


def launch(job: Job) -> Run:
    """Runs the job in fresh processes, and measures its start-up time, memory and page faults too."""
    script = ROOT / ("bench/peer_trl.py" if job.trainer == "TRL" else "bench/peer.py")
    program = [STRAIN, "train"] if job.trainer == "strain" else [sys.executable, str(script)]
    watch = ["time", "--format=%M", "--append", "--output=peaks", "sh", "-c", 'echo $$ >>pids; exec "$@"', "rank"]
    with tempfile.TemporaryDirectory(prefix="strain-bench-") as name, open(Path(name, "log"), "w") as log:
        folder = Path(name)
        command = [*MPIRUN, *watch, *program, *job.write(folder)]
        samples, start = [], time.time()
        with subprocess.Popen(
            command, cwd=folder, env=os.environ | ENVIRONMENT, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        ) as ranks:
            while ranks.poll() is None:
                samples.append((minor_faults(folder), time.time()))
                time.sleep(POLL_SECONDS)
        if ranks.returncode != 0:
            sys.exit(f"{(folder / 'log').read_text()}\n{job.trainer} failed")
        metrics = read_metrics(folder)
        costs = {
            "start_up_seconds": metrics[0]["time"] - metrics[0]["step_seconds"] - start,
            "peak_mib": max(map(int, (folder / "peaks").read_text().split())) / 1024,
        }
    if len(metrics) > 1:
        before, after = ([faults for faults, at in samples if at < line["time"]][-1] for line in metrics[-2:])
        costs["last_step_faults"] = max(late - early for early, late in zip(before, after, strict=True))
    return Run(metrics, costs)


def on_forked_peer(folder: Path, work: Callable[[], None]) -> None:
    """Runs `work` on ranks that are forked from this process, so that DeepSpeed is imported only once."""
    from zero_checkpoints import on_ranks

    cores = sorted(os.sched_getaffinity(0))

    def start(rank: int) -> None:
        os.sched_setaffinity(0, {cores[rank % len(cores)]})
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())

    with (folder / "log").open("a") as log:
        try:
            on_ranks(RANKS, work, start)
        except SystemExit as failure:
            sys.exit(f"{(folder / 'log').read_text()}\n{failure}")


def run_quickly(job: Job) -> Run:
    """Runs the job with as little start-up as possible. Only the losses and step times of the result are valid."""
    if job.trainer in ("strain", "TRL"):
        return launch(job)
    import peer

    with tempfile.TemporaryDirectory(prefix="strain-bench-") as name:
        flags = peer.parse_flags(job.write(Path(name)))
        on_forked_peer(Path(name), lambda: peer.train(flags))
        return Run(read_metrics(Path(name)))
