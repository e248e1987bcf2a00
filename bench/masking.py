"""Reproduces the token masking of `strain train --task mlm`, so that DeepSpeed trains on the same masks."""

from typing import Any

IGNORED_LABEL = -100
RATE = 0.15
SEED = 42
MASK_64 = 2**64 - 1
COUNT, CHOICE, TREATMENT, REPLACEMENT = range(4)


def derive(key: int, number: int) -> int:
    """Returns a new random key for `number`, with SplitMix64."""
    key = (key + (number + 1) * 0x9E3779B97F4A7C15) & MASK_64
    key = ((key ^ (key >> 30)) * 0xBF58476D1CE4E5B9) & MASK_64
    key = ((key ^ (key >> 27)) * 0x94D049BB133111EB) & MASK_64
    return key ^ (key >> 31)


def masked(ids: list[int], step: int, record: int, tokenizer: Any) -> tuple[list[int], list[int]]:
    """Returns the model's input and the labels. Steps count from 1, and records from 0."""
    key = derive(derive(SEED, step) ^ MASK_64, record)
    frame = (tokenizer.cls_token_id, tokenizer.sep_token_id)
    candidates = [at for at, token in enumerate(ids) if token not in frame]
    wanted = max(int(RATE * len(candidates) + (derive(key, COUNT) >> 11) / 2**53), 1)
    source, labels = ids.copy(), [IGNORED_LABEL] * len(ids)
    for passed, at in enumerate(candidates):
        if derive(derive(key, CHOICE), at) % (len(candidates) - passed) >= wanted:
            continue
        wanted -= 1
        labels[at] = ids[at]
        tenth = derive(derive(key, TREATMENT), at) % 10
        if tenth < 8:
            source[at] = tokenizer.mask_token_id
        elif tenth == 8:
            source[at] = derive(derive(key, REPLACEMENT), at) % len(tokenizer)
    return source, labels
