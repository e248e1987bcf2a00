"""Loads each exported folder in transformers, and prints its settings as a JSON object keyed by folder name."""

import json
import sys
from pathlib import Path

from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

found = {}
for folder in sys.argv[1:]:
    config, tokenizer = AutoConfig.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder)
    keys = ("bos_token_id", "eos_token_id", "pad_token_id")
    settings = {
        "rope": getattr(config, "rope_parameters", None),
        "tokenizer": [getattr(tokenizer, key) for key in keys],
        "config": [getattr(config, key) for key in keys],
        "generation": [getattr(model.generation_config, key) for key in keys],
    }
    if tokenizer.chat_template:
        question = [{"role": "user", "content": "Which?"}]
        prompt = tokenizer.apply_chat_template(question, add_generation_prompt=True, return_tensors="pt")
        written = model.generate(**prompt, max_new_tokens=30, do_sample=False)
        settings["answer"] = tokenizer.decode(written[0, prompt["input_ids"].shape[1] :])
    found[Path(folder).name] = settings
print(json.dumps(found))
