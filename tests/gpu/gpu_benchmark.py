"""Times strain beside DeepSpeed on one GPU, with random weights in the shape of t5-base. Part of gpu_check.py."""

import json
import random
import sys
from functools import cached_property
from pathlib import Path
from typing import Any

import tiny_t5
from bundle import Bundle, CheckFailed, read_metrics

PEER = Path(__file__).resolve().parents[2] / "bench/peer.py"
T5_BASE = {
    "model_type": "t5",
    "vocab_size": 32128,
    "d_model": 768,
    "d_ff": 3072,
    "num_heads": 12,
    "num_layers": 12,
    "decoder_start_token_id": 0,
}
BATCH, SOURCE_TOKENS, TARGET_TOKENS = 8, 512, 150
WARM_UP_STEPS, STEPS = 4, 16
LOSS_TOLERANCE = 0.05  # of the first step, in which each draws its own dropout masks


def step_ms(metrics: list[dict[str, Any]]) -> float:
    """From one step's end to a later one's, so that work overlapped with the next step counts too."""
    return 1e3 * float(metrics[-1]["time"] - metrics[WARM_UP_STEPS - 1]["time"]) / (STEPS - WARM_UP_STEPS)


class Benchmark:
    def __init__(self, bundle: Bundle, work: Path) -> None:
        self.bundle, self.work = bundle, work
        tiny_t5.write(work)
        (work / "config.json").write_text(json.dumps(T5_BASE))
        words = random.Random(1)
        with (work / "records.jsonl").open("w") as records:
            for _ in range(BATCH * STEPS):
                text, summary = (" ".join(words.choices(tiny_t5.WORDS, k=k)) for k in (SOURCE_TOKENS, TARGET_TOKENS))
                print(json.dumps({"text": text, "summary": summary}), file=records)
        self.data = [
            f"--train_file={work / 'records.jsonl'}",
            f"--max_source_length={SOURCE_TOKENS}",
            f"--max_target_length={TARGET_TOKENS}",
        ]

    def _strain(self, output: Path, *flags: str) -> None:
        fixed = ("train", "--task=summarization", "--no_shuffle", "--logging_steps=1", "--save_strategy=no")
        self.bundle.strain(*fixed, *self.data, *flags, f"--output_dir={output}")

    @cached_property
    def _model(self) -> Path:
        shape = (f"--config_name={self.work}", f"--tokenizer_name={self.work}")
        self._strain(self.work / "model", *shape, "--max_steps=1", "--bf16", "--learning_rate=1e-9")
        return self.work / "model"

    @cached_property
    def _packages(self) -> Path:
        wheels, site = self.bundle.folder / "wheels", self.work / "site"
        names = sorted({wheel.name.split("-")[0] for wheel in wheels.glob("*.whl")})
        if not names:
            raise CheckFailed("the bundle has no wheels; ./dev gpu-check --bundle adds them")
        options = ("--isolated", "--no-index", "--no-deps", "--no-compile", f"--find-links={wheels}")
        self.bundle.run(sys.executable, "-m", "pip", "install", *options, f"--target={site}", *names)
        return site

    def _deepspeed(self, output: Path, *flags: str) -> None:
        self.bundle.run(
            *(sys.executable, "-B", PEER, *self.data, *flags, f"--output_dir={output}"),
            seconds=150,
            DS_ACCELERATOR="cuda",
            OMPI_COMM_WORLD_RANK="0",
            OMPI_COMM_WORLD_SIZE="1",
            PYTHONPATH=str(self._packages),
            XDG_CACHE_HOME=str(self.work),
            TRITON_CACHE_DIR=str(self.work),
            HF_HUB_OFFLINE="1",
        )

    def compare(self, offload: str) -> str:
        """Speed decides nothing, and neither does a DeepSpeed that cannot run here. Different work fails."""
        config = {
            "train_micro_batch_size_per_gpu": BATCH,
            "bf16": {"enabled": True},
            "zero_optimization": {"stage": 2, "offload_optimizer": {"device": offload}},
            "optimizer": {"type": "AdamW", "params": {"lr": 1e-4}},
            "scheduler": {"type": "WarmupLR", "params": {"warmup_min_lr": 1e-4, "warmup_max_lr": 1e-4}},
            "gradient_clipping": 1.0,
        }
        folder = self.work / offload
        folder.mkdir()
        (folder / "ds.json").write_text(json.dumps(config))
        flags = [f"--model_name_or_path={self._model}", f"--deepspeed={folder / 'ds.json'}", f"--max_steps={STEPS}"]
        self._strain(folder / "strain", *flags)
        ours = read_metrics(folder / "strain")
        if not all(step["loss"] for step in ours):
            raise CheckFailed(f"the losses are {[step['loss'] for step in ours]}")
        text = f"strain {step_ms(ours):.1f} ms a step, {1e3 * ours[-1]['tokens'] / step_ms(ours):.0f} tokens/s"

        # DeepSpeed's own Adam needs a compiler.
        for adam, choice in {"its own": [], "torch's": ["--torch_adam"]}.items():
            output = folder / f"deepspeed{len(choice)}"
            try:
                self._deepspeed(output, *flags, *choice)
            except CheckFailed as failure:
                text += f"\n  DeepSpeed did not run with {adam} Adam: {failure}"
                continue
            theirs = read_metrics(output)
            same_loss = abs(theirs[0]["loss"] / ours[0]["loss"] - 1) <= LOSS_TOLERANCE
            if not same_loss or ours[0]["tokens"] != theirs[0]["tokens"]:
                raise CheckFailed(f"the two do different work\n  strain    {ours[0]}\n  DeepSpeed {theirs[0]}")
            ratio = step_ms(theirs) / step_ms(ours)
            return f"{text}\n  DeepSpeed with {adam} Adam {step_ms(theirs):.1f} ms, {ratio:.2f} times as long"
        return text
