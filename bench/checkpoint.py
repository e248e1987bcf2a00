"""Trains t5-small with strain and with DeepSpeed, and compares how long a checkpoint delays each of them.

Every step has the same records, so any time beyond a usual step's is caused by the checkpoint. When strain has finished
a checkpoint, its files are on the disk and have checksums. DeepSpeed leaves its files in the page cache.
"""

import argparse
import itertools
import statistics
from dataclasses import dataclass

import results
import trainers
import workloads

TARGET = 1 / 5
WARM_UP_STEPS = 2
SETTING = trainers.SETTINGS["zero2-offload-bf16"]


@dataclass(frozen=True)
class Cost:
    """The delays that one checkpoint causes, in seconds."""

    standstill: float  # the time between the end of the saved step and the start of the next
    pause: float  # how late that next step ends, which includes the effect of work in other threads
    lost: float  # how late the last step before the next checkpoint ends


def costs(run: trainers.Run, period: int) -> tuple[float, list[Cost]]:
    """Returns a usual step's time, measured before the first checkpoint, and the cost of each checkpoint."""
    ends = [line["time"] for line in run.metrics]
    usual = statistics.median(b - a for a, b in itertools.pairwise(ends[WARM_UP_STEPS - 1 : period]))
    found = []
    for saved in range(period - 1, len(ends) - period, period):
        late = ends[saved + 1] - ends[saved]
        standstill = late - run.metrics[saved + 1]["step_seconds"]
        found.append(Cost(standstill, late - usual, ends[saved + period] - ends[saved] - period * usual))
    return usual, found


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench checkpoint", description=__doc__)
    parser.add_argument("--checkpoints", type=int, default=5, help="the number of checkpoints to time in a run")
    parser.add_argument("--period", type=int, default=8, help="the number of steps between checkpoints")
    flags = parser.parse_args()
    if flags.checkpoints < 1 or flags.period <= WARM_UP_STEPS:
        parser.error(f"--checkpoints must be at least 1, and --period must be more than {WARM_UP_STEPS}")

    print(results.describe_machine(), f"t5-small, {SETTING.name}", sep="\n")
    workload = workloads.real_text(workloads.MODELS["t5"], steps=1, micro_batch_size=2)
    steps = (flags.checkpoints + 1) * flags.period
    row = "  {:<12}{:>8}{:>14}{:>10}{:>16}{:>14}".format
    print("\n" + row("", "step s", "standstill s", "pause s", "range", "all lost s"))
    pauses = {}
    for trainer in ("strain", "DeepSpeed"):
        run = trainers.launch(trainers.Job(trainer, SETTING, workload, steps, save_steps=flags.period))
        usual, found = costs(run, flags.period)
        each = [cost.pause for cost in found]
        pauses[trainer] = statistics.median(each)
        standstill = statistics.median(cost.standstill for cost in found)
        lost = statistics.median(cost.lost for cost in found)
        spread = f"{min(each):.2f} to {max(each):.2f}"
        print(row(trainer, f"{usual:.2f}", f"{standstill:.3f}", f"{pauses[trainer]:.3f}", spread, f"{lost:.2f}"))
    print(
        f"  strain's pause is {pauses['strain'] / pauses['DeepSpeed']:.2f} of DeepSpeed's; the target is {TARGET:.2f}"
    )


if __name__ == "__main__":
    main()
