"""Times `srun --deepspeed true` against `srun --mpi=pmix true` on a private cluster, and placement on a large machine.

The two kinds of step alternate inside one allocation, with one task per node, so that both meet the same conditions.
All nodes share this machine's cores, so work that a real cluster does in parallel adds up here.
"""

import argparse
import contextlib
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CLUSTER = ROOT / "tests/cluster/cluster.sh"
PLAIN, WITH_PLUGIN = "--mpi=pmix", "--deepspeed"


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def milliseconds(*command: str | Path) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return (time.perf_counter() - start) * 1000


def spread(times: list[float]) -> str:
    low, median, high = statistics.quantiles(times, n=4)
    return f"{median:.1f} ({low:.1f}-{high:.1f})"


@contextlib.contextmanager
def cluster(nodes: int, plugin: Path, recorded: bool) -> Iterator[list[str]]:
    """Starts a private cluster, and yields the command prefix that runs a program on its login host."""
    with tempfile.TemporaryDirectory(prefix="strain-launch-") as folder:
        state, line = f"{folder}/cluster", f"optional {plugin}"
        if recorded:
            output("lstopo-no-graphics", f"{folder}/node.xml")
            line += f" topology={folder}/node.xml"
        subprocess.run([CLUSTER, "up", state, str(nodes), line], check=True)
        try:
            yield [str(CLUSTER), "run", state]
        finally:
            subprocess.run([CLUSTER, "down", state], check=True)


def time_steps(login: list[str], nodes: int, repeats: int) -> dict[str, list[float]]:
    # The loop runs inside the allocation, so that entering the cluster is not timed.
    script = f"""
        for ((i = 0; i <= {repeats}; i++)); do
            for option in {PLAIN} {WITH_PLUGIN}; do
                start=$EPOCHREALTIME
                srun $option true
                ((i == 0)) || echo "$option $start $EPOCHREALTIME"
                sleep 0.1 # This lets the step's daemons finish.
            done
        done"""
    times: dict[str, list[float]] = {PLAIN: [], WITH_PLUGIN: []}
    for line in output(*login, "salloc", "--quiet", f"--nodes={nodes}", "bash", "-ec", script).splitlines():
        option, start, end = line.split()
        times[option].append((float(end) - float(start)) * 1000)
    return times


def controller_requests(login: list[str], nodes: int, option: str) -> int:
    """Returns how many requests for information one step sends to slurmctld, as sdiag counts them."""
    output(*login, "sdiag", "--reset")
    output(*login, "srun", f"--nodes={nodes}", option, "true")
    counts = re.findall(r"REQUEST_\w*(?:INFO|LAYOUT).* count:(\d+)", output(*login, "sdiag"))
    return sum(map(int, counts))


def report_launches(plugin: Path, sizes: list[int], repeats: int, recorded: bool) -> None:
    with cluster(max(sizes), plugin, recorded) as login:
        if output(*login, "srun", WITH_PLUGIN, "printenv", "WORLD_SIZE").strip() != "1":
            raise SystemExit(f"{plugin} has no effect")
        print(f"Step launch in ms, median (quartiles) of {repeats}, on {len(os.sched_getaffinity(0))} CPUs")
        print(f"{'nodes':>5}  {PLAIN:>24}  {WITH_PLUGIN:>24}  {'ratio':>5}  {'added ms':>8}  added controller calls")
        for nodes in sizes:
            times = time_steps(login, nodes, repeats)
            plain, ours = (statistics.median(times[option]) for option in (PLAIN, WITH_PLUGIN))
            calls = controller_requests(login, nodes, WITH_PLUGIN) - controller_requests(login, nodes, PLAIN)
            print(
                f"{nodes:5}  {spread(times[PLAIN]):>24}  {spread(times[WITH_PLUGIN]):>24}  {ours / plain:5.2f}"
                f"  {ours - plain:8.1f}  {calls}",
                flush=True,
            )


def report_placement(strainctl: Path, repeats: int) -> None:
    with tempfile.NamedTemporaryFile("w", suffix=".xml") as topology:
        topology.write(output(ROOT / "tests/cluster/topology.sh", "pack:2 numa:4 l3:2 core:8 pu:2", "1"))
        topology.flush()
        times = [milliseconds(strainctl, "map", "--topology", topology.name, "--tasks", "8") for _ in range(repeats)]
    print(f"strainctl map for 256 threads and 8 GPUs, with process start and reading the XML: {spread(times)} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder")
    parser.add_argument("--nodes", type=int, nargs="+", default=[2, 4, 8, 16, 32])
    parser.add_argument("--repeats", type=int, default=15)
    parser.add_argument("--recorded", action="store_true", help="give the plugin its topology= setting")
    flags = parser.parse_args()
    if flags.repeats < 2:
        parser.error("--repeats must be at least 2")
    os.environ["LC_ALL"] = "C"  # bash writes EPOCHREALTIME with the locale's decimal point
    report_launches(flags.build.resolve() / "lib/spank_strain.so", flags.nodes, flags.repeats, flags.recorded)
    report_placement(flags.build / "bin/strainctl", flags.repeats)


if __name__ == "__main__":
    main()
