"""Tokenizes the same file with strain and with `datasets.map`, on the same cores, and compares time and memory.

strain's time is that of a whole `strain train` with an empty cache: start-up, tokenizing, one step of a tiny model and
saving it. The time for datasets leaves out its imports and the loading of the tokenizer.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from huggingface_hub import snapshot_download
from huggingface_hub.utils import disable_progress_bars

import package_descriptions
from package_descriptions import Record

STRAIN = str(Path(__file__).resolve().parents[1] / "build/bin/strain")
LENGTH = 512
Batch = dict[str, list[list[int]]]


@dataclass(frozen=True)
class Task:
    tokenizer: str
    tiny_model: dict[str, str | int]
    flags: list[str]


TASKS = {
    "summarization": Task(
        "google-t5/t5-small",
        {"model_type": "t5", "d_model": 8, "d_kv": 8, "d_ff": 8, "num_heads": 1, "num_layers": 1},
        [f"--max_source_length={LENGTH}", f"--max_target_length={LENGTH}"],
    ),
    "mlm": Task(
        "google-bert/bert-base-cased",
        {"model_type": "bert", "hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1},
        [f"--max_seq_length={LENGTH}", "--validation_split_percentage=0"],
    ),
    "clm": Task(
        "openai-community/gpt2",
        {"model_type": "gpt2", "n_embd": 8, "n_head": 1, "n_layer": 1},
        [f"--block_size={LENGTH}", "--validation_split_percentage=0"],
    ),
}


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mib: float
    examples: int


def peer(task: str, folder: str, file: str, processes: int) -> None:
    """Prepares the data as transformers' example scripts do, and prints the seconds and the number of examples."""
    import datasets
    from transformers import AutoTokenizer

    datasets.config.HF_HUB_OFFLINE = True
    tokenizer = AutoTokenizer.from_pretrained(folder)

    def encode(batch: dict[str, list[str]]) -> Batch:
        if task != "summarization":
            return {"input_ids": tokenizer(batch["text"]).input_ids}
        return {name: tokenizer(texts, max_length=LENGTH, truncation=True).input_ids for name, texts in batch.items()}

    def blocks(batch: Batch) -> Batch:
        ids = list(itertools.chain(*batch["input_ids"]))
        return {"input_ids": [ids[at : at + LENGTH] for at in range(0, len(ids) - LENGTH + 1, LENGTH)]}

    start = time.perf_counter()
    options = {"batched": True, "num_proc": processes if processes > 1 else None}
    data = datasets.load_dataset("json", data_files=file, split="train", cache_dir="cache")
    data = data.map(encode, remove_columns=data.column_names, **options)
    if task != "summarization":
        data = data.map(blocks, **options)
    print(time.perf_counter() - start, len(data))


def measured(command: list[str], folder: Path) -> tuple[str, float]:
    """Returns the command's output, and the peak MiB of its largest process."""
    timed = ["time", "--format=%M", "--output=peak", *command]
    done = subprocess.run(timed, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{done.stdout}{done.stderr}\n{command[0]} failed")
    return done.stdout, int((folder / "peak").read_text()) / 1024


def with_strain(task: str, tokenizer: str, file: Path, folder: Path) -> Run:
    (folder / "config.json").write_text(json.dumps(TASKS[task].tiny_model | {"decoder_start_token_id": 0}))
    command = [STRAIN, "train", f"--task={task}", "--config_name=config.json", f"--tokenizer_name={tokenizer}"]
    command += [f"--train_file={file}", "--data_cache_dir=cache", *TASKS[task].flags, "--use_cpu", "--max_steps=1"]
    command += ["--per_device_train_batch_size=1", "--save_strategy=no", "--output_dir=out", "--overwrite_output_dir"]
    start = time.perf_counter()
    _, peak_mib = measured(command, folder)
    seconds = time.perf_counter() - start
    return Run(seconds, peak_mib, json.loads((folder / "out/train_results.json").read_text())["train_samples"])


def with_datasets(task: str, tokenizer: str, file: Path, folder: Path, processes: int) -> Run:
    output, peak_mib = measured([sys.executable, __file__, "peer", task, tokenizer, str(file), str(processes)], folder)
    seconds, examples = output.split()
    return Run(float(seconds), peak_mib, int(examples))


def write_data(file: Path, records: list[Record], mebibytes: float) -> None:
    lines = itertools.cycle((json.dumps(record, ensure_ascii=False) + "\n").encode() for record in records)
    with file.open("wb") as output:
        while output.tell() < mebibytes * 2**20:
            output.write(next(lines))


def compare(task: str, file: Path, repeats: int) -> None:
    tokenizer = snapshot_download(TASKS[task].tokenizer, allow_patterns=["config.json", "tokenizer*.json"])
    cores = len(os.sched_getaffinity(0))
    ways: dict[str, Callable[[Path], Run]] = {
        "strain": lambda folder: with_strain(task, tokenizer, file, folder),
        "strain, cached": lambda folder: with_strain(task, tokenizer, file, folder),
        "datasets, threads": lambda folder: with_datasets(task, tokenizer, file, folder, 1),
        "datasets, processes": lambda folder: with_datasets(task, tokenizer, file, folder, cores),
    }
    runs: dict[str, list[Run]] = {name: [] for name in ways}
    for _ in range(repeats):
        with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
            for name, way in ways.items():
                folder = Path(scratch) / ("strain" if name.startswith("strain") else name)
                folder.mkdir(exist_ok=True)
                runs[name].append(way(folder))
    if runs["strain"][0].examples != runs["datasets, threads"][0].examples:
        sys.exit(f"{task}: the two made different numbers of examples")
    for name, each in runs.items():
        seconds = [run.seconds for run in each]
        timing = f"{statistics.median(seconds):.1f} ({min(seconds):.1f} to {max(seconds):.1f})"
        size, peak = file.stat().st_size / 2**20, max(run.peak_mib for run in each)
        print(f"| {task} | {size:.1f} | {name} | {timing} | {peak:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--mib", type=float, default=10, help="the smaller file's size; the larger is 10 times that")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--text", type=Path, help="a text file to repeat, in place of the package descriptions")
    options = parser.parse_args()
    disable_progress_bars()
    records, _ = package_descriptions.split()
    if options.text:
        lines = filter(str.strip, options.text.read_text("utf-8").split("\n"))
        records = [{"text": line, "summary": line.strip()[:80]} for line in lines]

    print(f"{len(os.sched_getaffinity(0))} cores; datasets {version('datasets')}, tokenizers {version('tokenizers')}\n")
    print("| task | MiB of data | with | seconds | peak MiB of a process |\n|---|---|---|---|---|")
    for task, scale in itertools.product(options.task, (1, 10)):
        with tempfile.TemporaryDirectory(prefix="strain-bench-") as folder:
            write_data(Path(folder) / "train.jsonl", records, options.mib * scale)
            compare(task, Path(folder) / "train.jsonl", options.repeats)


if __name__ == "__main__":
    if sys.argv[1:2] == ["peer"]:
        peer(sys.argv[2], sys.argv[3], sys.argv[4], int(sys.argv[5]))
    else:
        main()
