"""Runs clang-tidy on the translation units that a change can have affected.

When a unit passes, that is recorded under a hash of everything that it reads. No checkout on this machine then checks
the same unit again.
"""

import argparse
import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RECENT_SECONDS = 4 * 3600
# Clang does not know all of GCC's warning options, and libstdc++ 12 calls functions that it has itself deprecated.
IGNORED_WARNINGS = ["--extra-arg=-Wno-unknown-warning-option", "--extra-arg=-Wno-deprecated-declarations"]
# Before version 22, clang-tidy also analyses the system's headers, which takes three times as long.
TIDY = ["clang-tidy-22", "-p", str(ROOT / "build"), "--quiet", *IGNORED_WARNINGS]


@dataclass(frozen=True)
class Unit:
    source: Path
    command: list[str]
    inputs: list[Path]  # the source and all that it includes


def git(*arguments: str) -> str:
    """Returns the output of a git command, or an empty string if it fails."""
    done = subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, text=True, check=False)
    return done.stdout.strip() if done.returncode == 0 else ""


def base_commit() -> str:
    """Returns the commit where this branch left its upstream.

    If nothing is unpushed, it returns the last commit that is at least RECENT_SECONDS older than HEAD.
    """
    fork = git("merge-base", "HEAD", "@{upstream}") or git("merge-base", "HEAD", "origin/HEAD")
    if fork and fork != git("rev-parse", "HEAD"):
        return fork
    newest = int(git("log", "-1", "--format=%ct") or 0)
    return git("rev-list", "-1", f"--min-age={newest - RECENT_SECONDS}", "HEAD")


def changed_files() -> set[Path] | None:
    """Returns the files that have changed since the base commit, or None if every file must be checked."""
    base = base_commit()
    if not base:
        return None
    names = git("diff", "-z", "--name-only", base) + git("ls-files", "-z", "--others", "--exclude-standard")
    changed = {ROOT / name for name in names.split("\0")}
    return None if any(file.name == ".clang-tidy" for file in changed) else changed


def scan(entry: dict[str, str]) -> Unit:
    """Asks the compiler which files an entry of compile_commands.json reads."""
    command = shlex.split(entry["command"])
    output = command.index("-o")
    del command[output : output + 2]
    rule = subprocess.run([*command, "-M"], cwd=entry["directory"], stdout=subprocess.PIPE, text=True, check=False)
    if rule.returncode != 0:
        sys.exit(f"{entry['file']} does not compile")
    _target, *names = shlex.split(rule.stdout.replace("\\\n", " "))
    inputs = [Path(os.path.normpath(Path(entry["directory"], name))) for name in names]
    return Unit(Path(entry["file"]), command, inputs)


@functools.cache
def content_hash(file: Path) -> str:
    return hashlib.sha256(file.read_bytes().replace(bytes(ROOT), b"")).hexdigest()


@functools.cache
def settings(folder: Path) -> list[str]:
    return [subprocess.check_output([*TIDY, ask], cwd=folder, text=True) for ask in ("--version", "--dump-config")]


def fingerprint(unit: Unit) -> str:
    contents = (f"{file} {content_hash(file)}" for file in unit.inputs)
    parts = [*settings(unit.source.parent), *TIDY, *unit.command, *contents]
    return hashlib.sha256("\n".join(parts).replace(str(ROOT), "").encode()).hexdigest()


def check(unit: Unit, passes: Path) -> bool:
    record = passes / fingerprint(unit)
    if record.exists():
        return True
    done = subprocess.run([*TIDY, unit.source], capture_output=True, text=True, check=False)
    findings = f"\n{done.stdout}{done.stderr}" if done.returncode != 0 else ""
    print(f"clang-tidy {unit.source.relative_to(ROOT)}{findings}", flush=True)
    if done.returncode == 0:
        record.touch()
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passes", type=Path, required=True, help="the folder that remembers passes")
    parser.add_argument("--full", action="store_true", help="check every unit, changed or not")
    arguments = parser.parse_args()
    arguments.passes.mkdir(parents=True, exist_ok=True)

    database = json.loads((ROOT / "build/compile_commands.json").read_text())
    # Clang does not take nvcc's options, so .cu files are left to nvcc's warnings.
    entries = {entry["file"]: entry for entry in database if not entry["file"].endswith(".cu")}
    changed = None if arguments.full else changed_files()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        units = [unit for unit in pool.map(scan, entries.values()) if changed is None or changed & set(unit.inputs)]
        print(f"clang-tidy: {len(units)} of {len(entries)} units, less those that passed before", flush=True)
        results = list(pool.map(functools.partial(check, passes=arguments.passes), units))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
