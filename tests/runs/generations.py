"""generations.py ARTICLES: prints, as JSON, the results of transformers and rouge-score for commands_test.cpp."""

import json
import sys
from pathlib import Path

import torch
from rouge_score.rouge_scorer import RougeScorer
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

records = [json.loads(line) for line in Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()]
torch.set_num_threads(1)
model = AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small")
tokenizer = AutoTokenizer.from_pretrained("google-t5/t5-small")


def summary(record, **settings):
    ids = model.generate(**tokenizer("summarize: " + record["text"], return_tensors="pt"), **settings)
    return tokenizer.decode(ids[0], skip_special_tokens=True)


task = {key: value for key, value in model.config.task_specific_params["summarization"].items() if key != "prefix"}
answer = {"task": summary(records[0], **task | {"max_length": 45})}

scorer = RougeScorer(["rouge1", "rouge2", "rougeL"], use_stemmer=True)
for record in records:
    reference = tokenizer.decode(tokenizer(record["summary"]).input_ids, skip_special_tokens=True)
    for name, score in scorer.score(reference, summary(record, max_length=28, num_beams=2)).items():
        answer[name] = answer.get(name, 0) + 100 * score.fmeasure / len(records)

model = AutoModelForCausalLM.from_pretrained("openai-community/gpt2")
tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")
prompt = tokenizer("The cluster has", return_tensors="pt")
for name, beams in (("greedy", 1), ("beams", 3)):
    answer[name] = tokenizer.decode(model.generate(**prompt, num_beams=beams)[0, prompt.input_ids.shape[1] :])
print(json.dumps(answer))
