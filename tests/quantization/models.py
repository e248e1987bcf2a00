"""Quantizes tiny models with transformers, and trains adapters on some with PEFT: models.py FOLDER...

Each folder has a config.json, a tokenizer, and a quantization.json with arguments for BitsAndBytesConfig. It gains the
subfolders base/ and quantized/. If it has examples.jsonl, from `strain preview`, it also gains an untrained adapter/,
and peft/metrics.jsonl with the steps that train it.
"""

import json
import shutil
import sys
from pathlib import Path

import peft
import torch
import transformers

STEPS, BATCH = 20, 3
CLASSES = {"t5": transformers.AutoModelForSeq2SeqLM, "bert": transformers.AutoModelForMaskedLM}


def save(model, folder, name):
    model.save_pretrained(folder / name)
    for file in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(folder / file, folder / name)


def train(model, folder):
    examples = [json.loads(line) for line in (folder / "examples.jsonl").read_text().splitlines()]
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=3e-3, eps=1e-5, weight_decay=0)
    model.train()
    steps = []
    for step in range(STEPS):
        batch = examples[step * BATCH : (step + 1) * BATCH]
        count = sum(label != -100 for example in batch for label in example["labels"])
        loss = 0
        for example in batch:
            tensors = {key: torch.tensor([ids]) for key, ids in example.items()}
            loss += model(**tensors, num_items_in_batch=count).loss
        loss.backward()
        steps.append({"loss": loss.item(), "grad_norm": torch.nn.utils.clip_grad_norm_(trained, 1).item()})
        optimizer.step()
        optimizer.zero_grad()
    (folder / "peft").mkdir()
    (folder / "peft/metrics.jsonl").write_text("".join(json.dumps(step) + "\n" for step in steps))
    (folder / "peft/eval.jsonl").touch()


for folder in map(Path, sys.argv[1:]):
    torch.manual_seed(0)
    config = transformers.AutoConfig.from_pretrained(folder)
    auto = CLASSES.get(config.model_type, transformers.AutoModelForCausalLM)
    save(auto.from_config(config), folder, "base")
    settings = json.loads((folder / "quantization.json").read_text())
    quantization = transformers.BitsAndBytesConfig(load_in_4bit=True, **settings)
    model = auto.from_pretrained(folder / "base", quantization_config=quantization, device_map="cpu")
    save(model, folder, "quantized")
    if (folder / "examples.jsonl").exists():
        model = peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM", r=4, target_modules="all-linear"))
        save(model, folder, "adapter")
        train(model, folder)
