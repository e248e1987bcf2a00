"""Compares strain on one GPU with strain on the CPU: python gpu_check.py BUNDLE [OPTION]."""

import argparse
import json
import math
import os
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

import causal_models
import tiny_t5
from bundle import Bundle, CheckFailed, read_metrics
from gpu_benchmark import Benchmark, llama_1b, lora_8b, run_a, run_b

MOST_AT_ONCE = 8
STEPS = 12
RATE = 1e-3

# The two devices add in different orders. For scale: on the CPU, switching to the unfused operators that a GPU uses
# moves this model's curves by 2e-6, and a 5% change of the learning rate moves them by 4e-2.
FP32_TOLERANCE = 1e-4

# In 16 bits, each device's curve deviates from the fp32 one. The tolerance is this multiple of the CPU's own largest
# deviation, which the same run measures. On the CPU, the unfused operators alone move the curve by about one such
# deviation.
HALF_MARGIN = 4
HALF_PRECISIONS = {"--bf16", "--fp16"}

Curve = list[float]


def distance(curve: Curve, reference: Curve) -> float:
    """Returns the largest relative difference, or infinity if a value is not a number."""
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
    """Each check returns a description of what it found, or raises CheckFailed."""

    def __init__(self, bundle: Bundle, work: Path) -> None:
        self.work = work
        self.records = work / "records.jsonl"
        tiny_t5.write(work)
        causal_models.write(work)
        # The model is too small to gain from threads.
        self.strain = partial(bundle.strain, OMP_NUM_THREADS="1")
        self.train = cache(self._train)

    def config(self, name: str, content: object) -> str:
        """Writes a DeepSpeed configuration, and returns the flag that selects it."""
        (self.work / name).write_text(json.dumps(content))
        return f"--deepspeed={self.work / name}"

    def _train(self, *flags: str) -> Path:
        """Trains the tiny T5, and returns the output folder. The given flags come last, so they override the rest."""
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
        if any(flag.startswith("--train_file") for flag in flags):
            del given["train_file"]  # A second one would add its records to these.
        printed = self.strain("train", *(f"--{name}={value}" for name, value in given.items()), *flags)
        if "--use_cpu" not in flags and "nccl" not in printed:
            raise CheckFailed(f"it did not run on the GPU\n{printed}")
        return output

    def _curve(self, *flags: str) -> Curve:
        """Returns the losses of all steps, followed by their gradient norms."""
        steps = read_metrics(self.train(*flags))
        expected = causal_models.STEPS if "--task=clm" in flags else STEPS
        if len(steps) != expected:
            raise CheckFailed(f"it logged {len(steps)} steps of {expected}")
        return [math.nan if step[name] is None else step[name] for name in ("loss", "grad_norm") for step in steps]

    def selftest(self) -> str:
        printed = self.strain("selftest", seconds=300).strip()
        if "nccl" not in printed:
            raise CheckFailed(f"it did not run on the GPU\n{printed}")
        return printed.replace("\n", "\n  ")

    def sensitivity(self) -> str:
        error = distance(self._curve("--use_cpu", f"--learning_rate={RATE * 1.05}"), self._curve("--use_cpu"))
        if error <= FP32_TOLERANCE:
            raise CheckFailed(f"it differs by only {error:.1e}, so the comparisons prove little")
        return f"differs by {error:.1e}, and would be caught"

    def training(self, *flags: str) -> str:
        reference = self._curve("--use_cpu", *flags)
        tolerance = FP32_TOLERANCE
        if HALF_PRECISIONS.intersection(flags):
            exact = self._curve("--use_cpu", *(flag for flag in flags if flag not in HALF_PRECISIONS))
            tolerance = HALF_MARGIN * distance(reference, exact)
            if math.isinf(tolerance):
                raise CheckFailed(f"the CPU's own curve is not finite, so it gives no tolerance\n  CPU {reference}")
        return require_close(self._curve(*flags), reference, tolerance)

    def evaluation(self) -> str:
        """Compares the loss of a model that was trained and evaluated on the GPU with the same on the CPU."""

        def loss(*device: str) -> float:
            model = ("--model_name_or_path", self.train(*device), "--validation_file", self.records)
            result = json.loads(
                self.strain("evaluate", "--task=summarization", "--json", "--max_length=8", *model, *device)
            )
            return math.nan if result["loss"] is None else float(result["loss"])

        return require_close([loss()], [loss("--use_cpu")], FP32_TOLERANCE)

    def generation(self) -> str:
        model = self.train("--use_cpu", "--max_steps=200", "--learning_rate=3e-3")
        prompts = [f"--prompt={json.loads(line)['text']}" for line in self.records.read_text().splitlines()[:4]]
        return self._same_text(model, *prompts)

    def causal_generation(self, model: causal_models.CausalModel, *flags: str) -> str:
        """Generates for a batch that has one long prompt and two short ones."""
        folder = self.train("--use_cpu", *model.flags_for_generation(self.work))
        prompts = (f"--prompt={text}" for text in causal_models.PROMPTS)
        return self._same_text(folder, "--max_new_tokens=12", *prompts, *flags)

    def _same_text(self, model: Path, *flags: str) -> str:
        command = ("generate", "--model_name_or_path", model, *flags)
        on_gpu, on_cpu = self.strain(*command), self.strain(*command, "--use_cpu")
        if on_gpu != on_cpu or len(set(on_cpu.split())) < 4:
            raise CheckFailed(f"GPU {on_gpu!r}, CPU {on_cpu!r}")
        return f"the same {len(on_cpu.split())} words"


def value_checks(checks: Checks) -> dict[str, Callable[[], str]]:
    def parameters_on(device: str) -> tuple[str, ...]:
        zero = {"stage": 3, "offload_param": {"device": device}, "offload_optimizer": {"device": device}}
        return ("--zero_stage=3", checks.config(f"{device}.json", {"zero_optimization": zero}))

    # At the usual initial loss scale, the devices might not agree on which steps overflow.
    fp16 = ("--fp16", checks.config("fp16.json", {"fp16": {"enabled": "auto", "initial_scale_power": 8}}))
    accumulate = "--gradient_accumulation_steps=2"
    trainings = {
        "fp32": (),
        "offload": ("--offload=cpu",),
        "accumulation and recomputation": (accumulate, "--recompute_layers=99"),
        "stage 3": ("--zero_stage=3", accumulate),
        "parameter offload": parameters_on("cpu"),
        "NVMe offload": parameters_on("nvme"),
        "bf16": ("--bf16",),
        "bf16, offload": ("--bf16", "--offload=cpu"),
        "bf16, accumulation": ("--bf16", accumulate),
        "fp16": fp16,
        "fp16, offload": (*fp16, "--offload=cpu"),
    }
    for model in causal_models.MODELS:
        flags = model.flags_for_training(checks.work)
        trainings |= {f"{model.name}, fp32": flags, f"{model.name}, bf16": (*flags, "--bf16")}
    lora = ("--use_peft", "--lora_target_modules=all-linear")
    llama = causal_models.flags_for_pairs(checks.work)
    trainings |= {
        "LoRA": lora,
        "QLoRA at stage 3, bf16": (*lora, "--load_in_4bit", "--use_bnb_nested_quant", "--zero_stage=3", "--bf16"),
        "DPO with LoRA": ("--task=dpo", *llama, *lora),
        "reward model": ("--task=reward", *llama),
    }
    return {
        "selftest": checks.selftest,
        "control: a learning rate 5% off, on the CPU": checks.sensitivity,
        **{f"train, {name}": partial(checks.training, *flags) for name, flags in trainings.items()},
        "export and evaluate": checks.evaluation,
        "generate": checks.generation,
        **{f"generate, {model.name}": partial(checks.causal_generation, model) for model in causal_models.MODELS},
        "generate in fp16": partial(checks.causal_generation, causal_models.LLAMA_128, "--fp16"),
    }


def sanitizer_checks(bundle: Bundle) -> dict[str, Callable[[], str]]:
    def selftest_under(*options: str) -> str:
        command = ("compute-sanitizer", "--error-exitcode=1", *options)
        # Without the allocator's cache, each tensor is an allocation whose bounds are checked.
        printed = bundle.strain("selftest", under=command, seconds=500, PYTORCH_NO_CUDA_MEMORY_CACHING="1")
        return printed.splitlines()[-1].strip("= ")

    ours = "--kernel-name=kns=strain"
    return {
        "memory accesses of all kernels": partial(selftest_under, "--tool=memcheck"),
        "races in strain's kernels": partial(selftest_under, "--tool=racecheck", ours),
        "barriers in strain's kernels": partial(selftest_under, "--tool=synccheck", ours),
    }


def timings(benchmark: Benchmark) -> dict[str, Callable[[], str]]:
    return {
        "speed of a 1B Llama (the target is 45% of peak)": partial(benchmark.alone, llama_1b()),
        "speed of LoRA on an 8B Llama": partial(benchmark.alone, lora_8b()),
        "speed of run A (the target is 2 times DeepSpeed's)": partial(benchmark.beside_deepspeed, run_a()),
        "speed of run B (the target is 2 times DeepSpeed's)": partial(benchmark.beside_deepspeed, run_b()),
    }


def outcome(check: Callable[[], str]) -> tuple[bool, str]:
    try:
        return True, check()
    except CheckFailed as failure:
        return False, str(failure)


def run_checks(checks: dict[str, Callable[[], str]], at_once: int) -> list[bool]:
    """Prints the outcomes in order, and returns whether each check holds."""
    held = []
    with ThreadPoolExecutor(at_once) as pool:
        for name, (holds, text) in zip(checks, pool.map(outcome, checks.values()), strict=True):
            print(f"{'ok' if holds else 'FAILED':8}{name}: {text}", flush=True)
            held.append(holds)
    return held


def main(bundle: Bundle, mode: str) -> int:
    print(f"torch {version('torch')}")
    os.environ["NCCL_SOCKET_IFNAME"] = "lo"  # Every run has a single rank.
    with tempfile.TemporaryDirectory(prefix="strain-gpu-check-") as work:
        # These runs spend most of their time on starting CUDA, and need little of the GPU.
        at_once = min(MOST_AT_ONCE, max(1, len(os.sched_getaffinity(0)) // 2))
        held = []
        if mode == "sanitize":
            held += run_checks(sanitizer_checks(bundle), at_once)
        if mode in ("all", "no-timing"):
            held += run_checks(value_checks(Checks(bundle, Path(work))), at_once)
        if mode in ("all", "profile"):
            benchmark = Benchmark(bundle, Path(work) / "benchmark", profile=mode == "profile")
            held += run_checks(timings(benchmark), at_once=1)
    print(f"gpu-check {'passed' if all(held) else 'FAILED'}: {sum(held)} of {len(held)} checks hold")
    return 0 if all(held) else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path, help="a folder with bin/strain")
    modes = parser.add_mutually_exclusive_group()
    for name, meaning in {
        "no-timing": "check only values, and time no full-size model",
        "profile": "only time the full-size models, and list their slowest kernels",
        "sanitize": "only run strain selftest under NVIDIA's compute-sanitizer",
    }.items():
        modes.add_argument(f"--{name}", dest="mode", action="store_const", const=name, default="all", help=meaning)
    arguments = parser.parse_args()
    sys.exit(main(Bundle(arguments.bundle), arguments.mode))
