"""Trains five models with strain and with DeepSpeed at its fastest, and compares speed, start-up time and memory.

Both get the same weights, batches, objective, dropout, launcher and cores, as 2 ranks with one core each. Timing starts
only after their losses agree. Their runs then alternate, so that a busy period on the machine affects both.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import contest
import results
from results import Row
from trainers import SETTINGS, WARM_UP_STEPS, Job, Run, Setting, launch, run_quickly
from workloads import MODELS, WORKLOADS


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench train", description=__doc__)
    parser.add_argument("--model", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--workload", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--steps", type=int, default=2, help=f"timed steps in a run, after {WARM_UP_STEPS} of warm-up")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each side")
    setting = "zeroN[-offload]-bf16|fp32"
    parser.add_argument("--strain", choices=SETTINGS, metavar=setting, default="zero2-bf16", help="strain's setting")
    others = parser.add_mutually_exclusive_group()
    others.add_argument("--peer", choices=SETTINGS, metavar=setting, help="DeepSpeed's setting; skips the search")
    others.add_argument("--alone", action="store_true", help="time only strain")
    parser.add_argument("--no-extras", action="store_true", help="skip DDP, and strain in DeepSpeed's setting")
    parser.add_argument("--json", type=Path, help="save the results to this file as they come, for bench/plot.py")
    flags = parser.parse_args()
    if min(flags.steps, flags.repeats) < 1:
        parser.error("--steps and --repeats must be at least 1")
    if flags.json and not flags.json.parent.is_dir():
        parser.error(f"--json: there is no folder {flags.json.parent}")
    return flags


def extras(ours: Setting, theirs: Setting) -> list[tuple[str, Setting]]:
    """Returns the extra runs, which are timed once at full length: strain in DeepSpeed's setting, and plain DDP."""
    return [("strain", theirs)] * (theirs != ours) + [("DDP", theirs)]


class Benchmark:
    def __init__(self, flags: argparse.Namespace) -> None:
        self.flags = flags
        self.steps = WARM_UP_STEPS + flags.steps
        self.machine = results.describe_machine()
        self.rows: dict[tuple[str, str, str, Setting], Row] = {}

    def measure(self, model: str, workload: str, job: Job, run: Callable[[Job], Run]) -> None:
        setting = job.setting.precision if job.trainer == "DDP" else job.setting.name
        row = Row(model, workload, job.trainer, setting, headline=run is launch)
        self.rows.setdefault((model, workload, job.trainer, job.setting), row).runs.append(run(job).figures())
        if self.flags.json:
            results.save(self.flags.json, self.machine, list(self.rows.values()))

    def run_model(self, model: str) -> None:
        flags, ours = self.flags, SETTINGS[self.flags.strain]
        workloads = {name: WORKLOADS[name](MODELS[model], self.steps) for name in flags.workload}
        print(f"\n{MODELS[model].name}, {MODELS[model].task}", flush=True)
        alternating, once = [("strain", ours)], []
        if not flags.alone:
            theirs = contest.prepare(MODELS[model], workloads, ours, SETTINGS.get(flags.peer))
            alternating.append(("DeepSpeed", theirs))
            once = [] if flags.no_extras else extras(ours, theirs)
        for name, workload in workloads.items():
            for trainer, setting in alternating * flags.repeats:
                self.measure(model, name, Job(trainer, setting, workload, self.steps), launch)
            for trainer, setting in once if name == "full" else []:
                self.measure(model, name, Job(trainer, setting, workload, self.steps), run_quickly)
            print(f"\n  {model} {name}: {workload.title}")
            results.print_table([row for row in self.rows.values() if (row.model, row.workload) == (model, name)])


def main() -> None:
    start = time.monotonic()
    benchmark = Benchmark(parse_flags())
    print(benchmark.machine)
    for model in benchmark.flags.model:
        benchmark.run_model(model)
    print(f"\nThat took {(time.monotonic() - start) / 60:.1f} minutes.")


if __name__ == "__main__":
    main()
