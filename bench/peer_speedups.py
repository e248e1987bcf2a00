"""What an expert does to make transformers faster on a CPU: batches without padding, and torch.compile."""

import itertools
import os
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from masking import IGNORED_LABEL
from peer_data import Example

SPLIT_ATTENTION = "split_sequences"


@torch.compiler.disable  # type: ignore[untyped-decorator]
def split_attention(module: Any, query: Any, key: Any, value: Any, mask: Any, **options: Any) -> tuple[Any, None]:
    """Runs SDPA on each sequence of a row by itself. It stands in for flash attention, which a CPU does not have."""
    lengths = [length for length in options["cu_seq_lens_q"].diff().tolist() if length > 0]
    parts = zip(*(each.split(lengths, dim=2) for each in (query, key, value)), strict=True)
    return torch.cat([sdpa_attention_forward(module, *part, None, **options)[0] for part in parts], dim=1), None


transformers.AttentionInterface.register(SPLIT_ATTENTION, split_attention)


def attention_for(batches: str) -> str:
    return SPLIT_ATTENTION if batches == "split" else "sdpa"


def one_row(rows: list[list[int]]) -> Any:
    return torch.tensor([list(itertools.chain.from_iterable(rows))])


def same_sequence(queries: list[list[int]], keys: list[list[int]]) -> Any:
    """Returns the mask that lets each token of one row see only the tokens of its own sequence."""
    query, key = (one_row([[index] * len(row) for index, row in enumerate(rows)]) for rows in (queries, keys))
    return (key == query.T)[None, None]


def inputs_in_one_row(examples: list[Example], task: str, batches: str, start_token: int | None) -> dict[str, Any]:
    """Returns the model's arguments for examples that are joined without padding."""
    sources, labels = [each.source for each in examples], [each.labels for each in examples]
    inputs = {"input_ids": one_row(sources)}
    if task == "summarization":
        assert start_token is not None
        return inputs | {
            "attention_mask": same_sequence(sources, sources),
            "decoder_input_ids": one_row([[start_token, *row[:-1]] for row in labels]),
            "decoder_attention_mask": same_sequence(labels, labels).tril(),
            "cross_attention_mask": same_sequence(labels, sources),
            "labels": one_row(labels),
        }
    inputs["position_ids"] = one_row([list(range(len(row))) for row in sources])
    if task == "mlm":
        inputs["token_type_ids"] = torch.zeros_like(inputs["input_ids"])
    else:
        labels = [[IGNORED_LABEL, *row[1:]] for row in labels]  # No sequence predicts the start of the next.
    if batches == "split":
        inputs["cu_seq_lens_q"] = torch.tensor([0, *itertools.accumulate(map(len, sources))])
    else:
        mask = same_sequence(sources, sources)
        inputs["attention_mask"] = mask if task == "mlm" else mask.tril()
    return inputs | {"labels": one_row(labels)}


class WithCrossMask(torch.nn.Module):  # type: ignore[misc]
    """Gives an encoder-decoder's cross-attention a mask of its own, where transformers would reuse the encoder's."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.config = model, model.config

    def forward(self, input_ids: Any, attention_mask: Any, cross_attention_mask: Any, **inputs: Any) -> Any:
        encoded = self.model.encoder(input_ids=input_ids, attention_mask=attention_mask)
        return self.model(encoder_outputs=encoded, attention_mask=cross_attention_mask, **inputs)


def compile_in_place(model: Any, what: str, ragged: bool) -> None:
    """Compiles the whole "model", or each of its "layers", which takes much less time. Later runs reuse the code."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache / "strain/inductor")
    # A pool of compilers would keep its memory, and share the rank's core with the first steps.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    layers = [each for each in model.modules() if isinstance(each, transformers.GradientCheckpointingLayer)]
    for module in layers if what == "layers" else [model]:
        module.compile(dynamic=ragged)
