"""Defines the training benchmarks' workloads: five models, on full-length sequences and on real text."""

import itertools
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from huggingface_hub.utils import disable_progress_bars

import package_descriptions
import small_experts
from package_descriptions import Record

RANKS = 2
TASK_FLAGS = {
    "summarization": ["--source_prefix=summarize: ", "--max_target_length=150"],
    "mlm": ["--line_by_line", "--validation_split_percentage=0"],
    "sft": [],
}


@cache
def fetch(hub_name: str) -> Path:
    disable_progress_bars()
    files = ["config.json", "generation_config.json", "model.safetensors"]
    files += ["tokenizer*.json", "special_tokens_map.json", "spiece.model"]
    return Path(snapshot_download(hub_name, allow_patterns=files))


@dataclass(frozen=True)
class Model:
    name: str  # on the hub, unless it is the mixture of experts
    task: str
    dropout_fields: tuple[str, ...]
    has_experts: bool = False

    def folder(self) -> Path:
        return small_experts.folder() if self.has_experts else fetch(self.name)

    def config(self, dropout: bool) -> dict[str, Any]:
        fields: dict[str, Any] = json.loads((self.folder() / "config.json").read_text())
        return fields if dropout else fields | dict.fromkeys(self.dropout_fields, 0.0)

    def record(self, text: str, summary: str) -> Record:
        """Returns a record for this model's task.

        A causal model learns to write the long text, so that nearly every position has a label.
        """
        if self.task == "sft":
            return {"prompt": f"{summary}\n", "completion": text}
        return {"text": text} if self.task == "mlm" else {"text": text, "summary": summary}


MODELS = {
    "t5": Model("google-t5/t5-small", "summarization", ("dropout_rate",)),
    "bert": Model("google-bert/bert-base-cased", "mlm", ("hidden_dropout_prob", "attention_probs_dropout_prob")),
    "gpt2": Model("openai-community/gpt2", "sft", ("resid_pdrop", "embd_pdrop", "attn_pdrop")),
    "llama": Model("HuggingFaceTB/SmolLM2-135M-Instruct", "sft", ("attention_dropout",)),
    "moe": Model("a small Qwen3-30B-A3B", "sft", ("attention_dropout",), has_experts=True),
}


@dataclass(frozen=True)
class Workload:
    title: str
    model: Model
    micro_batch_size: int
    records: list[Record]
    max_tokens: int = 512

    def write(self, folder: Path, dropout: bool = True) -> list[str]:
        """Writes the records and the model's config.json to `folder`, and returns the flags that both trainers take."""
        package_descriptions.write_records(folder / "train.jsonl", self.records)
        (folder / "config.json").write_text(json.dumps(self.model.config(dropout)))
        task = self.model.task
        return [
            f"--task={task}",
            f"--model_name_or_path={self.model.folder()}",
            f"--config_name={folder}",
            f"--train_file={folder / 'train.jsonl'}",
            f"--max_{'source' if task == 'summarization' else 'seq'}_length={self.max_tokens}",
            *TASK_FLAGS[task],
        ]


def full_length(model: Model, steps: int) -> Workload:
    records, _ = package_descriptions.split()
    texts = itertools.cycle(record["text"] for record in records)

    def joined(count: int) -> str:
        return " ".join(itertools.islice(texts, count))

    # Forty descriptions make at least 800 words and ten make 200, so every record is cut to the limits.
    has_target = model.task == "summarization"
    long_records = [
        model.record(joined(40), joined(10) if has_target else "Packages") for _ in range(steps * RANKS * 2)
    ]
    return Workload(f"2 x 512{' + 150' if has_target else ''} tokens a rank, no padding", model, 2, long_records)


def real_text(model: Model, steps: int, micro_batch_size: int = 8) -> Workload:
    records = package_descriptions.split()[0][: steps * RANKS * micro_batch_size]
    title = f"{micro_batch_size} package descriptions a rank"
    return Workload(title, model, micro_batch_size, [model.record(**record) for record in records])


WORKLOADS: dict[str, Callable[[Model, int], Workload]] = {"full": full_length, "text": real_text}
