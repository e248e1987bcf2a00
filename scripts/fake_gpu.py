"""Runs a command on the stand-in GPU. It computes real values on the CPU, unless --count is given."""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LAUNCHES = ("launches", "matrix_products", "device_copies")


def size(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([MG])(?:i?B)?", text, re.IGNORECASE)
    if not match:
        raise argparse.ArgumentTypeError(f'"{text}" is not a size such as 80G or 512M')
    return int(float(match[1]) * 2 ** {"M": 20, "G": 30}[match[2].upper()])


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev fake-gpu", description=__doc__, allow_abbrev=False)
    parser.add_argument("--gpu", choices=("A100", "H100"), default="A100", help="the GPU model to imitate [A100]")
    parser.add_argument("--memory", type=size, default="80G", metavar="SIZE", help="each GPU's memory [80G]")
    parser.add_argument("--seed", type=int, default=0, help="decides the order in which streams and blocks run [0]")
    parser.add_argument("--count", type=Path, metavar="FILE", help="compute nothing, and write the totals as JSON")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help=argparse.SUPPRESS)
    parser.add_argument(
        "command", nargs=argparse.REMAINDER, help="build/bin and the project's Python come first on its PATH"
    )
    flags = parser.parse_args()
    flags.command = flags.command[1:] if flags.command[:1] == ["--"] else flags.command
    if not flags.command:
        parser.error("give a command, such as: strain selftest")
    return flags


def environment(flags: argparse.Namespace, *libraries: str) -> dict[str, str]:
    preloads = [str(flags.build / f"tests/lib/{name}.so") for name in libraries]
    return os.environ | {
        "PATH": os.pathsep.join([str(flags.build / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "LD_PRELOAD": ":".join(filter(None, [os.environ.get("LD_PRELOAD"), *preloads])),
        "FAKE_GPU_MODEL": flags.gpu,
        "FAKE_GPU_MEMORY": str(flags.memory),
        "FAKE_GPU_SEED": str(flags.seed),
    }


def summary(processes: list[dict[str, int]]) -> dict[str, int]:
    """Returns the largest value of each total in any process, so that it describes one GPU even with several ranks."""
    for totals in processes:
        totals["kernels"], totals["launches"] = totals.get("launches", 0), sum(totals.get(name, 0) for name in LAUNCHES)
    names = {"launches", "peak_allocated_bytes", "peak_reserved_bytes"}.union(*processes)
    largest = {name: max((totals.get(name, 0) for totals in processes), default=0) for name in sorted(names)}
    return largest | {"processes": len(processes)}


def count(flags: argparse.Namespace) -> int:
    """Runs the command without computing anything, writes the totals, and returns its exit status."""
    with flags.count.open("w") as result, tempfile.NamedTemporaryFile("r") as lines:
        variables = environment(flags, "dry_meter", "dry_cuda") | {"DRY_CUDA_TOTALS": lines.name}
        with subprocess.Popen(["env", "--", *flags.command], env=variables) as process:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # The terminal sends it to the command too.
            signal.signal(signal.SIGTERM, lambda number, _: process.send_signal(number))
        print(json.dumps(summary([json.loads(line) for line in lines]), indent=2), file=result)
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


def main() -> int:
    flags = parse_flags()
    try:
        if flags.count:
            return count(flags)
        os.execvpe("env", ["env", "--", *flags.command], environment(flags, "computing_cuda"))
    except OSError as error:
        sys.exit(f"dev: {error.filename}: {error.strerror}")


if __name__ == "__main__":
    sys.exit(main())
