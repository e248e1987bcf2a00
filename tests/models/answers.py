"""What transformers gives for a model and a batch of token ids.

    answers.py OUT          makes a tiny model of each kind in OUT/KIND, with a batch and the answers beside it
    answers.py OUT MODEL    answers for MODEL on OUT/batch.json

exact.safetensors has the loss and every gradient in fp64, and fp32.safetensors the same in fp32; their distance is the
oracle's own rounding. texts.json has what a tiny model generates.
"""

import json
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
STACK = {"hidden_size": 42, "intermediate_size": 53, "num_hidden_layers": 2, "num_attention_heads": 3}
LLAMA = STACK | {"max_position_embeddings": 96, "num_key_value_heads": 1}
GPT2 = {"n_embd": 42, "n_layer": 2, "n_head": 6, "n_positions": 96, "n_inner": 53}
MUP = {"mup_embeddings_scale": 3.6, "mup_output_alpha": 2.22, "mup_width_scale": 0.3, "mup_scale_qk_dot_by_d": True}


def rope(kind, **settings):
    return LLAMA | {"rope_parameters": {"rope_type": kind, "rope_theta": 500.0, "factor": 4.0} | settings}


KINDS = {
    "t5": {"d_model": 22, "d_kv": 7, "d_ff": 53, "num_layers": 2, "num_heads": 3, "decoder_start_token_id": 3},
    "bert": STACK,
    "bert untied": STACK | {"tie_word_embeddings": False, "hidden_act": "relu"},
    "gpt2": GPT2,
    "gpt2 untied": GPT2 | {"tie_word_embeddings": False, "scale_attn_by_inverse_layer_idx": True},
    "btlm": GPT2
    | MUP
    | {"activation_function": "swiglu", "position_embedding_type": "alibi", "layer_norm_epsilon": 1e-5},
    "llama": LLAMA | {"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 3},
    "llama linear": rope("linear") | {"tie_word_embeddings": True},
    "llama dynamic": rope("dynamic") | {"max_position_embeddings": 40},
    "llama 3": rope("llama3", low_freq_factor=1.0, high_freq_factor=4.0, original_max_position_embeddings=48),
    "mistral": LLAMA | {"sliding_window": 7, "head_dim": 10},
    "qwen2": LLAMA | {"use_sliding_window": True, "sliding_window": 7, "max_window_layers": 1},
    "qwen3": rope("yarn", original_max_position_embeddings=24) | {"head_dim": 18},
}

DECODINGS = [
    {"max_new_tokens": 14},
    {"max_length": 26, "min_length": 15, "repetition_penalty": 1.5, "suppress_tokens": [4, 7]},
    {"max_new_tokens": 14, "num_beams": 3},
    {"max_new_tokens": 14, "num_beams": 2, "early_stopping": True, "length_penalty": 2.0, "no_repeat_ngram_size": 2},
    {"max_new_tokens": 9, "num_beams": 3, "early_stopping": "never", "min_new_tokens": 3, "repetition_penalty": 1.2},
]


def class_of(kind):
    special = {
        "t5": transformers.AutoModelForSeq2SeqLM,
        "bert": transformers.AutoModelForMaskedLM,
        "btlm": BTLMLMHeadModel,
    }
    return special.get(kind, transformers.AutoModelForCausalLM)


def write_gradients(folder, out):
    batch = json.loads((out / "batch.json").read_text())
    source, labels = (
        pad_sequence([torch.tensor(ids) for ids in batch[side]], batch_first=True, padding_value=-100)
        for side in ("source", "labels")
    )
    kind = json.loads((folder / "config.json").read_text())["model_type"]
    for name, dtype in (("fp32", torch.float32), ("exact", torch.float64)):
        model = class_of(kind).from_pretrained(folder).to(dtype).eval()
        own_loss, logits = model(input_ids=source.clamp(min=0), attention_mask=source >= 0, labels=labels)[:2]
        # transformers takes a causal loss in fp32 whatever the model's type, which puts gpt2's gradients 0.7% off.
        logits, targets = (logits, labels) if kind in ("t5", "bert") else (logits[:, :-1], labels[:, 1:])
        logits, targets = logits[targets >= 0], targets[targets >= 0]
        assert abs(own_loss / torch.nn.functional.cross_entropy(logits.to(own_loss.dtype), targets) - 1) < 1e-5
        loss = torch.nn.functional.cross_entropy(logits.double(), targets)
        loss.backward()
        tensors = {key: value.grad.float() for key, value in model.named_parameters() if value.grad is not None}
        save_file(tensors | {"loss": loss.detach().float().reshape(1)}, out / f"{name}.safetensors")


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
        model = class_of(kind).from_config(transformers.AutoConfig.for_model(kind, **TOKENS, **settings))
    model.save_pretrained(out / "new")
    # New weights are too small, and too many of them 0 or 1, to show a mistake.
    for name, value in model.named_parameters():
        value.data += torch.randn_like(value) * (0 if "slopes" in name else 0.2)
    model.save_pretrained(out)

    source = random_ids(61, 2, 17)
    some = [[token if i % 3 else -100 for i, token in enumerate(ids)] for ids in random_ids(61, 2, 17)]
    (out / "batch.json").write_text(
        json.dumps({"source": source, "labels": random_ids(9, 30, 1) if kind == "t5" else some})
    )
    write_gradients(out, out)
    if kind != "bert":
        write_texts(model.eval(), out)


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.manual_seed(1)
    if len(sys.argv) > 2:
        write_gradients(Path(sys.argv[2]), Path(sys.argv[1]))
    else:
        for case, given in KINDS.items():
            write_tiny(case.split()[0], given, Path(sys.argv[1], case))
