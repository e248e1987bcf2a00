"""Trains under `strainctl run` on a private cluster while ranks are killed and frozen, and nodes lose power.

It fails unless every step's loss is that of an unbroken run, bit for bit. It prints how long each recovery took, and
the share of the time that went to steps that were kept. Cutting a node's link takes root.
"""

import argparse
import contextlib
import json
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CLUSTER = ROOT / "tests/cluster/cluster.sh"
RANKS = 2
STOPPED = 75
TICK_SECONDS = 0.2
PATIENCE_SECONDS = 180

# Each task says who and where it is, and then becomes the trainer.
TASK = 'echo $$ $SLURMD_NODENAME >"task-$STRAIN_RESTART_COUNT-$RANK"; exec "$@"'


@dataclass
class Fault:
    kind: str
    due_seconds: float
    rank: int


def plan_faults(flags: argparse.Namespace) -> list[Fault]:
    """Returns one fault for each interval. Every round has each of the kinds once, in a random order."""
    generator = random.Random(flags.seed)
    kinds = [kind for _ in range(flags.rounds) for kind in generator.sample(flags.kinds, len(flags.kinds))]
    return [
        Fault(kind, (index + generator.uniform(0.1, 0.7)) * flags.interval, generator.randrange(RANKS))
        for index, kind in enumerate(kinds)
    ]


@contextlib.contextmanager
def cluster(state: Path, nodes: int, plugin: Path) -> Iterator[list[str]]:
    """Starts a cluster with Slurm's default timeouts, and yields the prefix that runs a program on its login host."""
    settings = os.environ | {"CLUSTER_CONF": "KillWait=30", "CLUSTER_GPUS": "0"}
    subprocess.run([CLUSTER, "up", state, str(nodes), f"optional {plugin}"], check=True, env=settings)
    login = [str(CLUSTER), "run", str(state)]
    try:
        yield login
    finally:
        # The job cannot end while the controller waits for a lost node.
        subprocess.run(
            [*login, "scontrol", "update", f"NodeName=n[1-{nodes}]", "State=DOWN", "Reason=end"], check=False
        )
        subprocess.run([CLUSTER, "down", state], check=True)


def training(flags: argparse.Namespace, output: str, steps: int) -> list[str]:
    build = flags.build.resolve()
    launch = [str(build / "bin/strainctl"), "exec", "--"] if flags.exec else ["--deepspeed"]
    options = f"""--task summarization --use_cpu --config_name . --tokenizer_name . --train_file records.jsonl
        --per_device_train_batch_size 16 --lr_scheduler_type constant --logging_steps 1 --save_total_limit 2
        --max_steps {steps} --output_dir {output}"""
    srun = ["srun", f"--nodes={RANKS}", f"--ntasks={RANKS}", "--mpi=pmix", *launch]
    return [*srun, "sh", "-c", TASK, "sh", str(build / "bin/strain"), "train", *options.split()]


def read_lines(log: Path) -> list[dict[str, float]]:
    """Returns the whole lines of a log that may be being written."""
    return [json.loads(line) for line in log.read_text().split("\n")[:-1]] if log.exists() else []


class Campaign:
    def __init__(self, folder: Path, job: subprocess.Popen[bytes], duty: float) -> None:
        self.folder, self.job, self.duty = folder, job, duty
        self.starts = 0  # of training, which an attempt may fail to reach
        self.attempt = 0

    def task(self, rank: int) -> tuple[int, str]:
        process, node = (self.folder / f"task-{self.attempt}-{rank}").read_text().split()
        return int(process), node

    def wait_until(self, condition: Callable[[], bool]) -> None:
        deadline = time.time() + PATIENCE_SECONDS
        while not condition():
            if self.job.poll() is not None or time.time() > deadline:
                raise RuntimeError("the job did not go on training")
            time.sleep(0.02)

    def await_training(self) -> None:
        self.wait_until(lambda: len(read_lines(self.folder / "out/runs.jsonl")) > self.starts)
        self.starts += 1
        self.attempt = len(list(self.folder.glob("task-*-0"))) - 1

    def await_checkpoint(self) -> None:
        before = set(self.folder.glob("out/checkpoint-*"))
        self.wait_until(lambda: bool(set(self.folder.glob("out/checkpoint-*")) - before))

    def train_until(self, deadline: float) -> None:
        """Lets the ranks run for their share of each tick. Start-up and recovery are never slowed."""
        processes = [self.task(rank)[0] for rank in range(RANKS)]
        while time.time() < deadline:
            time.sleep(TICK_SECONDS * self.duty)
            if self.duty < 1:
                for process in processes:
                    os.kill(process, signal.SIGSTOP)
                time.sleep(TICK_SECONDS * (1 - self.duty))
                for process in processes:
                    os.kill(process, signal.SIGCONT)

    def inject(self, fault: Fault) -> tuple[float, float]:
        """Returns the seconds until the next step's tasks had started, and until they were training."""
        process, node = self.task(fault.rank)
        struck = time.time()
        if fault.kind == "node":
            subprocess.run([CLUSTER.with_name("lose_node.sh"), self.folder / "slurm", node, "power"], check=True)
        else:
            os.kill(process, signal.SIGKILL if fault.kind == "kill" else signal.SIGSTOP)
        following = self.attempt + 1
        self.await_training()
        started = max(file.stat().st_mtime for file in self.folder.glob(f"task-{following}-*")) - struck
        resumed = time.time() - struck
        print(
            f"{fault.kind}, rank {fault.rank} on {node}: new step after {started:.1f} s, training after {resumed:.1f} s"
        )
        return started, resumed


def run_campaign(flags: argparse.Namespace, folder: Path, login: list[str], nodes: int) -> float:
    """Returns the time from the job's submission to its end."""
    faults = plan_faults(flags)
    command = [
        *login,
        "salloc",
        "--quiet",
        "--no-kill",
        f"--nodes={nodes}",
        "sh",
        "-c",
        'echo $$ >run; exec "$@"',
        "sh",
    ]
    command += [str(flags.build.resolve() / "bin/strainctl"), "run", f"--restarts={2 * len(faults)}", "--"]
    command += training(flags, "out", 10**9)
    command += [f"--ddp_timeout={flags.deadline}", f"--save_minutes={flags.save_seconds / 60}", "--save_steps=1000000"]
    recoveries: dict[str, list[tuple[float, float]]] = {kind: [] for kind in flags.kinds}
    start = time.time()
    with (folder / "job.log").open("wb") as log:
        job = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=log)
    campaign = Campaign(folder, job, flags.duty)
    campaign.await_training()
    for fault in faults:
        if time.time() > start + fault.due_seconds:
            campaign.await_checkpoint()  # A slow recovery must not leave an attempt with nothing to keep.
        campaign.train_until(start + fault.due_seconds)
        recoveries[fault.kind].append(campaign.inject(fault))
    campaign.train_until(start + len(faults) * flags.interval)
    os.kill(int((folder / "run").read_text()), signal.SIGUSR1)
    if (status := job.wait(PATIENCE_SECONDS)) != STOPPED:
        raise RuntimeError(f"the job ended with status {status} after SIGUSR1")
    seconds = time.time() - start

    print("fault  count  seconds to the new step, and to training: median (longest)")
    for kind, times in recoveries.items():
        columns = (f"{statistics.median(column):5.1f} ({max(column):.1f})" for column in zip(*times, strict=True))
        print(f"{kind:5}  {len(times):5}  {'  '.join(columns)}")
    print(f"{campaign.attempt - len(faults)} more attempts failed, with no fault injected")
    return seconds


def compare_with_unbroken(flags: argparse.Namespace, folder: Path, login: list[str]) -> None:
    kept = read_lines(folder / "out/metrics.jsonl")
    command = [*login, *training(flags, "unbroken", len(kept)), "--save_strategy=no"]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    unbroken = read_lines(folder / "unbroken/metrics.jsonl")
    for ours, theirs in zip(kept, unbroken, strict=True):
        if any(ours[key] != theirs[key] for key in ("step", "loss", "grad_norm", "tokens")):
            raise SystemExit(f"the run logged {ours}, and the unbroken one {theirs}")
    print(f"All {len(kept)} losses equal the unbroken run's, and the last is {kept[-1]['loss']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument(
        "--kinds", nargs="+", choices=["kill", "hang", "node"], default=["kill", "kill", "kill", "hang", "node"]
    )
    parser.add_argument("--interval", type=float, default=60, help="the mean seconds between faults")
    parser.add_argument("--deadline", type=int, default=3, help="the trainer's --ddp_timeout")
    parser.add_argument("--save-seconds", type=float, default=2)
    parser.add_argument("--duty", type=float, default=1, help="below 1, the ranks pause for the rest of the time")
    parser.add_argument("--exec", action="store_true", help="use strainctl exec instead of the plugin")
    flags = parser.parse_args()
    if os.geteuid() != 0 and "node" in flags.kinds:
        parser.error("losing a node takes root; run as root, or give --kinds kill hang")
    if flags.rounds < 1 or not 0 < flags.duty <= 1:
        parser.error("--rounds must be at least 1, and --duty above 0 and at most 1")

    nodes = RANKS + flags.rounds * flags.kinds.count("node")
    with tempfile.TemporaryDirectory(prefix="strain-faults-") as name:
        folder = Path(name)
        os.environ.update(OMP_NUM_THREADS="1", STRAIN_DATA_CACHE=f"{folder}/cache", HOME=name)
        subprocess.run([sys.executable, ROOT / "tests/gpu/tiny_t5.py", folder], check=True)
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | {"dropout_rate": 0.1}))
        plugin = flags.build.resolve() / "lib/spank_strain.so"
        with cluster(folder / "slurm", nodes, plugin) as login:
            try:
                seconds = run_campaign(flags, folder, login, nodes)
            except (RuntimeError, ProcessLookupError, subprocess.TimeoutExpired) as error:
                raise SystemExit(f"{(folder / 'job.log').read_text()}\n{error}") from error
        log = (folder / "job.log").read_text()
        print(log[log.rindex("strainctl: ") :], end="")
        useful = sum(line["step_seconds"] for line in read_lines(folder / "out/metrics.jsonl"))
        print(f"Kept steps took {useful:.0f} of {seconds:.0f} s, or {useful / seconds:.1%}")
        print(f"The load average over the last 15 minutes was {os.getloadavg()[2]:.1f}")
        with cluster(folder / "slurm", RANKS, plugin) as login:
            compare_with_unbroken(flags, folder, login)


if __name__ == "__main__":
    main()
