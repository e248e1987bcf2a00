"""Defines one-layer causal models for gpu_check.py, with the head sizes and sequence lengths of real ones.

They use the tokenizer that tiny_t5.py writes.
"""

import json
import random
from dataclasses import dataclass
from pathlib import Path

import tiny_t5

STEPS = 2

# This size is an odd number, as those of many real vocabularies are.
VOCABULARY = len(tiny_t5.SPECIAL) + len(tiny_t5.WORDS)


def text(words: int) -> str:
    return " ".join(random.Random(words).choices(tiny_t5.WORDS, k=words))


PROMPTS = [text(600), text(3), text(40)]


@dataclass(frozen=True)
class CausalModel:
    name: str
    tokens: int  # the length of a training sequence
    config: dict[str, object]

    def write(self, work: Path, suffix: str, **changes: object) -> Path:
        """Writes the configuration to a folder of its own, and returns that."""
        folder = work / f"{self.config['model_type']}-{suffix}"
        folder.mkdir(exist_ok=True)
        shared = {"vocab_size": VOCABULARY, "bos_token_id": 1, "eos_token_id": 1}
        (folder / "config.json").write_text(json.dumps(shared | self.config | changes))
        return folder

    def _flags(self, work: Path, suffix: str, **changes: object) -> tuple[str, ...]:
        folder = self.write(work, suffix, **changes)
        data = (f"--train_file={work / 'documents.jsonl'}", "--per_device_train_batch_size=1")
        return ("--task=clm", f"--config_name={folder}", *data)

    def flags_for_training(self, work: Path) -> tuple[str, ...]:
        flags = self._flags(work, "training", vocab_size=1001)
        return (*flags, f"--block_size={self.tokens}", f"--max_steps={STEPS}")

    def flags_for_generation(self, work: Path) -> tuple[str, ...]:
        """Returns flags for a model whose weights are so large that each word depends on the words before it."""
        return (*self._flags(work, "generation", initializer_range=0.3), "--block_size=16", "--max_steps=1")


LLAMA = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 4096,
}
BTLM = {
    "model_type": "btlm",
    "n_embd": 160,
    "n_head": 2,
    "n_inner": 106,
    "n_layer": 1,
    "n_positions": 4096,
    "activation_function": "swiglu",
    "position_embedding_type": "alibi",
    **dict.fromkeys(("attn_pdrop", "embd_pdrop", "resid_pdrop"), 0),
}
LLAMA_128 = CausalModel("Llama with heads of 128", 2051, LLAMA | {"model_type": "llama", "head_dim": 128})
MODELS = [
    CausalModel("BTLM with heads of 80", 2100, BTLM),
    LLAMA_128,
    CausalModel(
        "Mistral with heads of 256", 1030, LLAMA | {"model_type": "mistral", "head_dim": 256, "sliding_window": 500}
    ),
]


def flags_for_pairs(work: Path) -> tuple[str, ...]:
    """Returns the flags that train the Llama on preference pairs."""
    return (f"--config_name={LLAMA_128.write(work, 'pairs')}", f"--train_file={work / 'pairs.jsonl'}")


def write(folder: Path) -> None:
    pairs = ({"prompt": text(n), "chosen": " " + text(n + 1), "rejected": " " + text(n + 2)} for n in range(3, 27))
    (folder / "pairs.jsonl").write_text("".join(json.dumps(pair) + "\n" for pair in pairs))
    lines = (json.dumps({"text": text(words)}) + "\n" for words in range(100, 1400, 130))
    (folder / "documents.jsonl").write_text("".join(lines))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": "</s>", "pad_token": "<pad>"}))
