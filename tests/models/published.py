"""What transformers gives for a published chat model: published.py MODEL EXAMPLE.

EXAMPLE is a line of `strain preview --json`. This prints its loss, and how the model goes on from a fixed prompt.
"""

import json
import sys

import torch
import transformers

model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32)
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
example = {key: torch.tensor([ids]) for key, ids in json.loads(sys.argv[2]).items()}
with torch.no_grad():
    loss = model(**example).loss.item()
prompt = tokenizer("The capital of France is", return_tensors="pt")
whole = model.generate(**prompt, max_new_tokens=6, do_sample=False)[0]
print(json.dumps({"loss": loss, "text": tokenizer.decode(whole[prompt.input_ids.size(1) :])}))
