"""What Hugging Face's libraries make of the files that strain reads and writes: oracle.py COMMAND ARGUMENT..."""

import json
import random
import sys
from pathlib import Path

# Each is a way in which tokenizers have been seen to differ. The escapes are invisible or look like something else.
FRAGMENTS = [
    *["the", "summarize:", "Straße", "naïve", "1,024", "don't", "lll", "a444", "----------", "ggggg", "{", "\\", "~"],
    *[" ", " ", " ", "  ", "\t", "\n", "\r\n", "▁", "▁▁", "\xa0", "\x85", "\u2003", "\u2028", "\u3000", "\u200b"],
    *["\0", "\x01", "\x1c", "\x7f", "\xad", "\ufeff", "\ufffd", "\u0600", "\u200d", "\ufe0f"],
    *["\u0301", "\u0323\u0307", "e\u0301", "ª", "²", "½", "…", "™", "\ufb01", "\uff21", "\uff76\uff9e", "\u212b"],
    *["한국어", "ㅋㅋ", "\u1112\u1161\u11ab", "漢字", "ไทย\u0e33", "क्षि", "مرحبا", "Ⓐ", "_"],
    *["😀", "👍🏽", "👩\u200d👧", "🇰🇷", "1\ufe0f\u20e3"],
    *["</s>", "<pad>", "<unk>", "<extra_id_0>", "<extra_id_10>", "<extra_id_1", "<", "<sep>", "[L]", "[R]", "word"],
]
ADDED_TOKENS = [
    {"content": "<sep>", "special": True, "normalized": False},
    {"content": "[L]", "lstrip": True, "normalized": False},
    {"content": "[R]", "rstrip": True},
    {"content": "word", "single_word": True},
    {"content": "\ufb01the"},
    {"content": "한국"},
    {"content": "한국어"},
]


def awkward_texts():
    chance = random.Random(0)
    mixed = ["".join(chance.choices(FRAGMENTS, k=chance.randint(2, 10))) for _ in range(3000)]
    runs = [start + letter * count for start in ("", "1") for letter in "0134.-=_*glx" for count in range(2, 20)]
    return ["", *FRAGMENTS, *mixed, *runs]


def print_cases(tokenizer, texts):
    """One list of [text, ids, decoded ids, ids within 6 tokens]."""
    whole = [each.ids for each in tokenizer.encode_batch_fast(texts)]
    tokenizer.enable_truncation(6)
    cut = [each.ids for each in tokenizer.encode_batch_fast(texts)]
    cases = list(zip(texts, whole, tokenizer.decode_batch(whole), cut, strict=True))
    json.dump({"size": tokenizer.get_vocab_size(), "cases": cases}, sys.stdout)


def encode(folder, *text_files):
    from tokenizers import Tokenizer

    lines = [line for file in text_files for line in Path(file).read_text("utf-8").split("\n")]
    print_cases(Tokenizer.from_file(f"{folder}/tokenizer.json"), lines or awkward_texts())


def encode_variant(folder, output, prepend_scheme, first_step):
    """Saves the tokenizer with added tokens and the stages that other versions of transformers write."""
    from tokenizers import AddedToken, Regex, Tokenizer, decoders, normalizers, pre_tokenizers

    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
    steps = [normalizers.Strip(left=False, right=True), normalizers.Replace(Regex(" {2,}"), "▁")]
    tokenizer.normalizer = normalizers.Sequence([tokenizer.normalizer, *steps, normalizers.Replace(".", "$0 ..")])
    marks = pre_tokenizers.Metaspace(prepend_scheme=prepend_scheme, split=first_step != "unsplit")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), marks] if first_step == "spaces" else [marks]
    )
    tokenizer.decoder = decoders.Metaspace(prepend_scheme=prepend_scheme)
    tokenizer.add_tokens([AddedToken(**settings) for settings in ADDED_TOKENS])
    tokenizer.save(f"{output}/tokenizer.json")
    encode(output)


def encode_with_transformers(folder):
    from transformers import T5Tokenizer

    print_cases(T5Tokenizer.from_pretrained(folder).backend_tokenizer, awkward_texts())


def save_every_half(file):
    import numpy
    from safetensors.numpy import save_file

    halves = numpy.arange(1 << 16, dtype=numpy.uint16).view(numpy.float16)
    with numpy.errstate(invalid="ignore"):
        save_file({"fp16": halves, "fp32": halves.astype(numpy.float32), "positions": numpy.arange(3)}, file)


def describe_tensors(file):
    from safetensors import safe_open

    with safe_open(file, "numpy") as tensors:
        print(sorted(tensors.metadata().items()))
        for name in sorted(tensors.keys()):
            print(name, tensors.get_tensor(name).tolist())


def download(name, *files):
    from huggingface_hub import hf_hub_download

    for file in files:
        print(Path(hf_hub_download(name, file)).read_text(), end="")


def inspect_cache(name):
    from huggingface_hub import _CACHED_NO_EXIST, scan_cache_dir, try_to_load_from_cache

    report = scan_cache_dir()
    (repository,) = report.repos
    is_absent = try_to_load_from_cache(name, "added_tokens.json") is _CACHED_NO_EXIST
    print(repository.repo_id, list(repository.refs), repository.nb_files, report.warnings, is_absent)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
