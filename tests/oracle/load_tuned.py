"""Loads the folders that lora.sbatch, dpo.sbatch and merge.sbatch wrote, and prints what PEFT and transformers find."""

import json
import sys
from pathlib import Path

import peft
import torch
import transformers

home = Path(sys.argv[1])
tokenizer = transformers.AutoTokenizer.from_pretrained(home / "chat-model")


def records(name):
    return [json.loads(line) for line in (home / name).read_text().splitlines()]


@torch.no_grad()
def answer_log_probability(model, prompt, answer):
    start = len(tokenizer.apply_chat_template(prompt, add_generation_prompt=True)["input_ids"])
    ids = torch.tensor([tokenizer.apply_chat_template(prompt + answer)["input_ids"]])
    log_probabilities = model(ids).logits[0, start - 1 : -1].log_softmax(1)
    return log_probabilities.gather(1, ids[0, start:, None]).sum().item()


def scores(model):
    """Returns the log-probability of the held-out answers, and each held-out chosen answer's lead over the rejected."""
    chats = [record["messages"] for record in records("held-out.jsonl")]
    return {
        "answers": sum(answer_log_probability(model, chat[:-1], chat[-1:]) for chat in chats),
        "leads": [
            answer_log_probability(model, pair["prompt"], pair["chosen"])
            - answer_log_probability(model, pair["prompt"], pair["rejected"])
            for pair in records("held-out-pairs.jsonl")
        ],
    }


found = {}
for name in ("chat-adapter", "dpo-adapter"):
    adapted = peft.AutoPeftModelForCausalLM.from_pretrained(home / name, dtype=torch.float32)
    found[name] = scores(adapted)
with adapted.disable_adapter():
    found["base"] = scores(adapted)
found["chat-model"] = scores(
    transformers.AutoModelForCausalLM.from_pretrained(home / "chat-model", dtype=torch.float32)
)
print(json.dumps(found))
