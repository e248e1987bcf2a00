"""Defines the training benchmarks' workloads: five models and three adapters, on full-length and on real text."""

import atexit
import itertools
import json
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from huggingface_hub.utils import disable_progress_bars

import package_descriptions
import small_experts
from package_descriptions import Record

RANKS = 2
SOURCE_PREFIX = "summarize: "
MAX_TARGET_TOKENS = 150
LORA_RANK = 16
TASK_FLAGS = {
    "summarization": [f"--source_prefix={SOURCE_PREFIX}", f"--max_target_length={MAX_TARGET_TOKENS}"],
    "mlm": ["--line_by_line", "--validation_split_percentage=0"],
    "sft": [],
    "dpo": [],
}


@cache
def fetch(hub_name: str) -> Path:
    disable_progress_bars()
    files = ["config.json", "generation_config.json", "model.safetensors"]
    files += ["tokenizer*.json", "special_tokens_map.json", "spiece.model"]
    return Path(snapshot_download(hub_name, allow_patterns=files))


@cache
def first_layers(folder: Path, task: str, count: int) -> Path:
    """Writes a copy of a model with only its first layers. It lasts as long as this process."""
    import torch
    import transformers

    torch.set_num_threads(1)  # the peer's ranks are forked from this process, which OpenMP's threads would not survive
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    path = Path(tempfile.mkdtemp(prefix="strain-bench-"))
    atexit.register(shutil.rmtree, path)
    shutil.copytree(folder, path, ignore=shutil.ignore_patterns("*.safetensors"), dirs_exist_ok=True)
    config = transformers.AutoConfig.from_pretrained(folder)
    config.num_hidden_layers = min(count, config.num_hidden_layers)
    if config.is_encoder_decoder:
        config.num_decoder_layers = config.num_hidden_layers
    kind = {"summarization": "Seq2SeqLM", "mlm": "MaskedLM"}.get(task, "CausalLM")
    getattr(transformers, f"AutoModelFor{kind}").from_pretrained(folder, config=config).save_pretrained(path)
    return path


@dataclass(frozen=True)
class Model:
    name: str  # on the hub, unless it is the mixture of experts
    task: str
    dropout_fields: tuple[str, ...]
    has_experts: bool = False
    has_adapter: bool = False
    in_4_bits: bool = False
    layers: int | None = None  # if set, the later layers are left out

    @property
    def peer(self) -> str:
        return "TRL" if self.has_adapter else "DeepSpeed"

    @property
    def title(self) -> str:
        adapter = "QLoRA" if self.in_4_bits else "LoRA" * self.has_adapter
        cut = f"cut to {self.layers} layers" if self.layers else ""
        return ", ".join(filter(None, [self.name, self.task, adapter, cut]))

    def folder(self) -> Path:
        whole = small_experts.folder() if self.has_experts else fetch(self.name)
        return first_layers(whole, self.task, self.layers) if self.layers else whole

    def adapter_flags(self, dropout: bool) -> list[str]:
        if not self.has_adapter:
            return []
        flags = ["--use_peft", f"--lora_r={LORA_RANK}", "--lora_target_modules=all-linear"]
        return flags + [f"--lora_dropout={0.05 if dropout else 0}"] + ["--load_in_4bit"] * self.in_4_bits

    def config(self, dropout: bool) -> dict[str, Any]:
        fields: dict[str, Any] = json.loads((self.folder() / "config.json").read_text())
        return fields if dropout else fields | dict.fromkeys(self.dropout_fields, 0.0)

    def record(self, text: str, summary: str, other_text: str = "") -> Record:
        """Returns a record for this model's task.

        A causal model learns to write the long text, so that nearly every position has a label. DPO learns to
        prefer it to another package's.
        """
        if self.task == "dpo":
            return {"prompt": f"{summary}\n", "chosen": text, "rejected": other_text}
        if self.task == "sft":
            return {"prompt": f"{summary}\n", "completion": text}
        return {"text": text} if self.task == "mlm" else {"text": text, "summary": summary}


SMOLLM2 = Model("HuggingFaceTB/SmolLM2-135M-Instruct", "sft", ("attention_dropout",))
MODELS = {
    "t5": Model("google-t5/t5-small", "summarization", ("dropout_rate",)),
    "bert": Model("google-bert/bert-base-cased", "mlm", ("hidden_dropout_prob", "attention_probs_dropout_prob")),
    "gpt2": Model("openai-community/gpt2", "sft", ("resid_pdrop", "embd_pdrop", "attn_pdrop")),
    "llama": SMOLLM2,
    "moe": Model("a small Qwen3-30B-A3B", "sft", ("attention_dropout",), has_experts=True),
    "lora": replace(SMOLLM2, has_adapter=True),
    "qlora": replace(SMOLLM2, has_adapter=True, in_4_bits=True),
    "dpo": replace(SMOLLM2, task="dpo", has_adapter=True),
}


@dataclass(frozen=True)
class Workload:
    title: str
    model: Model
    micro_batch_size: int
    records: list[Record]
    max_tokens: int = 512
    is_ragged: bool = True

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
            *self.model.adapter_flags(dropout),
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
    title = f"2 x 512{' + 150' if has_target else ''} tokens a rank, no padding"
    return Workload(title, model, 2, long_records, is_ragged=False)


def real_text(model: Model, steps: int, micro_batch_size: int = 8) -> Workload:
    """The descriptions are used again if they run out, so that every step is full."""
    described = package_descriptions.split()[0]
    title = f"{micro_batch_size} package descriptions a rank"
    if model.task == "dpo":
        micro_batch_size = max(micro_batch_size // 2, 1)
    neighbours = itertools.islice(itertools.pairwise(itertools.cycle(described)), steps * RANKS * micro_batch_size)
    records = [model.record(one["text"], one["summary"], other["text"]) for one, other in neighbours]
    return Workload(title, model, micro_batch_size, records)


WORKLOADS: dict[str, Callable[[Model, int], Workload]] = {"full": full_length, "text": real_text}
