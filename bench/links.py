"""Times stage 3 across slow links: strain with a shard group on each host, strain without groups, and DeepSpeed.

A small Llama trains on a private Slurm, with 4 micro-batches a step. tc slows what each host sends, inside that host's
own network namespace, and bytes are counted at the same interfaces. The ranks share this machine's cores, so their
compute adds up. It needs root.
"""

import argparse
import bisect
import contextlib
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import launch
import results
import synthetic
from trainers import LEARNING_RATE, ROOT, STRAIN, read_metrics

HOSTS, RANKS_PER_HOST, MICRO_BATCHES = 2, 2, 4
WARM_UP_STEPS = 1
POLL_SECONDS = 0.02
LOSS_TOLERANCE = 0.02
GROUPS = f"--zero_shard_size={RANKS_PER_HOST}"
NO_GROUPS = f"--zero_shard_size={HOSTS * RANKS_PER_HOST}"


@dataclass(frozen=True)
class Figures:
    title: str
    step_seconds: list[float]
    sent_bytes: float  # in a step, by the host that sends the most, with headers and acknowledgements
    losses: list[float]
    load: float

    @property
    def seconds(self) -> float:
        return statistics.mean(self.step_seconds)


class Hosts:
    def __init__(self, login: list[str]) -> None:
        self.login, self.state = login, Path(login[-1])
        self.names = [f"host{number}" for number in range(1, HOSTS + 1)]

    @contextlib.contextmanager
    def slowed(self, megabits: float) -> Iterator[None]:
        def tc(*words: str) -> None:
            for name in self.names:
                subprocess.run([launch.CLUSTER, "on", self.state, name, "tc", "qdisc", *words], check=True)

        tc("add", "dev", "eth0", "root", "tbf", "rate", f"{megabits}mbit", "burst", "128kb", "limit", "16mb")
        yield
        tc("delete", "dev", "eth0", "root")

    def sent_so_far(self) -> list[int]:
        """Reads each host's counters through the process that holds its namespaces."""
        sent = []
        for name in self.names:
            holder = (self.state / f"pids/ns-{name}").read_text().split()[0]
            sent.append(int(Path(f"/proc/{holder}/net/dev").read_text().partition("eth0:")[2].split()[8]))
        return sent


class Benchmark:
    def __init__(self, flags: argparse.Namespace, hosts: Hosts, folder: Path) -> None:
        self.hosts, self.folder, self.steps = hosts, folder, WARM_UP_STEPS + flags.steps
        shape = {"vocab_size": 4096, "num_attention_heads": 4, "num_key_value_heads": 4}
        model = synthetic.llama("Llama", 256, 1024, flags.layers, **shape)
        run = replace(model, ranks=HOSTS * RANKS_PER_HOST, tokens=flags.tokens)
        self.data = [flag for flag in run.write(folder, self.steps * MICRO_BATCHES) if "--deepspeed" not in flag]
        # Both trainers start from this model.
        start = [STRAIN, "train", *self.data, *synthetic.from_scratch(folder), *self.own_flags(), "--max_steps=1"]
        subprocess.run([*start, f"--output_dir={folder / 'model'}"], check=True, stdout=subprocess.DEVNULL)
        self.gradient_bytes = (folder / "model/model.safetensors").stat().st_size // 2

    def own_flags(self) -> list[str]:
        flags = ["--use_cpu", "--no_shuffle", "--logging_steps=1", "--save_strategy=no"]
        return [*flags, f"--data_cache_dir={self.folder / 'tokens'}"]

    def strain(self, title: str, groups: str) -> Figures:
        return self.run(f"strain bf16, {title}", [STRAIN, "train", groups, *self.own_flags()], "bf16")

    def deepspeed(self, precision: str) -> Figures:
        program = ["GLOO_SOCKET_IFNAME=eth0", sys.executable, str(ROOT / "bench/peer.py")]
        return self.run(f"DeepSpeed {precision}", program, precision)

    def run(self, title: str, program: list[str], precision: str) -> Figures:
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        rates = {"warmup_min_lr": LEARNING_RATE, "warmup_max_lr": LEARNING_RATE}
        config = {
            "train_micro_batch_size_per_gpu": 1,
            "gradient_accumulation_steps": MICRO_BATCHES,
            "bf16": {"enabled": precision == "bf16"},
            "zero_optimization": {"stage": 3},
            "optimizer": {"type": "AdamW", "params": {"lr": LEARNING_RATE}},
            "scheduler": {"type": "WarmupLR", "params": rates},
            "gradient_clipping": 1.0,
        }
        (folder / "ds.json").write_text(json.dumps(config))
        command = [*self.hosts.login, "srun", "--deepspeed", f"--nodes={HOSTS}", f"--ntasks-per-node={RANKS_PER_HOST}"]
        command += ["env", "OMP_NUM_THREADS=1", *program, *self.data, f"--deepspeed={folder / 'ds.json'}"]
        command += [f"--model_name_or_path={self.folder / 'model'}", f"--max_steps={self.steps}"]
        times, sent = [], []
        with (folder / "log").open("w") as log:
            command.append(f"--output_dir={folder / 'out'}")
            with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as job:
                while job.poll() is None:
                    times.append(time.time())
                    sent.append(self.hosts.sent_so_far())
                    time.sleep(POLL_SECONDS)
        if job.returncode != 0:
            sys.exit(f"{(folder / 'log').read_text()}\n{title} failed")
        metrics = read_metrics(folder)
        ends = [line["time"] for line in metrics[WARM_UP_STEPS - 1 :]]
        before, after = (sent[bisect.bisect(times, at) - 1] for at in (ends[0], ends[-1]))
        figures = Figures(
            title,
            [late - early for early, late in itertools.pairwise(ends)],
            max(late - early for early, late in zip(before, after, strict=True)) / (len(ends) - 1),
            [line["loss"] for line in metrics],
            os.getloadavg()[0],
        )
        spread = f"{min(figures.step_seconds):.2f}-{max(figures.step_seconds):.2f}"
        traffic = f"{figures.sent_bytes / 1e6:.1f}", f"{figures.sent_bytes / self.gradient_bytes:.2f}"
        print(ROW(title, f"{figures.seconds:.2f}", spread, *traffic, f"{figures.load:.1f}"), flush=True)
        return figures


ROW = "  {:<44}{:>8}{:>14}{:>16}{:>16}{:>6}".format


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench links", description=__doc__)
    parser.add_argument("--megabits", type=float, default=200, help="what a host can send in a second")
    parser.add_argument("--steps", type=int, default=10, help=f"timed steps, after {WARM_UP_STEPS} of warm-up")
    parser.add_argument("--layers", type=int, default=8)
    parser.add_argument("--tokens", type=int, default=64, help="in each micro-batch of each rank")
    precisions = ("bf16", "fp32")
    parser.add_argument("--peer", nargs="*", choices=precisions, default=precisions, help="DeepSpeed's precisions")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures to this file")
    flags = parser.parse_args()
    if min(flags.megabits, flags.steps, flags.layers, flags.tokens - 1) <= 0:
        parser.error("--megabits, --steps and --layers must be above 0, and --tokens above 1")
    if flags.json and not flags.json.parent.is_dir():
        parser.error(f"--json: there is no folder {flags.json.parent}")
    if os.environ.get("CLUSTER_MODE", "netns") != "netns":
        parser.error("the hosts need network namespaces of their own, so unset CLUSTER_MODE")
    return flags


def main() -> None:
    flags = parse_flags()
    if os.geteuid() != 0:
        print("./dev bench links is skipped, because only root can slow the hosts' links.")
        return
    print(results.describe_machine(f"{HOSTS} hosts of {RANKS_PER_HOST} ranks"))
    with (
        tempfile.TemporaryDirectory(prefix="strain-bench-") as folder,
        launch.cluster(HOSTS, ROOT / "build/lib/spank_strain.so", recorded=False) as login,
    ):
        hosts = Hosts(login)
        benchmark = Benchmark(flags, hosts, Path(folder))
        print(f"\nA bf16 gradient has {benchmark.gradient_bytes / 1e6:.1f} MB, and a link has {flags.megabits:g} Mb/s.")
        print(ROW("", "step s", "range", "MB sent a step", "bf16 gradients", "load"), flush=True)
        unslowed = benchmark.strain("groups, links not slowed", GROUPS)
        with hosts.slowed(flags.megabits):
            grouped = benchmark.strain("groups", GROUPS)
            others = [benchmark.strain("no groups", NO_GROUPS), *map(benchmark.deepspeed, flags.peer)]
    for other in others:
        if any(not abs(a / b - 1) <= LOSS_TOLERANCE for a, b in zip(grouped.losses, other.losses, strict=True)):
            sys.exit(f"The two are not doing the same work:\n{grouped}\n{other}")
        print(f"Groups have {other.seconds / grouped.seconds:.1f} times the speed of {other.title}; the target is 2.")
    on_link = grouped.sent_bytes * 8 / (flags.megabits * 1e6)
    print(
        f"With groups, a step's bytes take {on_link:.2f} s on the link, "
        f"and slowing the link adds {grouped.seconds - unslowed.seconds:.2f} s to the step."
    )
    if flags.json:
        flags.json.write_text(json.dumps([asdict(each) for each in (unslowed, grouped, *others)], indent=1) + "\n")


if __name__ == "__main__":
    main()
