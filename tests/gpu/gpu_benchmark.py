"""Times strain on one GPU for gpu_check.py: runs A and B against DeepSpeed, and a Llama. The weights are random."""

import sys
import tempfile
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import gpu_profile
from bundle import Bundle, CheckFailed, read_metrics

BENCH = Path(__file__).resolve().parents[2] / "bench"
sys.path.append(str(BENCH))

import synthetic  # noqa: E402
from synthetic import Run  # noqa: E402

WARM_UP_STEPS, STEPS = 4, 16
LOSS_TOLERANCE = 0.05  # for the first step's loss; the two trainers draw different dropout masks

Metrics = list[dict[str, Any]]


def run_a() -> Run:
    return replace(synthetic.run_a(), ranks=1)


def run_b() -> Run:
    """Returns run B with a loss scale so low that neither trainer skips an update."""
    run = synthetic.run_b()
    config = run.config | {"fp16": run.config["fp16"] | {"initial_scale_power": 8}}
    return replace(run, config=config, flags=[*run.flags, "--line_by_line"])


def llama_1b() -> Run:
    return replace(synthetic.llama("Llama-3.2-1B", 2048, 8192, 16, tie_word_embeddings=True), micro_batch_size=4)


def lora_8b() -> Run:
    flags = ["--use_peft", "--lora_target_modules=all-linear", "--lora_dropout=0", "--recompute_layers=99"]
    return replace(synthetic.llama("Llama-3-8B", 4096, 14336, 32), tokens=4096, flags=flags)


def step_ms(metrics: Metrics) -> float:
    """Times from the end of one step to the end of a later one, so that work which overlaps the next step counts."""
    return 1e3 * float(metrics[-1]["time"] - metrics[WARM_UP_STEPS - 1]["time"]) / (STEPS - WARM_UP_STEPS)


def describe(metrics: Metrics) -> str:
    if not all(step["loss"] for step in metrics):
        raise CheckFailed(f"the losses are {[step['loss'] for step in metrics]}")
    text = f"strain {step_ms(metrics):.1f} ms a step, {1e3 * metrics[-1]['tokens'] / step_ms(metrics):.0f} tokens/s"
    shares = sorted(step["mfu"] for step in metrics[WARM_UP_STEPS:] if "mfu" in step)
    return f"{text}, {shares[len(shares) // 2]:.1%} of peak" if shares else text


class Benchmark:
    """Reports timings.

    A check fails if the trainers do different work, but not if strain is slow or if DeepSpeed cannot run on this host.
    """

    def __init__(self, bundle: Bundle, work: Path, profile: bool) -> None:
        """With `profile`, strain runs under the profiler, which slows its launches, and DeepSpeed does not run."""
        self.bundle, self.work, self.profile = bundle, work, profile
        work.mkdir()

    def _strain(self, output: Path, *flags: str, steps: int = STEPS) -> Metrics:
        fixed = ("train", "--no_shuffle", "--logging_steps=1", "--save_strategy=no", f"--max_steps={steps}")
        folders = (f"--output_dir={output}", f"--data_cache_dir={self.work / 'tokens'}")
        profiler = {"CUDA_INJECTION64_PATH": self.bundle.folder / "lib/kernel_times.so", "KERNEL_TIMES": self._times}
        variables = {name: str(value) for name, value in profiler.items() if self.profile}
        self.bundle.strain(*fixed, *flags, *folders, **variables)
        return read_metrics(output)

    @property
    def _times(self) -> Path:
        return self.work / "kernel_times.txt"

    @cached_property
    def _packages(self) -> Path:
        wheels, site = self.bundle.folder / "wheels", self.work / "site"
        names = sorted({wheel.name.split("-")[0] for wheel in wheels.glob("*.whl")})
        if not names:
            raise CheckFailed("the bundle has no wheels; ./dev gpu-check --bundle adds them")
        options = ("--isolated", "--no-index", "--no-deps", "--no-compile", f"--find-links={wheels}")
        self.bundle.run(sys.executable, "-m", "pip", "install", *options, f"--target={site}", *names)
        return site

    def _deepspeed(self, output: Path, *flags: str) -> Metrics:
        self.bundle.run(
            *(sys.executable, "-B", BENCH / "peer.py", *flags, f"--max_steps={STEPS}", f"--output_dir={output}"),
            seconds=150,
            DS_ACCELERATOR="cuda",
            OMPI_COMM_WORLD_RANK="0",
            OMPI_COMM_WORLD_SIZE="1",
            PYTHONPATH=str(self._packages),
            XDG_CACHE_HOME=str(self.work),
            TRITON_CACHE_DIR=str(self.work),
            HF_HUB_OFFLINE="1",
        )
        return read_metrics(output)

    def alone(self, run: Run) -> str:
        folder = Path(tempfile.mkdtemp(dir=self.work))
        metrics = self._strain(folder / "strain", *run.write(folder, STEPS), *synthetic.from_scratch(folder))
        if not self.profile:
            return describe(metrics)
        if not self._times.exists():
            raise CheckFailed("the bundle has no profiler; ./dev gpu-check --bundle adds it")
        start, end = metrics[WARM_UP_STEPS - 1]["time"], metrics[-1]["time"]
        return f"{describe(metrics)}\n  {gpu_profile.summarize(self._times, start, end, STEPS - WARM_UP_STEPS)}"

    def beside_deepspeed(self, run: Run) -> str:
        if self.profile:
            return self.alone(run)
        folder = Path(tempfile.mkdtemp(dir=self.work))
        flags = run.write(folder, STEPS)
        self._strain(folder / "model", *flags, *synthetic.from_scratch(folder), steps=1)
        flags.append(f"--model_name_or_path={folder / 'model'}")
        ours = self._strain(folder / "strain", *flags)
        text = describe(ours)

        # DeepSpeed's own Adam needs a compiler, so torch's is the fallback.
        for adam, choice in {"its own": [], "torch's": ["--torch_adam"]}.items():
            try:
                theirs = self._deepspeed(folder / f"deepspeed{len(choice)}", *flags, *choice)
            except CheckFailed as failure:
                text += f"\n  DeepSpeed did not run with {adam} Adam: {failure}"
                continue
            same_loss = abs(theirs[0]["loss"] / ours[0]["loss"] - 1) <= LOSS_TOLERANCE
            if not same_loss or ours[0]["tokens"] != theirs[0]["tokens"]:
                raise CheckFailed(f"the two do different work\n  strain    {ours[0]}\n  DeepSpeed {theirs[0]}")
            ratio = step_ms(theirs) / step_ms(ours)
            return f"{text}\n  DeepSpeed with {adam} Adam {step_ms(theirs):.1f} ms, {ratio:.2f} times as long"
        return text
