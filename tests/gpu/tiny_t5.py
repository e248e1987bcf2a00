"""Writes a tiny T5's configuration, tokenizer and data into a folder: python tiny_t5.py FOLDER.

It needs no package and no network, so it also works on a bare GPU host.
"""

import json
import random
import sys
from pathlib import Path

WORDS = [f"{first}{second}" for first in "bdfgklmnprst" for second in ("a", "e", "i", "o", "u", "ai", "ou")]
SPECIAL = ["<pad>", "</s>", "<unk>"]

# The model uses GELU, because near ReLU's kink a tiny rounding error can cause a large change in the gradient.
CONFIG = {
    "model_type": "t5",
    "vocab_size": 96,
    "d_model": 64,
    "d_kv": 16,
    "d_ff": 128,
    "num_heads": 4,
    "num_layers": 2,
    "feed_forward_proj": "gated-gelu",
    "dropout_rate": 0,
    "decoder_start_token_id": 0,
}


def tokenizer() -> dict[str, object]:
    """Returns a tokenizer that has one token for each word, and appends </s>."""
    metaspace = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"}
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    text, end = {"Sequence": {"id": "A", "type_id": 0}}, {"SpecialToken": {"id": "</s>", "type_id": 0}}
    return {
        "added_tokens": [{"id": i, "content": token, "special": True, **plain} for i, token in enumerate(SPECIAL)],
        "pre_tokenizer": metaspace,
        "decoder": metaspace,
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [text, end],
            "pair": [text, end],
            "special_tokens": {"</s>": {"id": "</s>", "ids": [1], "tokens": ["</s>"]}},
        },
        "model": {
            "type": "Unigram",
            "unk_id": 2,
            "vocab": [[token, 0.0] for token in SPECIAL] + [["▁" + word, -1.0] for word in WORDS],
        },
    }


def records(count: int) -> str:
    """Returns records whose summary is the start of the text. Lengths differ, so attention must mask padding."""
    generator = random.Random(1)
    lines = []
    for _ in range(count):
        words = generator.choices(WORDS, k=generator.randint(8, 90))
        lines.append(json.dumps({"text": " ".join(words), "summary": " ".join(words[: generator.randint(1, 8)])}))
    return "\n".join(lines) + "\n"


def write(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(CONFIG))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer()))
    (folder / "records.jsonl").write_text(records(64))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
