"""Describes training runs that have real models' shapes, random weights and full-length sequences of random words.

It needs no package and no network, so it also works on a bare GPU host.
"""

import json
import random
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

SBATCH = Path(__file__).resolve().parents[1] / "sbatch"
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
WORDS = [first + second for first in "bdfgklmnprst" for second in "aeiou"]


@dataclass(frozen=True)
class Run:
    title: str
    task: str
    shape: dict[str, Any]  # the model's config.json
    config: dict[str, Any]  # the DeepSpeed configuration
    ranks: int
    micro_batch_size: int
    tokens: int
    target_tokens: int = 0
    flags: list[str] = field(default_factory=list)

    @property
    def stage(self) -> int:
        return int(self.config.get("zero_optimization", {}).get("stage", 0))

    @property
    def offloads(self) -> bool:
        return bool(self.config.get("zero_optimization", {}).get("offload_optimizer", {}).get("device") == "cpu")

    def at_stage(self, stage: int) -> "Run":
        """Returns this run at another ZeRO stage. Stage 0 drops the offload settings, which it does not support."""
        zero = self.config.get("zero_optimization", {}) if stage > 0 else {}
        return replace(self, config=self.config | {"zero_optimization": zero | {"stage": stage}})

    def least_bytes(self, parameters: int) -> dict[str, int]:
        """Returns the fewest bytes that a rank must transfer in a step, not counting the batch.

        Every 16-bit gradient is reduced once. Every weight is gathered once, or twice at stage 3. With offload, a
        rank's shard of the gradients goes to the host, and its shard of the weights comes back.
        """
        shard = 2 * parameters // self.ranks
        offloaded = shard if self.offloads else 0
        nccl = (3 if self.stage == 3 else 2) * shard * (self.ranks - 1)
        return {"nccl_bytes": nccl, "download_bytes": offloaded, "upload_bytes": offloaded}

    def write_config(self, folder: Path) -> None:
        batch = {"train_micro_batch_size_per_gpu": self.micro_batch_size, "gradient_accumulation_steps": 1}
        batch["train_batch_size"] = self.ranks * self.micro_batch_size
        (folder / "ds.json").write_text(json.dumps(self.config | batch))

    def write(self, folder: Path, steps: int) -> list[str]:
        """Writes the model's shape, a tokenizer, the configuration and the data. Returns the flags for the last two."""
        folder.mkdir(parents=True, exist_ok=True)
        self.write_config(folder)
        (folder / "config.json").write_text(json.dumps(self.shape))
        (folder / "tokenizer.json").write_text(json.dumps(tokenizer()))
        (folder / "tokenizer_config.json").write_text(json.dumps(TOKENIZER_CONFIG))
        generator = random.Random(1)
        with (folder / "train.jsonl").open("w") as records:
            for _ in range(steps * self.ranks * self.micro_batch_size):
                print(json.dumps(self._record(generator)), file=records)
        lengths = [f"--max_seq_length={self.tokens}"]
        if self.task == "summarization":
            lengths = [f"--max_source_length={self.tokens}", f"--max_target_length={self.target_tokens}"]
        files = [f"--train_file={folder / 'train.jsonl'}", f"--deepspeed={folder / 'ds.json'}"]
        return [f"--task={self.task}", *files, *lengths, *self.flags]

    def _record(self, generator: random.Random) -> dict[str, object]:
        def text(words: int) -> str:
            return " ".join(generator.choices(WORDS, k=words))

        if self.task == "summarization":
            return {"text": text(self.tokens), "summary": text(self.target_tokens)}
        if self.task == "mlm":
            return {"text": text(self.tokens - 2)}
        ids = generator.choices(range(len(SPECIAL), len(SPECIAL) + len(WORDS)), k=self.tokens)
        return {"input_ids": ids, "labels": ids}


def from_scratch(folder: Path) -> list[str]:
    """Returns the flags that train a new model of the shape that was written to `folder`."""
    return [f"--config_name={folder}", f"--tokenizer_name={folder}"]


TOKENIZER_CONFIG = {
    "tokenizer_class": "BertTokenizer",
    **{f"{token[1:-1].lower()}_token": token for token in SPECIAL},
    "eos_token": "[SEP]",
}


def tokenizer() -> dict[str, object]:
    """Returns a BERT tokenizer that has one token for each word."""
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {
        "added_tokens": [{"id": i, "content": token, "special": True, **plain} for i, token in enumerate(SPECIAL)],
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {token: i for i, token in enumerate(SPECIAL + WORDS)},
        },
    }


def read(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_text()))


def run_a() -> Run:
    shape = {"model_type": "t5", "vocab_size": 32128, "d_model": 768, "d_ff": 3072, "num_heads": 12, "num_layers": 12}
    shape |= {"decoder_start_token_id": 0, "eos_token_id": 3}
    return Run("A: t5-base, bf16", "summarization", shape, read(SBATCH / "run-a.ds.json"), 8, 4, 512, 150)


def run_b() -> Run:
    config = read(SBATCH / "run-b.ds.json")
    # Current DeepSpeed rejects the published run's warm-up length and its cpu_offload key.
    config["scheduler"]["params"]["warmup_num_steps"] = 2
    del config["zero_optimization"]["cpu_offload"]
    config["zero_optimization"]["offload_optimizer"] = {"device": "cpu", "pin_memory": True}
    shape = {"model_type": "bert", "vocab_size": 50135}
    flags = ["--validation_split_percentage=0"]
    return Run("B: BERT-base, fp16, optimizer offloaded", "mlm", shape, config, 1, 32, 300, flags=flags)


def run_c() -> Run:
    shape, config = read(SBATCH.parent / "tests/runs/btlm-3b.json"), read(SBATCH / "run-c.ds.json")
    return Run("C: BTLM-3B, bf16, recomputed", "sft", shape, config, 8, 8, 8092, flags=["--gradient_checkpointing"])


def llama(title: str, width: int, inner: int, layers: int, **settings: object) -> Run:
    """Returns a bf16 run at stage 2, with one record of 2,048 tokens on one rank.

    The model has Llama 3's shape, except where the arguments say otherwise.
    """
    shape: dict[str, Any] = {"model_type": "llama", "vocab_size": 128256, "max_position_embeddings": 131072}
    shape |= {"hidden_size": width, "intermediate_size": inner, "num_hidden_layers": layers}
    shape |= {"num_attention_heads": 32, "num_key_value_heads": 8, "rope_theta": 500000.0, **settings}
    config = {"bf16": {"enabled": True}, "zero_optimization": {"stage": 2}, "gradient_clipping": 1.0}
    return Run(title, "sft", shape, config, 1, 1, 2048)
