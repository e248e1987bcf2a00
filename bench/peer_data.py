"""Turns records into examples for peer.py, exactly as `strain train --no_shuffle` does."""

import argparse
import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import transformers

from masking import IGNORED_LABEL, masked


@dataclass(frozen=True)
class Example:
    source: list[int]
    labels: list[int]  # in the form that transformers expects

    @property
    def label_count(self) -> int:
        return len(self.labels) - self.labels.count(IGNORED_LABEL)


def summarization(tokenizer: Any, records: list[dict[str, str]], flags: argparse.Namespace) -> list[Example]:
    texts = [flags.source_prefix + record["text"] for record in records]
    summaries = [record["summary"] for record in records]
    sources = tokenizer(texts, max_length=flags.max_source_length, truncation=True).input_ids
    labels = tokenizer(summaries, max_length=flags.max_target_length, truncation=True).input_ids
    return [Example(*pair) for pair in zip(sources, labels, strict=True)]


def mlm(tokenizer: Any, records: list[dict[str, str]], flags: argparse.Namespace) -> list[Example]:
    """Leaves the labels empty, because new masks are drawn each time that an example is used."""
    texts = [record["text"] for record in records]
    return [Example(ids, []) for ids in tokenizer(texts, max_length=flags.max_seq_length, truncation=True).input_ids]


def sft(tokenizer: Any, records: list[dict[str, Any]], flags: argparse.Namespace) -> list[Example]:
    if "input_ids" in records[0]:
        return [Example(record["input_ids"], [IGNORED_LABEL, *record["labels"][1:]]) for record in records]
    texts = [record["prompt"] + record["completion"] + tokenizer.eos_token for record in records]
    tokens = tokenizer(texts, max_length=flags.max_seq_length, truncation=True, return_offsets_mapping=True)
    examples = []
    for record, ids, spans in zip(records, tokens.input_ids, tokens.offset_mapping, strict=True):
        prompt_tokens = sum(end <= len(record["prompt"]) for _, end in spans)
        examples.append(Example(ids, [IGNORED_LABEL] * prompt_tokens + ids[prompt_tokens:]))
    return examples


TASKS = {"summarization": summarization, "mlm": mlm, "sft": sft}


class Data:
    def __init__(self, flags: argparse.Namespace) -> None:
        self.task = flags.task
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(flags.model_name_or_path)
        with flags.train_file.open(encoding="utf-8") as lines:
            self.examples = TASKS[self.task](self.tokenizer, [json.loads(line) for line in lines], flags)

    def global_batches(self, size: int) -> Iterator[list[Example]]:
        """Yields batches in file order, epoch after epoch. An epoch's last batch may be short."""
        for step, first in enumerate(itertools.cycle(range(0, len(self.examples), size)), start=1):
            batch = self.examples[first : first + size]
            if self.task == "mlm":
                batch = [Example(*masked(each.source, step, first + i, self.tokenizer)) for i, each in enumerate(batch)]
            yield batch

    def token_count(self, batch: list[Example]) -> int:
        return sum(len(each.source) + (len(each.labels) if self.task == "summarization" else 0) for each in batch)
