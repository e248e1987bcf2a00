"""Computes expected results with Hugging Face's libraries: oracle.py COMMAND < JSON > JSON"""

import json
import os
import random
import sys
import tempfile
import zlib
from array import array
from pathlib import Path

import shapes
from tokenizers import Tokenizer

ROLES = ["bos", "eos", "unk", "sep", "pad", "cls", "mask"]


def cases_of(tokenizer, texts):
    """Returns the expected results for the texts.

    Each case is [text, ids, decoded text, ids truncated to 6, ids without special tokens]. `random_ids` tests
    decoding on sequences that no text would produce.
    """
    whole = [each.ids for each in tokenizer.encode_batch_fast(texts)]
    bare = [each.ids for each in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]
    tokenizer.enable_truncation(6)
    cut = [each.ids for each in tokenizer.encode_batch_fast(texts)]
    tokenizer.no_truncation()
    rng = random.Random(0)
    random_ids = [rng.choices(range(min(limit, tokenizer.get_vocab_size())), k=6) for limit in [300, 10**6] * 150]
    return {
        "size": tokenizer.get_vocab_size(),
        "cases": list(zip(texts, whole, tokenizer.decode_batch(whole), cut, bare, strict=True)),
        "random_ids": list(zip(random_ids, tokenizer.decode_batch(random_ids), strict=True)),
    }


def save_shapes(question):
    """Saves the tokenizers of shapes.KIND(ARGUMENTS), and returns their folders."""
    folders = []
    for name, tokenizer in getattr(shapes, question["kind"])(*question.get("arguments", [])).items():
        folder = Path(question["into"], name)
        folder.mkdir()
        tokenizer.save(str(folder / "tokenizer.json"))
        folders.append(str(folder))
    return folders


def save_sentencepiece(file):
    Path(file).write_bytes(shapes.sentencepiece_bpe())


def encode(question):
    """Encodes the awkward texts with `tokenizers`."""
    tokenizer = Tokenizer.from_file(question["folder"] + "/tokenizer.json")
    return cases_of(tokenizer, shapes.awkward_texts(question["count"]))


def around_each_character(setting):
    return shapes.around_each_character(setting)


def encode_in_bulk(question):
    """Returns a checksum for each text, of its ids and their decoded text."""
    tokenizer = Tokenizer.from_file(question["folder"] + "/tokenizer.json")
    ids = [each.ids for each in tokenizer.encode_batch_fast(question["texts"])]
    pairs = zip(ids, tokenizer.decode_batch(ids), strict=True)
    return [zlib.crc32(array("i", each).tobytes() + text.encode()) for each, text in pairs]


def load(folders):
    """Loads each folder with AutoTokenizer, and returns its cases, special tokens and length limit."""
    from transformers import AutoTokenizer

    answers = []
    for folder in folders:
        tokenizer = AutoTokenizer.from_pretrained(folder)
        answer = cases_of(tokenizer.backend_tokenizer, shapes.awkward_texts(300))
        answer["roles"] = [getattr(tokenizer, f"{role}_token_id") for role in ROLES]
        answer["special"] = sorted(index for index, token in tokenizer.added_tokens_decoder.items() if token.special)
        answer["limit"] = tokenizer.model_max_length if tokenizer.model_max_length < 1e20 else None
        answer["readable"] = tokenizer.decode([case[1] for case in answer["cases"]], skip_special_tokens=True)
        answers.append(answer)
    return answers


def auto_encode(folders):
    """Returns AutoTokenizer's ids for the awkward texts, with its chat templates and special tokens."""
    with tempfile.TemporaryDirectory() as modules:
        os.environ["HF_MODULES_CACHE"] = modules
        from transformers import AutoTokenizer

        texts = [*shapes.awkward_texts(150), "the", "<s>user hi", "Steps:\n\n1. a", "camelCase/x"]
        answers = []
        for folder in folders:
            tokenizer = AutoTokenizer.from_pretrained(folder)
            answer = {"ids": tokenizer(texts)["input_ids"], "tokens": tokenizer.special_tokens_map}
            if tokenizer.chat_template:
                answer["templates"] = [tokenizer.get_chat_template(tools=tools) for tools in (None, [])]
            if any(Path(folder).glob("*.py")):
                answer["trusted_ids"] = AutoTokenizer.from_pretrained(folder, trust_remote_code=True)(texts)[
                    "input_ids"
                ]
            answers.append(answer)
        return {"texts": texts, "folders": answers}


if __name__ == "__main__":
    json.dump(globals()[sys.argv[1]](json.load(sys.stdin)), sys.stdout)
