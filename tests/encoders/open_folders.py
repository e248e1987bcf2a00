"""Opens strain's folders with transformers and PEFT: open_folders.py CASES.json ANSWERS.json.

A case names a folder. Without records it is a masked language model, whose answer is the sum of its squared logits.
With them it is a classifier, whose answer has the records' token ids, their mean loss and the norm of its gradient. The
ids come from the folder's tokenizer, and must also be those of the "tokenizer" that a case may name.
"""

import json
import sys
from pathlib import Path

import peft
import torch
import transformers


def load(auto, folder):
    if not (folder / "adapter_config.json").exists():
        model, report = auto.from_pretrained(folder, output_loading_info=True)
        assert not any(report.values()), (folder, report)
        return model
    settings, options = json.loads((folder / "trained_config.json").read_text()), {}
    if quantization := settings.pop("quantization_config", None):
        quantization = transformers.BitsAndBytesConfig(**quantization, llm_int8_skip_modules=["classifier"])
        options = {"quantization_config": quantization, "device_map": "cpu"}
    base = peft.PeftConfig.from_pretrained(folder).base_model_name_or_path
    model = auto.from_pretrained(base, config=transformers.AutoConfig.for_model(**settings), **options)
    # Outside training, bitsandbytes may compute in bf16.
    return peft.PeftModel.from_pretrained(model, folder, is_trainable=True).train(bool(options))


def answer(case):
    folder = Path(case["folder"])
    if "records" not in case:
        logits = load(transformers.AutoModelForMaskedLM, folder)(input_ids=torch.tensor([[2, 7, 4, 9, 3]])).logits
        return {"logits": logits.square().sum().item()}

    model = load(transformers.AutoModelForSequenceClassification, folder)
    records = [json.loads(line) for line in Path(case["records"]).read_text().splitlines()]
    texts = [[record[key] for record in records] for key in ("text", "second") if key in records[0]]
    batch, original = (
        transformers.AutoTokenizer.from_pretrained(name)(*texts, padding=True, return_tensors="pt")
        for name in (folder, case.get("tokenizer", folder))
    )
    assert batch.input_ids.equal(original.input_ids), folder
    labels = torch.tensor([model.config.label2id[record["label"]] for record in records])
    loss = model(input_ids=batch.input_ids, attention_mask=batch.attention_mask, labels=labels).loss
    loss.backward()
    gradients = [weight.grad for weight in model.parameters() if weight.grad is not None]
    return {
        "ids": [ids[mask > 0].tolist() for ids, mask in zip(batch.input_ids, batch.attention_mask, strict=True)],
        "loss": loss.item(),
        "grad_norm": torch.nn.utils.get_total_norm(gradients).item(),
    }


torch.set_num_threads(1)
cases = json.loads(Path(sys.argv[1]).read_text())
Path(sys.argv[2]).write_text(json.dumps({name: answer(case) for name, case in cases.items()}))
