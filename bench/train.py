"""Trains five models with strain and with DeepSpeed, and three adapters with strain and with TRL.

The peer runs at the fastest setting that a search finds. Both sides get the same weights, batches, objective, dropout,
launcher and cores, as 2 ranks with one core each. Timing starts only after their losses agree. Their runs then
alternate, so that a busy period on the machine affects both. The figures are speed, the share of the cores' GEMM roof
that useful FLOPs reach, start-up time and memory.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import contest
import gemm_roof
import results
import useful_flops
from results import Row
from trainers import SETTINGS, WARM_UP_STEPS, Job, Run, Setting, launch, run_quickly
from useful_flops import Step
from workloads import MODELS, RANKS, WORKLOADS


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench train", description=__doc__)
    parser.add_argument("--model", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument(
        "--workload", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), help="adapters always train on text"
    )
    parser.add_argument("--steps", type=int, default=10, help=f"timed steps in a run, after {WARM_UP_STEPS} of warm-up")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each side")
    parser.add_argument("--layers", type=int, help="keep only this many of each model's layers, for a quick trial")
    setting = "zeroN[-offload]-bf16|fp32"
    parser.add_argument("--strain", choices=SETTINGS, metavar=setting, default="zero2-bf16", help="strain's setting")
    others = parser.add_mutually_exclusive_group()
    others.add_argument("--peer", choices=SETTINGS, metavar=setting, help="the peer's stage and precision")
    others.add_argument("--alone", action="store_true", help="time only strain")
    parser.add_argument(
        "--batches",
        nargs="+",
        choices=contest.BATCHES,
        default=contest.BATCHES,
        help="the forms of real text that the peer tries: padded, or one row whose attention is masked or split",
    )
    parser.add_argument(
        "--compile",
        nargs="+",
        choices=contest.COMPILED,
        default=contest.COMPILED,
        help="what the peer tries torch.compile on; a whole model takes minutes to compile",
    )
    parser.add_argument("--no-extras", action="store_true", help="skip DDP, and strain in DeepSpeed's setting")
    parser.add_argument("--json", type=Path, help="save the results to this file as they come, for bench/plot.py")
    flags = parser.parse_args()
    if min(flags.steps, flags.repeats, 1 if flags.layers is None else flags.layers) < 1:
        parser.error("--steps, --repeats and --layers must be at least 1")
    if flags.json and not flags.json.parent.is_dir():
        parser.error(f"--json: there is no folder {flags.json.parent}")
    return flags


def extras(ours: Setting, theirs: Setting) -> list[tuple[str, Setting]]:
    """Returns the extra runs, which are timed once at full length: strain in DeepSpeed's setting, and plain DDP."""
    same = Setting(theirs.stage, theirs.offload, theirs.precision)
    return [("strain", same)] * (same != ours) + [("DDP", theirs)]


class Benchmark:
    def __init__(self, flags: argparse.Namespace) -> None:
        self.flags = flags
        self.steps = WARM_UP_STEPS + flags.steps
        self.machine = results.describe_machine()
        self.roof = gemm_roof.measure(RANKS, results.has_bf16_instructions())
        self.machine += (
            f"\nthe GEMM roof of both cores is {self.roof.flops_per_second / 1e9:.0f} GFLOP/s ({self.roof.way})"
        )
        self.rows: dict[tuple[str, str, str, Setting], Row] = {}

    def measure(self, names: tuple[str, str], job: Job, run: Callable[[Job], Run], steps: list[Step]) -> None:
        done = run(job)
        if [line["tokens"] for line in done.metrics] != [step.tokens for step in steps]:
            sys.exit(f"{job.trainer} did not train on the tokens whose FLOPs were counted:\n{done.metrics}\n{steps}")
        figures = done.figures()
        flops = statistics.mean(step.flops for step in steps[WARM_UP_STEPS:])
        figures["share_of_roof"] = flops / figures["step_seconds"] / self.roof.flops_per_second
        row = Row(*names, job.trainer, job.setting.name_for(job.trainer), headline=run is launch)
        self.rows.setdefault((*names, job.trainer, job.setting), row).runs.append(figures)
        if self.flags.json:
            results.save(self.flags.json, self.machine, list(self.rows.values()))

    def run_model(self, key: str) -> None:
        flags, ours = self.flags, SETTINGS[self.flags.strain]
        model = replace(MODELS[key], layers=flags.layers)
        names = ["text"] if model.has_adapter else flags.workload
        workloads = {
            name: WORKLOADS[name](model, max(self.steps, WARM_UP_STEPS + contest.TRIAL_STEPS)) for name in names
        }
        print(f"\n{model.title}", flush=True)
        choices = contest.Choices(SETTINGS.get(flags.peer), flags.batches, flags.compile, self.steps)
        theirs = {} if flags.alone else contest.prepare(model, workloads, ours, choices)
        for name, workload in workloads.items():
            with tempfile.TemporaryDirectory(prefix="strain-bench-") as folder:
                steps = useful_flops.steps_of(workload, self.steps, Path(folder))
            alternating = [("strain", ours)] + ([(model.peer, theirs[name])] if theirs else [])
            for trainer, setting in alternating * flags.repeats:
                self.measure((key, name), Job(trainer, setting, workload, self.steps), launch, steps)
            for trainer, setting in (
                extras(ours, theirs[name]) if theirs and name == "full" and not flags.no_extras else []
            ):
                self.measure((key, name), Job(trainer, setting, workload, self.steps), run_quickly, steps)
            print(f"\n  {key} {name}: {workload.title}")
            results.print_table([row for row in self.rows.values() if (row.model, row.workload) == (key, name)])


def main() -> None:
    start = time.monotonic()
    benchmark = Benchmark(parse_flags())
    print(benchmark.machine)
    for model in benchmark.flags.model:
        benchmark.run_model(model)
    print(f"\nThat took {(time.monotonic() - start) / 60:.1f} minutes. The load average is {os.getloadavg()[0]:.1f}.")


if __name__ == "__main__":
    main()
