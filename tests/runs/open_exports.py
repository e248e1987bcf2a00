"""open_exports.py FOLDER: loads the three reference runs' models in transformers, and prints the results as JSON."""

import json
import sys
from pathlib import Path

import transformers

folder, answer = Path(sys.argv[1]), {}
for run, auto in (("a", "Seq2SeqLM"), ("b", "MaskedLM"), ("c", "CausalLM")):
    path = folder / f"run-{run}"
    loader = getattr(transformers, f"AutoModelFor{auto}")
    model, report = loader.from_pretrained(path, output_loading_info=True, trust_remote_code=True)
    tokenizer = transformers.AutoTokenizer.from_pretrained(path, trust_remote_code=True)
    ids = tokenizer("the river 가가 가개", return_tensors="pt").input_ids
    answer[run] = {
        "problems": [str(problem) for problems in report.values() for problem in problems],
        "tokens": len(tokenizer),
        "pad": tokenizer.pad_token_id,
        "ids": ids[0].tolist(),
        "loss": model(input_ids=ids, labels=ids).loss.item(),
    }
print(json.dumps(answer))
