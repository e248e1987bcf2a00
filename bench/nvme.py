"""Trains a T5 whose training state is more than three times the memory that the process is allowed.

The optimizer and the parameters are offloaded to a folder. The trainer learns the limit from the variable that Slurm
would set. The benchmark watches its peak resident memory, and kills it and fails if that exceeds the limit.
"""

import argparse
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
STRAIN = str(ROOT / "build/bin/strain")
MIB = 1 << 20
ALLOWED_MIB = 512
STATE_BYTES_PER_PARAMETER = 16
IO_COUNTERS = ("read_bytes", "write_bytes")  # These count the drive's traffic, not the page cache's.
SHAPE = {"d_model": 512, "d_kv": 64, "num_heads": 8, "d_ff": 1024, "num_layers": 24, "feed_forward_proj": "relu"}


def prepare(folder: Path, steps: int) -> list[str]:
    """Writes the model's shape, the data and the configuration, and returns the trainer's flags."""
    subprocess.run([sys.executable, ROOT / "tests/gpu/tiny_t5.py", folder], check=True)
    shape = folder / "config.json"
    shape.write_text(json.dumps(json.loads(shape.read_text()) | SHAPE))
    drive = {"device": "nvme", "nvme_path": str(folder)}
    zero = {"stage": 3, "offload_optimizer": drive, "offload_param": drive}
    (folder / "ds.json").write_text(json.dumps({"zero_optimization": zero}))
    flags = ["--task=summarization", f"--config_name={folder}", f"--tokenizer_name={folder}"]
    flags += [f"--train_file={folder}/records.jsonl", "--max_train_samples=2", "--per_device_train_batch_size=2"]
    flags += ["--max_source_length=96", "--max_target_length=16", f"--deepspeed={folder}/ds.json", "--bf16"]
    flags += ["--gradient_checkpointing", "--use_cpu", f"--max_steps={steps}", "--logging_steps=1"]
    return [*flags, f"--output_dir={folder}/out"]


def counters(pid: int) -> dict[str, float]:
    """Returns the kernel's memory and I/O counters for a process, and the time of the reading."""
    text = Path(f"/proc/{pid}/status").read_text() + Path(f"/proc/{pid}/io").read_text()
    return {name: float(value) for name, value in re.findall(r"^(\w+):\s+(\d+)", text, re.M)} | {"time": time.time()}


def watch(command: list[str]) -> tuple[list[dict[str, float]], float]:
    """Runs the trainer. Returns readings of its counters, and its peak resident MiB."""
    pid = os.posix_spawn(command[0], command, os.environ | {"SLURM_MEM_PER_NODE": str(ALLOWED_MIB)})
    readings = []
    while True:
        ended, status, usage = os.wait4(pid, os.WNOHANG)
        if ended:
            break
        readings.append(counters(pid))
        if readings[-1].get("VmHWM", 0) / 1024 > ALLOWED_MIB:
            os.kill(pid, signal.SIGKILL)
        time.sleep(0.05)
    peak_mib = usage.ru_maxrss / 1024
    if peak_mib > ALLOWED_MIB:
        sys.exit(f"The trainer took {peak_mib:.0f} MiB, and is allowed {ALLOWED_MIB}")
    if status != 0:
        sys.exit("The trainer failed")
    return readings, peak_mib


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench nvme", description=__doc__)
    parser.add_argument("--folder", type=Path, default=ROOT / "build", help="where to offload; needs 2.5 GiB")
    parser.add_argument("--steps", type=int, default=4, help="steps to time, after one of warm-up")
    options = parser.parse_args()
    if options.steps < 1 or not options.folder.is_dir():
        parser.error("--steps must be at least 1, and --folder must exist")

    with tempfile.TemporaryDirectory(prefix="strain-bench-", dir=options.folder) as name:
        flags = prepare(Path(name), 1 + options.steps)
        plan = json.loads(subprocess.check_output([STRAIN, "plan", "--json", *flags], stderr=subprocess.DEVNULL))
        readings, peak_mib = watch([STRAIN, "train", "--save_strategy=no", *flags])
        steps = [json.loads(line) for line in Path(name, "out/metrics.jsonl").read_text().splitlines()]
    if not steps[-1]["loss"] < steps[0]["loss"]:
        sys.exit("The loss did not fall")

    state_mib = plan["parameters"] * STATE_BYTES_PER_PARAMETER / MIB
    planned_mib = (plan["device_bytes_per_rank"] + plan["host_bytes_per_rank"]) / MIB
    seconds = [step["step_seconds"] for step in steps[1:]]
    first, *_, last = (reading for reading in readings if steps[0]["time"] <= reading["time"] <= steps[-1]["time"])
    read, written = ((last[key] - first[key]) / MIB / (last["time"] - first["time"]) for key in IO_COUNTERS)
    print(f"\nstate   {state_mib:.0f} MiB, {state_mib / ALLOWED_MIB:.1f} times the {ALLOWED_MIB} MiB allowed")
    print(f"peak    {peak_mib:.0f} MiB resident (watched, not a cgroup); the plan is {planned_mib:.0f} and the program")
    print(f"step    {statistics.median(seconds):.2f} s ({min(seconds):.2f}-{max(seconds):.2f}, {len(seconds)} steps)")
    print(f"disk    {read:.0f} MiB/s read and {written:.0f} MiB/s written")
    print(f"load    {os.getloadavg()[0]:.1f} on {os.cpu_count()} CPUs")


if __name__ == "__main__":
    main()
