"""The jobs of dry.py, and the settings with which DeepSpeed tries each."""

from dataclasses import dataclass, replace

import synthetic
from synthetic import Run


@dataclass(frozen=True)
class PeerSetting:
    stage: int
    recomputed_layers: int = 0

    def __str__(self) -> str:
        return f"stage {self.stage}" + (f", {self.recomputed_layers} recomputed" if self.recomputed_layers else "")


def decoder_8b(title: str, inner: int, layers: int, **settings: object) -> Run:
    run = synthetic.llama(f"{title} with {layers} layers, bf16", 4096, inner, layers, **settings)
    config = run.config | {"zero_optimization": {"stage": 3}, "optimizer": {"type": "AdamW", "params": {"lr": 1e-5}}}
    return replace(run, config=config, ranks=8, tokens=8192)


def job(name: str, layers: int | None = None) -> Run:
    """Returns a job. `layers` shortens the models of the last two."""
    if name == "llama":
        return decoder_8b("Llama-3-8B", 14336, layers or 32)
    if name == "qwen":
        return decoder_8b("Qwen3-8B", 12288, layers or 36, model_type="qwen3", vocab_size=151936, head_dim=128)
    return {"a": synthetic.run_a, "b": synthetic.run_b, "c": synthetic.run_c}[name]()


def peer_settings(run: Run) -> list[list[PeerSetting]]:
    """Returns a list for each of DeepSpeed's columns. The first setting in it that fits in memory is measured."""
    if run.shape["model_type"] == "btlm":
        return []  # transformers does not have this model
    if run.stage != 3:
        return [[PeerSetting(stage)] for stage in range(4)]
    layers = run.shape["num_hidden_layers"]
    return [[PeerSetting(3, count) for count in sorted({layers * eighths // 8 for eighths in range(9)})]]


NAMES = ("a", "b", "c", "llama", "qwen")
