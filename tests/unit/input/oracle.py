"""oracle.py COMMAND ARGUMENT...: reads strain's input files with datasets, transformers or pyarrow."""

import datetime
import decimal
import json
import math
import sys
import tempfile
from pathlib import Path


def language_examples(file, length, masked_tokenizer, causal_tokenizer):
    """Prints the ids that run_mlm.py, with and without --line_by_line, and run_clm.py would train on."""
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
    """Prints each record's ids and labels. Labels run from each generation prompt to the end of its turn."""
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


def as_json(scalar, is_row=False):
    """Converts an Arrow value to the JSON that strain should read it as."""
    import numpy
    import pyarrow

    if not scalar.is_valid:
        return None
    if isinstance(scalar, pyarrow.StructScalar):
        return {name: as_json(item) for name, item in scalar.items() if is_row or item.is_valid}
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
    rows = {name: [as_json(row, is_row=True) for row in table.to_struct_array()] for name, table in tables.items()}
    json.dump(rows, sys.stdout)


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
    for name, new_writer in {"stream.arrow": pyarrow.ipc.new_stream, "file.arrow": pyarrow.ipc.new_file}.items():
        with new_writer(f"{folder}/{name}", table.schema) as writer:
            writer.write_table(table, max_chunksize=128)
    read_parquet(folder)


def write_nested(folder):
    """Writes files with nested values and no stored Arrow schema, as writers other than datasets do."""
    import pyarrow
    import pyarrow.parquet

    def write(name, **columns):
        pyarrow.parquet.write_table(pyarrow.table(columns), f"{folder}/{name}.parquet", store_schema=False)

    write(
        "nested",
        json=pyarrow.array(['{"z": null,\n "a": 12345678901234567890123}', None], pyarrow.json_()),
        map=pyarrow.array([[("z", 1.0), ("a", None)], []], pyarrow.map_(pyarrow.string(), pyarrow.float64())),
        struct=[{"z": decimal.Decimal(10**22), "a": [None]}, {"b": 1e22}],
    )
    write("broken", json=pyarrow.array(["1", '1, "text": 2'], pyarrow.json_()))


def save_to_disk(folder):
    """Saves a Dataset and a DatasetDict, and prints the rows that load_from_disk gives for each."""
    import datasets

    def rows(count):
        records = [{"text": str(row), "call": {"z": 1.0} if row % 2 else {"b": None, "a": row}} for row in range(count)]
        return datasets.Dataset.from_list(records, on_mixed_types="use_json")

    rows(9).save_to_disk(f"{folder}/one", num_shards=3)
    datasets.DatasetDict(train=rows(5), validation=rows(2)).save_to_disk(f"{folder}/dict")
    # This leaves an Arrow file in the folder that is not part of the data set.
    datasets.load_from_disk(f"{folder}/one").map(lambda _: {"text": "mapped"})
    state = Path(folder, "one/state.json")
    fields = json.loads(state.read_text())
    state.write_text(json.dumps(fields | {"_data_files": fields["_data_files"][::-1]}))
    sets = {"one": datasets.load_from_disk(f"{folder}/one"), **datasets.load_from_disk(f"{folder}/dict")}
    spelled = {name: [json.dumps(row, separators=(",", ":")) for row in rows] for name, rows in sets.items()}
    json.dump(spelled, sys.stdout)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
