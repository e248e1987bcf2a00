"""Runs the programs of ./dev gpu-check's bundle, all within one time limit."""

import json
import os
import subprocess
import time
from collections.abc import Sequence
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

# The check may take ten minutes. This leaves one of them for starting Python.
ALLOWED_SECONDS = 540


class CheckFailed(Exception):
    pass


class Bundle:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.deadline = time.monotonic() + ALLOWED_SECONDS
        packages = Path(str(distribution("torch").locate_file("")))
        folders = [packages / "torch/lib", *sorted(packages.glob("nvidia/*/lib")), folder / "lib"]
        self.library_path = ":".join(filter(None, [*map(str, folders), os.environ.get("LD_LIBRARY_PATH")]))

    def run(self, *words: object, seconds: float = 120, **variables: str) -> str:
        """Returns the command's output. Raises CheckFailed if the command fails or runs out of time."""
        command = list(map(str, words))
        limit = min(seconds, self.deadline - time.monotonic())
        if limit < 1:
            raise CheckFailed("no time was left for it")
        done = subprocess.run(
            ["timeout", "--kill-after=5", f"{limit:.0f}", *command],  # timeout also ends the command's children.
            env=os.environ | variables,
            input="",
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            end = f"took over {limit:.0f} s" if done.returncode == 124 else f"ended with {done.returncode}"
            raise CheckFailed(f"{' '.join(command)} {end}\n{done.stdout}{done.stderr[-2000:]}".strip())
        return done.stdout

    def strain(self, *arguments: object, under: Sequence[str] = (), seconds: float = 120, **variables: str) -> str:
        """Runs strain, `under` another command if one is given."""
        program = self.folder / "bin/strain"
        return self.run(*under, program, *arguments, seconds=seconds, LD_LIBRARY_PATH=self.library_path, **variables)


def read_metrics(output: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (output / "metrics.jsonl").read_text().splitlines()]
