"""What datasets, transformers and pyarrow make of the files that strain reads: oracle.py COMMAND ARGUMENT..."""

import datetime
import decimal
import json
import math
import sys
import tempfile
from pathlib import Path


def language_examples(file, length, masked_tokenizer, causal_tokenizer):
    """The ids that the steps of run_mlm.py, with and without --line_by_line, and of run_clm.py give."""
    import datasets
    from transformers import AutoTokenizer

    length = int(length)

    def blocks(batch):
        ids = [each for text in batch["input_ids"] for each in text]
        return {"input_ids": [ids[at : at + length] for at in range(0, len(ids) - length + 1, length)]}

    def examples(kind, tokenizer, part, cache):
        def encode(batch):
            if kind != "lines":
                return {"input_ids": tokenizer(batch["text"]).input_ids}
            lines = [line for line in batch["text"] if line and not line.isspace()]
            return {"input_ids": tokenizer(lines, truncation=True, max_length=length).input_ids}

        reader = {"path": "text", "keep_linebreaks": kind == "clm"} if file.endswith(".txt") else {"path": "json"}
        raw = datasets.load_dataset(**reader, data_files=file, split=part, cache_dir=cache)
        encoded = raw.map(encode, batched=True, remove_columns=raw.column_names)
        return list((encoded if kind == "lines" else encoded.map(blocks, batched=True))["input_ids"])

    datasets.config.HF_HUB_OFFLINE = True
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
    masked, causal = map(AutoTokenizer.from_pretrained, (masked_tokenizer, causal_tokenizer))
    parts = {"validation": "train[:5%]", "train": "train[5%:]"}
    with tempfile.TemporaryDirectory() as cache:
        result = {
            kind: {name: examples(kind, tokenizer, part, cache) for name, part in parts.items()}
            for kind, tokenizer in {"mlm": masked, "lines": masked, "clm": causal}.items()
        }
    json.dump(result, sys.stdout)


def chat_examples(file, folder):
    """Each record's ids, and as labels those from each generation prompt to the end of its turn."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)

    def ids_of(messages, **options):
        return tokenizer.apply_chat_template(messages, return_dict=False, **options)

    result = []
    for line in Path(file).read_text("utf-8").splitlines():
        messages = json.loads(line)["messages"]
        ids = ids_of(messages)
        labels = [-100] * len(ids)
        for turn, message in enumerate(messages):
            if message["role"] == "assistant":
                start = len(ids_of(messages[:turn], add_generation_prompt=True))
                end = ids.index(tokenizer.eos_token_id, start) + 1
                labels[start:end] = ids[start:end]
        result.append([ids, labels])
    json.dump(result, sys.stdout)


def as_json(scalar):
    """An Arrow value as strain presents it."""
    import numpy
    import pyarrow

    if not scalar.is_valid:
        return None
    if isinstance(scalar, pyarrow.StructScalar):
        return {name: as_json(item) for name, item in scalar.items()}
    if isinstance(scalar, pyarrow.ListScalar):
        return [as_json(item) for item in scalar.values]
    value = scalar.as_py()
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return {"bytes": len(value)}
    if isinstance(value, float):
        shortest = float(str(numpy.float32(value))) if scalar.type == pyarrow.float32() else value
        return shortest if math.isfinite(value) else None
    return value if isinstance(value, int | str) else scalar.cast(pyarrow.string()).as_py()


def read_parquet(folder):
    import pyarrow.parquet

    tables = {file.name: pyarrow.parquet.read_table(file) for file in Path(folder).glob("*.parquet")}
    json.dump({name: [as_json(row) for row in table.to_struct_array()] for name, table in tables.items()}, sys.stdout)


def write_parquet(folder):
    import pyarrow
    import pyarrow.parquet

    rows = range(1, 301)
    texts = [f'row {row} "é\\\n\t한😀' if row % 7 else None for row in rows]
    table = pyarrow.table(
        {
            "text": texts,
            "large": pyarrow.array(texts, pyarrow.large_string()),
            "kind": pyarrow.array(["ab"[row % 2] for row in rows]).dictionary_encode(),
            "words": [["a", str(row)][: 3 - row % 4] for row in rows],
            "messages": [[{"role": "user", "content": text}] * (row % 3) for row, text in enumerate(texts)],
            "input_ids": pyarrow.array([[row, -100] for row in rows], pyarrow.list_(pyarrow.int16(), 2)),
            "count": pyarrow.array([2**64 - row for row in rows], pyarrow.uint64()),
            "score": [row / 7 if row % 5 else math.nan for row in rows],
            "good": [row % 2 == 0 for row in rows],
            "price": [decimal.Decimal(row) / 4 for row in rows],
            "day": [datetime.date(2020, 1, 1 + row % 28) for row in rows],
            "image": [b"\xff\xd8" * row for row in rows],
        }
    )
    for codec in ("none", "snappy", "gzip", "zstd", "lz4", "brotli"):
        options = {"compression": codec, "row_group_size": 200, "write_page_checksum": True}
        pyarrow.parquet.write_table(table, f"{folder}/{codec}.parquet", **options)
    read_parquet(folder)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
