"""Prints the training benchmark's results as tables, and saves them as the JSON file that plot.py reads."""

import json
import os
import re
import statistics
import subprocess
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path

from trainers import STRAIN
from workloads import RANKS

COLUMNS = {
    "step_seconds": ("step s", ".2f"),
    "tokens_per_second": ("tokens/s", ".0f"),
    "share_of_roof": ("of roof", ".0%"),
    "start_up_seconds": ("start-up s", ".1f"),
    "peak_mib": ("peak MiB", ".0f"),
    "last_step_faults": ("faults/step", ".0f"),
}
PEER_PACKAGES = ("torch", "deepspeed", "transformers", "trl", "peft")
RATIOS = ("step_seconds", "start_up_seconds", "peak_mib")


@dataclass
class Row:
    model: str
    workload: str
    trainer: str
    setting: str
    headline: bool  # whether this is one of the two main rows, which are timed alternately in fresh processes
    runs: list[dict[str, float]] = field(default_factory=list)

    def values(self, figure: str) -> list[float]:
        return [run[figure] for run in self.runs if figure in run]

    def median(self, figure: str) -> float:
        return statistics.median(self.values(figure))


def has_bf16_instructions() -> bool:
    return "bf16" in Path("/proc/cpuinfo").read_text()


def describe_machine(layout: str = f"{RANKS} ranks of one core") -> str:
    cpu = Path("/proc/cpuinfo").read_text()
    name = next(iter(re.findall(r"^model name\s*: (.*)", cpu, re.MULTILINE)), os.uname().machine)
    packages = ", ".join(f"{package} {version(package)}" for package in PEER_PACKAGES)
    return (
        f"{name}, {'with' if has_bf16_instructions() else 'without'} bf16 instructions; {layout}; "
        f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} CPUs\n"
        f"{subprocess.check_output([STRAIN, '--version'], text=True).splitlines()[0]}, {packages}"
    )


def print_table(rows: list[Row]) -> None:
    """Prints the rows of one workload.

    Each ratio compares a row with strain's row for the same setting, or with strain's main row if there is none.
    """
    line = "  {:<48}{:>8}{:>17}{:>10}{:>9}{:>12}{:>10}{:>13}   {}".format
    step_title, *titles = (title for title, _ in COLUMNS.values())
    print(line("", step_title, "range (runs)", *titles, "over strain's: step, start-up, memory"))
    ours = {row.setting: row for row in rows if row.trainer == "strain"}
    for row in rows:
        step, *cells = (format(row.median(key), spec) if row.values(key) else "" for key, (_, spec) in COLUMNS.items())
        seconds = row.values("step_seconds")
        spread = f"{min(seconds):.2f}-{max(seconds):.2f} ({len(seconds)})"
        base = rows[0] if row.headline else ours.get(row.setting, rows[0])
        ratios = [f"{row.median(key) / base.median(key):.2f}x" for key in RATIOS if row.values(key) and row is not base]
        print(line(f"{row.trainer} {row.setting}", step, spread, *cells, " ".join(ratios)).rstrip(), flush=True)


def save(file: Path, machine: str, rows: list[Row]) -> None:
    file.write_text(
        json.dumps({"machine": machine, "rows": [asdict(row) for row in rows if row.runs]}, indent=1) + "\n"
    )


def load(file: Path) -> list[Row]:
    return [Row(**row) for row in json.loads(file.read_text())["rows"]]
