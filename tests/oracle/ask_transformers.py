"""ask_transformers.py EXPORT ORIGINAL RECORDS PREFIX MAX_NEW_TOKENS

Loads a model that strain has exported with transformers, compares it with the original, and prints the results as JSON.
"""

import json
import sys
from pathlib import Path

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

export, original_name, records_file, prefix, max_new_tokens = sys.argv[1:]
records = [json.loads(line) for line in Path(records_file).read_text(encoding="utf-8").splitlines()]
torch.set_grad_enabled(False)
torch.set_num_threads(1)

model, report = AutoModelForSeq2SeqLM.from_pretrained(export, output_loading_info=True)
tokenizer = AutoTokenizer.from_pretrained(export)
original = AutoModelForSeq2SeqLM.from_pretrained(original_name)
original_tokenizer = AutoTokenizer.from_pretrained(original_name)

summaries, loss_sum, label_count = [], 0.0, 0
for record in records:
    source = tokenizer(prefix + record["text"], return_tensors="pt")
    labels = tokenizer(record["summary"], return_tensors="pt").input_ids
    generated = model.generate(**source, max_new_tokens=int(max_new_tokens), num_beams=1, do_sample=False)
    summaries.append(tokenizer.decode(generated[0], skip_special_tokens=True))
    loss_sum += model(**source, labels=labels).loss.item() * labels.numel()
    label_count += labels.numel()

weights = model.state_dict()
changes = [(weights[name] - before).abs().max().item() for name, before in original.state_dict().items()]
answer = {
    "loading_problems": [str(problem) for problems in report.values() for problem in problems],
    "tied": torch.equal(model.lm_head.weight, model.shared.weight),
    "scales_output": model.config.scale_decoder_outputs,
    "least_change": min(changes),
    "greatest_change": max(changes),
    "summaries": summaries,
    "loss": loss_sum / label_count,
    "ids": [tokenizer(record["text"]).input_ids for record in records],
    "original_ids": [original_tokenizer(record["text"]).input_ids for record in records],
}
print(json.dumps(answer))
