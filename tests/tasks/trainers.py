"""Repeats some runs of strain with TRL's and transformers' trainers: python trainers.py CASES.json ANSWERS.json.

A case has a task, the folder that strain started from, its records, the flags that both programs take, and the folder
that strain wrote. The answer has the trainer's log, and the held-out scores that strain's folder gets here.
"""

import json
import sys
import tempfile
from pathlib import Path

import torch
from datasets import Dataset, disable_progress_bars
from peft import PeftModel
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    HfArgumentParser,
    Trainer,
    TrainingArguments,
)
from trl import DPOConfig, DPOTrainer, RewardConfig, RewardTrainer

FIXED = (
    "--use_cpu --bf16 false --gradient_checkpointing false --train_sampling_strategy sequential --logging_steps 1 "
    "--per_device_train_batch_size 6 --per_device_eval_batch_size 64 --learning_rate 0.002 --adam_epsilon 1e-5 "
    "--save_strategy no --report_to none --disable_tqdm true"
)


def load(task, folder):
    """Loads a model's folder or an adapter's, and checks that every tensor has found its place."""
    adapter = Path(folder) / "adapter_config.json"
    if adapter.exists():
        settings = json.loads(adapter.read_text())
        base = settings["base_model_name_or_path"]
        assert settings["task_type"] == ("CAUSAL_LM" if task == "dpo" else "SEQ_CLS")
        if task == "dpo":
            return PeftModel.from_pretrained(load(task, base), folder, is_trainable=True)
        trained = json.loads((Path(folder) / "trained_config.json").read_text())
        model = AutoModelForSequenceClassification.from_pretrained(base, config=AutoConfig.for_model(**trained))
        return PeftModel.from_pretrained(model, folder, is_trainable=True)
    kind = AutoModelForCausalLM if task == "dpo" else AutoModelForSequenceClassification
    model, report = kind.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    return model


def records(file):
    return [json.loads(line) for line in Path(file).read_text().splitlines()]


def examples(file, tokenizer, config):
    def target(label):
        if config.problem_type == "multi_label_classification":
            return [float(config.id2label[i] in label) for i in range(config.num_labels)]
        return label if config.problem_type == "regression" else config.label2id[label]

    return [{**tokenizer(each["text"]), "labels": target(each["label"])} for each in records(file)]


def trainer_for(case, folder, scratch):
    task = case["task"]
    kind = {"dpo": DPOConfig, "reward": RewardConfig, "classification": TrainingArguments}[task]
    words = [*FIXED.split(), "--output_dir", scratch, *case["flags"]]
    (arguments,) = HfArgumentParser(kind).parse_args_into_dataclasses(words)
    model, tokenizer = load(task, folder), AutoTokenizer.from_pretrained(folder)
    files = {"train_dataset": case["train"], "eval_dataset": case["held_out"]}
    if task == "classification":
        data = {key: Dataset.from_list(examples(file, tokenizer, model.config)) for key, file in files.items()}
        return Trainer(model, arguments, processing_class=tokenizer, compute_metrics=class_scores, **data)
    data = {key: Dataset.from_list(records(file)) for key, file in files.items()}
    if task == "reward":
        return RewardTrainer(model, arguments, processing_class=tokenizer, **data)
    # TRL finds the reference by itself only for the folder that the run starts from.
    reference = None if folder == case["start"] else load(task, case["start"])
    if isinstance(reference, PeftModel):
        reference = reference.merge_and_unload()
    return DPOTrainer(model, reference, arguments, processing_class=tokenizer, **data)


def class_scores(prediction):
    logits, labels = torch.tensor(prediction.predictions), torch.tensor(prediction.label_ids)
    if logits.shape[1] == 1:
        errors = logits[:, 0] - labels
        pearson = torch.corrcoef(torch.stack([logits[:, 0], labels]))[0, 1]
        return {"mse": errors.square().mean(), "mae": errors.abs().mean(), "pearson": pearson}
    is_single = labels.dim() == 1
    classes = torch.arange(logits.shape[1])
    found = logits.argmax(1)[:, None] == classes if is_single else logits > 0
    true = labels[:, None] == classes if is_single else labels > 0

    def f1(found, true):
        precision, recall = ((found & true).sum() / some.sum().clamp(min=1) for some in (found, true))
        return 2 * precision * recall / (precision + recall).clamp(min=1e-9)

    macro = torch.stack([f1(found[:, i], true[:, i]) for i in classes]).mean()
    accuracy = (found == true).all(1).float().mean()
    return {"accuracy": accuracy, "f1": macro if is_single else f1(found, true), "f1_macro": macro}


def answer(case):
    with tempfile.TemporaryDirectory() as scratch:
        trainer = trainer_for(case, case["start"], scratch)
        trainer.train()
        scores = trainer_for(case, case["trained"], scratch).evaluate()
    return {
        "steps": [line for line in trainer.state.log_history if "grad_norm" in line],
        "held_out": {name.removeprefix("eval_"): value for name, value in scores.items()},
    }


if __name__ == "__main__":
    disable_progress_bars()
    cases = json.loads(Path(sys.argv[1]).read_text())
    Path(sys.argv[2]).write_text(json.dumps([answer(case) for case in cases]))
