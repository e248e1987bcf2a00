"""What transformers gives for a model and a batch of token ids.

    answers.py OUT          makes a tiny model of each kind in OUT/KIND, with a batch and the answers beside it
    answers.py OUT MODEL    answers for MODEL on OUT/batch.json

Each file in kinds/ has settings that are "common" to its kinds, and those of each kind. A kind's name starts with its
model_type. If STRAIN_KINDS is set, only the kinds that match that regular expression are made.

exact.safetensors has the loss and every gradient in fp64, and fp32.safetensors the same in fp32; their distance is the
oracle's own rounding. texts.json has what a tiny model generates.
"""

import copy
import json
import os
import re
import sys
from pathlib import Path

import torch
import transformers
from btlm.configuration_btlm import BTLMConfig
from btlm.modeling_btlm import BTLMLMHeadModel
from safetensors.torch import save_file
from torch.nn.utils.rnn import pad_sequence

VOCABULARY, ENDS = 67, [1, 5, 9]
TOKENS = {"vocab_size": VOCABULARY, "bos_token_id": 2, "eos_token_id": ENDS, "pad_token_id": 3}
ENCODERS = ("bert", "modernbert", "roberta", "xlm-roberta")

DECODINGS = [
    {"max_new_tokens": 14},
    {"max_length": 26, "min_length": 15, "repetition_penalty": 1.5, "suppress_tokens": [4, 7]},
    {"max_new_tokens": 14, "num_beams": 3},
    {"max_new_tokens": 14, "num_beams": 2, "early_stopping": True, "length_penalty": 2.0, "no_repeat_ngram_size": 2},
    {"max_new_tokens": 9, "num_beams": 3, "early_stopping": "never", "min_new_tokens": 3, "repetition_penalty": 1.2},
]


def kinds():
    for file in sorted(Path(__file__).with_name("kinds").glob("*.json")):
        cases = json.loads(file.read_text())
        common = cases.pop("common")
        for name, settings in cases.items():
            if re.search(os.environ.get("STRAIN_KINDS", ""), name):
                yield name, common | settings


def class_of(kind):
    special = {
        "t5": transformers.AutoModelForSeq2SeqLM,
        "btlm": BTLMLMHeadModel,
    } | dict.fromkeys(ENCODERS, transformers.AutoModelForMaskedLM)
    return special.get(kind, transformers.AutoModelForCausalLM)


def write_gradients(folder, out):
    batch = json.loads((out / "batch.json").read_text())
    source, labels = (
        pad_sequence([torch.tensor(ids) for ids in batch[side]], batch_first=True, padding_value=-100)
        for side in ("source", "labels")
    )
    kind = json.loads((folder / "config.json").read_text())["model_type"]
    # A causal model never sees the padding after a text. With a mask, a window of only padding would give NaN in fp64.
    mask = source >= 0 if kind in ("t5", *ENCODERS) else None
    for name, dtype in (("fp32", torch.float32), ("exact", torch.float64)):
        model = class_of(kind).from_pretrained(folder).to(dtype).eval()
        own_loss, logits = model(input_ids=source.clamp(min=0), attention_mask=mask, labels=labels)[:2]
        # transformers takes a causal loss in fp32 whatever the model's type, which puts gpt2's gradients 0.7% off.
        logits, targets = (logits, labels) if kind in ("t5", *ENCODERS) else (logits[:, :-1], labels[:, 1:])
        logits, targets = logits[targets >= 0], targets[targets >= 0]
        assert abs(own_loss / torch.nn.functional.cross_entropy(logits.to(own_loss.dtype), targets) - 1) < 1e-5
        loss = torch.nn.functional.cross_entropy(logits.double(), targets)
        loss.backward()
        tensors = {key: value.grad.float() for key, value in model.named_parameters() if value.grad is not None}
        # XLM-R lists its head first, so its tied weights appear under names that no folder has.
        for key, stored in model.all_tied_weights_keys.items() if kind == "xlm-roberta" else ():
            tensors[stored] = tensors.pop(key, tensors.get(stored))
        reported = loss if name == "exact" else own_loss
        save_file(tensors | {"loss": reported.detach().float().reshape(1)}, out / f"{name}.safetensors")


def random_ids(*lengths):
    return [torch.randint(VOCABULARY, (length,)).tolist() for length in lengths]


def write_texts(model, out):
    prompts, texts = random_ids(11, 1, 4), []
    for settings in DECODINGS:
        answers = []
        for prompt in prompts:
            ids = torch.tensor([prompt])
            whole = model.generate(ids, attention_mask=torch.ones_like(ids), use_cache=False, **settings)[0].tolist()
            answers.append(whole[1 if model.config.is_encoder_decoder else len(prompt) :])
        texts.append({"settings": settings, "answers": answers})
    (out / "texts.json").write_text(json.dumps({"prompts": prompts, "texts": texts}))


def write_tiny(kind, settings, out):
    if kind == "btlm":
        model = BTLMLMHeadModel(BTLMConfig(**TOKENS, **settings))
    else:
        model = class_of(kind).from_config(transformers.AutoConfig.for_model(kind, **TOKENS, **copy.deepcopy(settings)))
    model.save_pretrained(out / "new")
    # New weights are too small, and too many of them 0 or 1, to show a mistake.
    for name, value in model.named_parameters():
        value.data += torch.randn_like(value) * (0 if "slopes" in name else 0.2)
    for name, value in model.named_buffers():
        if name.endswith("layer_scalar"):
            value.uniform_(0.5, 1.5)
    model.save_pretrained(out)
    # The settings go into the folder as they were given, so that their older spellings and the defaults are tested.
    if kind != "btlm":
        (out / "config.json").write_text(json.dumps({"model_type": kind} | TOKENS | settings))

    source = random_ids(61, 2, 17)
    some = [[token if i % 3 else -100 for i, token in enumerate(ids)] for ids in random_ids(61, 2, 17)]
    (out / "batch.json").write_text(
        json.dumps({"source": source, "labels": random_ids(9, 30, 1) if kind == "t5" else some})
    )
    write_gradients(out, out)
    if kind not in ENCODERS:
        write_texts(model.eval(), out)


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if len(sys.argv) > 2:
        write_gradients(Path(sys.argv[2]), Path(sys.argv[1]))
    else:
        for case, given in kinds():
            torch.manual_seed(1)
            write_tiny(case.split()[0], given, Path(sys.argv[1], case))
