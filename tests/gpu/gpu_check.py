"""Compares strain on one GPU with strain on the CPU: python gpu_check.py BUNDLE. See docs/gpu.md."""

import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import tiny_t5
import torch

STEPS = 12
RATE = 1e-3

# The devices add in different orders. On the CPU, the unfused operators that a GPU uses move this model's curves by
# 2e-6, and a 5% change of the learning rate by 4e-2.
FP32_TOLERANCE = 1e-4

# In bf16 each device's curve strays from the fp32 one. The tolerance is this many times the CPU's own largest error,
# as measured in the same run; on the CPU, the unfused operators take up one of them.
BF16_MARGIN = 4

Curve = list[float]


class CheckFailed(Exception):
    pass


def distance(curve: Curve, reference: Curve) -> float:
    """The largest relative difference; infinite if a value is not a number."""
    errors = [abs(value / expected - 1) for value, expected in zip(curve, reference, strict=True)]
    return max(errors) if all(map(math.isfinite, errors)) else math.inf


def require_close(curve: Curve, reference: Curve, tolerance: float) -> str:
    error = distance(curve, reference)
    text = f"differs by {error:.1e}, of {tolerance:.1e} allowed"
    if error > tolerance:
        gpu, cpu = (" ".join(f"{value:.6g}" for value in values) for values in (curve, reference))
        raise CheckFailed(f"{text}\n  GPU {gpu}\n  CPU {cpu}")
    return text


class Checks:
    """Each public method is one check: it returns what it found, or raises CheckFailed."""

    def __init__(self, bundle: Path, work: Path) -> None:
        self.bundle, self.work = bundle, work
        self.records = work / "records.jsonl"
        tiny_t5.write(work)
        package = Path(torch.__file__).parent
        folders = [package / "lib", *sorted(package.parent.glob("nvidia/*/lib")), bundle / "lib"]
        self.library_path = ":".join(filter(None, [*map(str, folders), os.environ.get("LD_LIBRARY_PATH")]))
        self.train = cache(self._train)

    def _run(self, program: str, *arguments: object) -> str:
        command = [str(self.bundle / "bin" / program), *map(str, arguments)]
        # The model is too small to gain from threads.
        environment = {**os.environ, "LD_LIBRARY_PATH": self.library_path, "OMP_NUM_THREADS": "1"}
        try:
            done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        except subprocess.TimeoutExpired as late:
            raise CheckFailed(str(late)) from None
        if done.returncode != 0:
            raise CheckFailed(f"{' '.join(command)} ended with {done.returncode}\n{done.stdout}{done.stderr}".strip())
        return done.stdout

    def _train(self, *flags: str) -> Path:
        output = Path(tempfile.mkdtemp(dir=self.work))
        given = {
            "task": "summarization",
            "config_name": self.work,
            "tokenizer_name": self.work,
            "train_file": self.records,
            "output_dir": output,
            "max_steps": STEPS,
            "learning_rate": RATE,
            "weight_decay": 0.1,
            "zero_stage": 2,
            "logging_steps": 1,
        }
        said = self._run("strain", "train", *(f"--{name}={value}" for name, value in given.items()), *flags)
        if "--use_cpu" not in flags and "nccl" not in said:
            raise CheckFailed(f"it did not run on the GPU\n{said}")
        return output

    def _curve(self, *flags: str) -> Curve:
        """The losses, then the gradient norms."""
        steps = [json.loads(line) for line in (self.train(*flags) / "metrics.jsonl").read_text().splitlines()]
        if len(steps) != STEPS:
            raise CheckFailed(f"it logged {len(steps)} steps of {STEPS}")
        return [math.nan if step[name] is None else step[name] for name in ("loss", "grad_norm") for step in steps]

    def collectives(self) -> str:
        said = self._run("collective_suite").strip()
        if "nccl" not in said:
            raise CheckFailed(f"it did not run on the GPU: {said}")
        return said

    def sensitivity(self) -> str:
        error = distance(self._curve("--use_cpu", f"--learning_rate={RATE * 1.05}"), self._curve("--use_cpu"))
        if error <= FP32_TOLERANCE:
            raise CheckFailed(f"it differs by only {error:.1e}, so the comparisons prove little")
        return f"differs by {error:.1e}, and would be caught"

    def training(self, *flags: str) -> str:
        reference = self._curve("--use_cpu", *flags)
        tolerance = FP32_TOLERANCE
        if "--bf16" in flags:
            exact = self._curve("--use_cpu", *(flag for flag in flags if flag != "--bf16"))
            tolerance = BF16_MARGIN * distance(reference, exact)
        return require_close(self._curve(*flags), reference, tolerance)

    def evaluation(self) -> str:
        """Of the GPU's export, against the CPU's on the CPU."""

        def loss(*device: str) -> float:
            model = ("--model_name_or_path", self.train(*device), "--validation_file", self.records)
            result = json.loads(self._run("strain", "evaluate", "--task=summarization", "--json", *model, *device))
            return math.nan if result["loss"] is None else float(result["loss"])

        return require_close([loss()], [loss("--use_cpu")], FP32_TOLERANCE)

    def generation(self) -> str:
        model = self.train("--use_cpu", "--max_steps=200", "--learning_rate=3e-3")
        prompts = [f"--prompt={json.loads(line)['text']}" for line in self.records.read_text().splitlines()[:4]]
        command = ("strain", "generate", "--model_name_or_path", model, *prompts)
        on_gpu, on_cpu = self._run(*command), self._run(*command, "--use_cpu")
        if on_gpu != on_cpu or not on_cpu.split():
            raise CheckFailed(f"GPU {on_gpu!r}, CPU {on_cpu!r}")
        return f"the same {len(on_cpu.split())} words"


def list_checks(checks: Checks) -> dict[str, Callable[[], str]]:
    trainings = [
        (),
        ("--offload=cpu",),
        ("--gradient_accumulation_steps=2", "--gradient_checkpointing"),
        ("--bf16",),
        ("--bf16", "--offload=cpu"),
        ("--bf16", "--gradient_accumulation_steps=2"),
    ]
    return {
        "collectives": checks.collectives,
        "control: a learning rate 5% off, on the CPU": checks.sensitivity,
        **{" ".join(("train", *flags)): partial(checks.training, *flags) for flags in trainings},
        "export and evaluate": checks.evaluation,
        "generate": checks.generation,
    }


def main(bundle: Path) -> int:
    print(f"{torch.cuda.get_device_name(0)}, torch {torch.__version__}")
    failures = 0
    with tempfile.TemporaryDirectory(prefix="strain-gpu-check-") as work:
        checks = list_checks(Checks(bundle, Path(work)))
        for name, check in checks.items():
            try:
                print(f"ok      {name}: {check()}", flush=True)
            except CheckFailed as failure:
                print(f"FAILED  {name}: {failure}", flush=True)
                failures += 1
    print(f"gpu-check {'FAILED' if failures else 'passed'}: {len(checks) - failures} of {len(checks)} checks hold")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
