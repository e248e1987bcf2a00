"""Records transformers' training flags and schedules in the JSON file beside this one. Run it with ./dev python."""

import dataclasses
import itertools
import json
from pathlib import Path

import torch
import transformers

TOTAL_STEPS = 12
PEAK = 1e-3


def rates(name: str, warmup_steps: float) -> list[float]:
    arguments = transformers.TrainingArguments(warmup_steps=warmup_steps, use_cpu=True)
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=PEAK)
    scheduler = transformers.get_scheduler(name, optimizer, arguments.get_warmup_steps(TOTAL_STEPS), TOTAL_STEPS)
    used = []
    for _ in range(TOTAL_STEPS):
        used.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    return used


def main() -> None:
    fields = [field for field in dataclasses.fields(transformers.TrainingArguments) if field.init]
    cases = itertools.product(["linear", "cosine", "constant", "constant_with_warmup"], [0, 1, 5, 0.3, 20])
    record = {
        "transformers_version": transformers.__version__,
        "defaults": {field.name: None if field.default is dataclasses.MISSING else field.default for field in fields},
        "learning_rate": PEAK,
        "schedules": [{"type": name, "warmup_steps": warmup, "lr": rates(name, warmup)} for name, warmup in cases],
    }
    Path(__file__).with_suffix(".json").write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    main()
