"""Writes what TRL and transformers make of the inputs in the current folder to answers.json."""

import dataclasses
import json
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, get_scheduler
from trl import (
    DatasetMixtureConfig,
    ModelConfig,
    ScriptArguments,
    SFTConfig,
    TrlParser,
    clone_chat_template,
    get_dataset,
)

questions = json.loads(Path("questions.json").read_text())
answers = {"mixtures": [], "schedules": []}

for file in questions["mixtures"]:
    (mixture,) = TrlParser([DatasetMixtureConfig]).parse_args_and_config(["--config", file])
    answers["mixtures"].append({name: list(split["text"]) for name, split in get_dataset(mixture).items()})

for name, keywords in questions["schedules"]:
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.01)
    schedule = get_scheduler(name, optimizer, 3, 20, keywords)
    answers["schedules"].append([0.01 * schedule.lr_lambdas[0](step) for step in range(20)])

model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained("model"))
_, tokenizer, _ = clone_chat_template(model, AutoTokenizer.from_pretrained("model"), "donor", None)
answers["borrowed"] = {
    "ids": tokenizer.apply_chat_template(questions["conversation"])["input_ids"],
    "eos": tokenizer.eos_token_id,
    "exported_eos": AutoTokenizer.from_pretrained("borrowed").eos_token_id,
}

answers["defaults"] = {
    field.name: getattr(config, field.name)
    for config in (SFTConfig(use_cpu=True), ModelConfig(), ScriptArguments())
    for field in dataclasses.fields(config)
    if isinstance(getattr(config, field.name), bool | int | float | str)
}
Path("answers.json").write_text(json.dumps(answers))
