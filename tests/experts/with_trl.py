"""Repeats some runs of strain with TRL's trainers: python with_trl.py CASES.json ANSWERS.json.

A case has a task, a model's folder, its records and the flags that both programs take. Its answer is the trainer's log.
The first line also has the load of the experts, from the routers' logits for the first batch.
"""

import json
import sys
import tempfile
from pathlib import Path

import torch
from datasets import Dataset, disable_progress_bars
from transformers import AutoModelForCausalLM, AutoTokenizer, HfArgumentParser
from trl import DPOConfig, DPOTrainer, SFTConfig, SFTTrainer

FIXED = (
    "--use_cpu --bf16 false --gradient_checkpointing false --train_sampling_strategy sequential --logging_steps 1 "
    "--learning_rate 0.002 --adam_epsilon 1e-5 --save_strategy no --report_to none --disable_tqdm true"
)
TRAINERS = {"sft": (SFTConfig, SFTTrainer), "dpo": (DPOConfig, DPOTrainer)}


@torch.no_grad()
def load_of_experts(model, batch):
    output = model(input_ids=batch["input_ids"], attention_mask=batch["attention_mask"], output_router_logits=True)
    real = batch["attention_mask"].flatten().bool()
    choices = [logits[real].topk(model.config.num_experts_per_tok).indices.flatten() for logits in output.router_logits]
    counts = torch.stack([each.bincount(minlength=model.config.num_experts) for each in choices]).double()
    return {
        "expert_load_max": (counts.amax(1) / counts.mean(1)).mean().item(),
        "expert_idle_fraction": (counts == 0).double().mean().item(),
    }


def answer(case):
    config_class, trainer_class = TRAINERS[case["task"]]
    model, report = AutoModelForCausalLM.from_pretrained(case["model"], output_loading_info=True)
    assert not any(report.values()), report
    records = Dataset.from_list([json.loads(line) for line in Path(case["records"]).read_text().splitlines()])
    with tempfile.TemporaryDirectory() as scratch:
        words = [*FIXED.split(), "--output_dir", scratch, *case["flags"]]
        (arguments,) = HfArgumentParser(config_class).parse_args_into_dataclasses(words)
        tokenizer = AutoTokenizer.from_pretrained(case["model"])
        trainer = trainer_class(model, args=arguments, processing_class=tokenizer, train_dataset=records)
        load = load_of_experts(model, next(iter(trainer.get_train_dataloader())))
        trainer.train()
    steps = [line for line in trainer.state.log_history if "grad_norm" in line]
    return [steps[0] | load, *steps[1:]]


if __name__ == "__main__":
    disable_progress_bars()
    cases = json.loads(Path(sys.argv[1]).read_text())
    Path(sys.argv[2]).write_text(json.dumps([answer(case) for case in cases]))
