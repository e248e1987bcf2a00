"""Counts the FLOPs that a workload's steps cannot do without, from the model's files and the examples' lengths.

They are those of the matrices and of attention, in the forward and the backward pass. Padding, masked scores, logits
that have no label and recomputation do not count, and neither does the gradient of a frozen matrix. Nothing here uses
strain's own count.
"""

import argparse
import itertools
import json
import math
import re
from dataclasses import dataclass
from pathlib import Path

from workloads import LORA_RANK, MAX_TARGET_TOKENS, RANKS, SOURCE_PREFIX, Model, Workload

TRAINED, FROZEN = 6, 4  # the FLOPs of one multiply-add of the forward pass, with its gradients


@dataclass(frozen=True)
class Step:
    tokens: int
    flops: float


@dataclass
class Costs:
    """The FLOPs of one of each thing."""

    source_token: float = 0
    target_token: float = 0
    label: float = 0
    attended_pair: float = 0  # in one stack of layers


def tensor_shapes(file: Path) -> dict[str, list[int]]:
    with file.open("rb") as stored:
        header = json.loads(stored.read(int.from_bytes(stored.read(8), "little")))
    return {name: entry["shape"] for name, entry in header.items() if name != "__metadata__"}


def costs_of(model: Model) -> Costs:
    config, costs = model.config(dropout=True), Costs()

    def field(*names: str) -> int:
        return next(int(config[name]) for name in names if config.get(name))

    for name, shape in tensor_shapes(model.folder() / "model.safetensors").items():
        if not re.search(r"\.\d+\.", name) or len(shape) not in (2, 3) or "relative_attention_bias" in name:
            continue
        numel: float = math.prod(shape)
        if ".experts." in name:
            numel *= field("num_experts_per_tok") / field("num_experts", "num_local_experts")
        flops = FROZEN * numel + TRAINED * LORA_RANK * sum(shape) if model.has_adapter else TRAINED * numel
        if name.startswith("decoder.") and not re.search(r"EncDecAttention\.[kv]\.", name):
            costs.target_token += flops
        else:
            costs.source_token += flops
    width, heads = field("hidden_size", "d_model", "n_embd"), field("num_attention_heads", "num_heads", "n_head")
    head_width = config.get("head_dim") or config.get("d_kv") or width // heads
    costs.attended_pair = TRAINED * 2 * heads * head_width * field("num_hidden_layers", "num_layers", "n_layer")
    head_numel = width * (field("vocab_size") + (width if model.task == "mlm" else 0))
    costs.label = (FROZEN if model.has_adapter else TRAINED) * head_numel
    return costs


def sequence_flops(costs: Costs, task: str, source: int, labels: int) -> float:
    flops = costs.source_token * source + costs.label * labels
    if task == "summarization":
        pairs = source**2 + source * labels + labels * (labels + 1) / 2
        return flops + costs.target_token * labels + costs.attended_pair * pairs
    return flops + costs.attended_pair * (source**2 if task == "mlm" else source * (source + 1) / 2)


def steps_of(workload: Workload, count: int, folder: Path) -> list[Step]:
    """Returns the first `count` steps. A pair of answers counts as two sequences, without the reference's pass."""
    from peer_data import Data

    model, records, size = workload.model, workload.records, RANKS * workload.micro_batch_size
    task = "sft" if model.task == "dpo" else model.task
    if model.task == "dpo":
        records = [{"prompt": r["prompt"], "completion": r[side]} for r in records for side in ("chosen", "rejected")]
        size *= 2
    (folder / "sequences.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    flags = argparse.Namespace(task=task, model_name_or_path=model.folder(), train_file=folder / "sequences.jsonl")
    flags.max_seq_length = flags.max_source_length = workload.max_tokens
    flags.source_prefix, flags.max_target_length = SOURCE_PREFIX, MAX_TARGET_TOKENS
    data, costs = Data(flags), costs_of(model)
    return [
        Step(
            data.token_count(batch),
            sum(sequence_flops(costs, task, len(example.source), example.label_count) for example in batch),
        )
        for batch in itertools.islice(data.global_batches(size), count)
    ]
