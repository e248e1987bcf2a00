"""Times parts of a training step on 2 ranks with one core each.

It compares the AdamW pass with the limit that memory bandwidth sets (the roofline), t5-small's optimizer phase with
DeepSpeed's, and the collectives with Gloo's. Each time is the median for the slower rank.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import contest
import results
import trainers
from workloads import MODELS

Timings = dict[str, list[float]]

ADAM_NUMELS = [30_000_000, 120_000_000]
ADAM_BYTES = 28  # Per element, AdamW reads and writes three fp32 values, reads one bf16 and writes one.
T5_SMALL_UNITS = [16_449_536] + [3_146_752] * 6 + [4_195_840] * 6
# Each case is the number of bf16 elements in the whole buffer, and the number of calls in one timing.
COLLECTIVES = [(2**15, 50), (2**19, 20), (2**22, 4), (2**26, 1)]


def ours(**cases: object) -> Timings:
    """Runs the cases in parts_bench, which is strain's side."""
    command = [*trainers.MPIRUN, str(trainers.ROOT / "build/bench/parts_bench"), json.dumps(cases)]
    done = subprocess.run(
        command, env=os.environ | trainers.ENVIRONMENT, input="", stdout=subprocess.PIPE, text=True, check=False
    )
    if done.returncode != 0:
        sys.exit("parts_bench failed")
    timings: Timings = json.loads(done.stdout)
    return timings


def theirs(folder: Path, measure: Callable[[], Timings]) -> Timings:
    """Runs `measure` on DeepSpeed's ranks, and returns rank 0's result."""

    def work() -> None:
        timings = measure()
        (folder / f"rank{os.environ['RANK']}.json").write_text(json.dumps(timings))

    trainers.on_forked_peer(folder, work)
    timings: Timings = json.loads((folder / "rank0.json").read_text())
    return timings


def milliseconds(seconds: list[float], calls: int = 1) -> str:
    median, least, most = (1e3 * pick(seconds) / calls for pick in (statistics.median, min, max))
    digits = 1 if median >= 10 else 3
    return f"{median:.{digits}f} ({least:.{digits}f}-{most:.{digits}f})"


def ratio(above: list[float], below: list[float]) -> float:
    return statistics.median(above) / statistics.median(below)


def adam(repeats: int, _: Path) -> None:
    row = "  {:<18}{:>24}{:>8}{:>24}{:>8}{:>10}".format
    print("\nThe AdamW pass, on both ranks at once; the target is 90% of the roof")
    print(row("elements a rank", "AdamW, ms", "GB/s", "roof, ms", "GB/s", "of roof"))
    timings = ours(repeats=repeats, adam=ADAM_NUMELS)
    for numel in ADAM_NUMELS:
        kernel, roof = timings[f"adam {numel}"], timings[f"roof {numel}"]
        rates = [f"{ADAM_BYTES * numel / statistics.median(each) / 1e9:.1f}" for each in (kernel, roof)]
        share = f"{ratio(roof, kernel):.0%}"
        print(row(f"{numel // 10**6}M", milliseconds(kernel), rates[0], milliseconds(roof), rates[1], share))


def optimizer(repeats: int, folder: Path) -> None:
    import peer_parts

    row = "  {:<36}{:>24}{:>16}".format
    print("\nThe optimizer phase of t5-small: norm, clipping, AdamW and all-gather; the target is 3x")
    print(row("", "ms", "over strain's"))
    timings = ours(repeats=repeats, units=T5_SMALL_UNITS)
    for name, seconds in timings.items():
        print(row(f"strain bf16, {name}", milliseconds(seconds), "").rstrip())
    for setting in contest.CANDIDATES:
        job = trainers.Job("DeepSpeed", setting, contest.sample(MODELS["t5"]), 1 + min(repeats, 5))
        seconds = theirs(folder, partial(peer_parts.engine_steps, job.write(folder)))["step"]
        same_work = timings["phase without all-gather" if setting.stage == 3 else "phase"]
        print(row(f"DeepSpeed {setting.name}", milliseconds(seconds), f"{ratio(seconds, same_work):.1f}x"), flush=True)
    print(
        "  DeepSpeed's is engine.step(). Stage 3 gathers elsewhere, so it is compared with strain without all-gather."
    )
    print("  With offload, it widens the gradients and takes their norm in the backward pass, which is not counted.")


def collectives(repeats: int, folder: Path) -> None:
    import peer_parts

    row = "  {:<16}{:>9}{:>24}{:>24}{:>7}{:>24}{:>7}  {}".format
    print("\nCollectives on bf16: Gloo's own call, and the fastest way to do its job with Gloo; the target is 2x")
    print(row("", "KiB", "strain, ms", "Gloo's own, ms", "", "Gloo's fastest, ms", "", "").rstrip())
    for numel, calls in COLLECTIVES:
        timings = ours(repeats=repeats, collectives=[(numel, calls)])
        gloo = theirs(folder, partial(peer_parts.collectives, numel, calls, repeats))
        for name in ("reduce-scatter", "all-gather", "all-reduce"):
            mine, ways = timings[f"{name} {numel}"], [way for way in gloo if way.startswith(name)]
            best = min(ways, key=lambda way: statistics.median(gloo[way]))
            cells = [milliseconds(mine, calls)]
            for way in (ways[0], best):
                cells += [milliseconds(gloo[way], calls), f"{ratio(gloo[way], mine):.1f}x"]
            print(row(name, numel // 512, *cells, best.partition(": ")[2]), flush=True)


PARTS = {"adam": adam, "optimizer": optimizer, "collectives": collectives}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench parts", description=__doc__)
    parser.add_argument("--part", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--repeats", type=int, default=11, help="repeats of each timing; at most 5 for DeepSpeed")
    flags = parser.parse_args()
    if flags.repeats < 1:
        parser.error("--repeats must be at least 1")
    print(results.describe_machine())
    for name in flags.part:
        with tempfile.TemporaryDirectory(prefix="strain-bench-") as folder:
            PARTS[name](flags.repeats, Path(folder))


if __name__ == "__main__":
    main()
