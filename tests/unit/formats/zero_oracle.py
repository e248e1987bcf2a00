"""zero_oracle.py FOLDER CASE...: DeepSpeed's checkpoints, and what its zero_to_fp32.py makes of them.

A case is RANKS-STAGE-PRECISION, and then any of -offload, -subgroups, -fp32grads, -nofrozen, -old and -trainer.
It gives FOLDER/CASE/ and FOLDER/CASE.safetensors. FOLDER/base/ is the model that they start from.
"""

import functools
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "bench"))

from zero_checkpoints import on_ranks, train_and_save

# isort: split
import torch
from deepspeed.accelerator import get_accelerator
from deepspeed.utils.zero_to_fp32 import get_fp32_state_dict_from_zero_checkpoint
from safetensors.torch import save_file
from transformers import GPT2Config, GPT2LMHeadModel, T5Config, T5ForConditionalGeneration, Trainer, TrainingArguments


def awkward_model():
    """Tied, with sizes that need padding, frozen weights of which one is smaller than the ranks, and buffers."""
    torch.manual_seed(0)
    config = GPT2Config(vocab_size=37, n_positions=11, n_embd=7, n_layer=2, n_head=1, bos_token_id=0, eos_token_id=0)
    model = GPT2LMHeadModel(config)
    model.transformer.wpe.weight.requires_grad = False
    model.extra_frozen = torch.nn.Parameter(torch.randn(1), requires_grad=False)
    model.register_buffer("extra_scales", torch.randn(3, 2).t())
    model.register_buffer("extra_positions", torch.arange(5))
    return model


def configuration(case):
    _, stage, precision, *options = case.split("-")
    zero = {"stage": int(stage), "reduce_bucket_size": 1000, "stage3_param_persistence_threshold": 10}
    config = {"zero_optimization": zero, "bf16": {"enabled": precision == "bf16"}}
    config["fp16"] = {"enabled": precision == "fp16", "loss_scale": 8}
    if "offload" in options:
        zero |= {"offload_optimizer": {"device": "cpu"}, "round_robin_gradients": True}
        zero |= {"offload_param": {"device": "cpu"}} if stage == "3" else {}
    if "subgroups" in options:
        zero["sub_group_size"] = 50
    if "fp32grads" in options:
        config["data_types"] = {"grad_accum_dtype": "fp32"}
    return config


def train_with_trainer(config, folder):
    torch.manual_seed(0)
    shape = T5Config(vocab_size=37, d_model=7, d_kv=3, d_ff=5, num_layers=1, num_heads=2, decoder_start_token_id=0)
    model = T5ForConditionalGeneration(shape)
    arguments = TrainingArguments(
        folder,
        max_steps=1,
        save_steps=1,
        per_device_train_batch_size=1,
        learning_rate=0.01,
        optim="adamw_torch",
        disable_tqdm=True,
        deepspeed=config | {"train_micro_batch_size_per_gpu": "auto"},
    )
    Trainer(model, arguments, train_dataset=[{"input_ids": [3, 4], "labels": [5, 1]}] * 4).train()


def save_cases(folder, cases):
    for case in cases:
        if case.endswith("-trainer"):
            train_with_trainer(configuration(case), folder / case)
        else:
            excluded = "-nofrozen" in case
            train_and_save(awkward_model(), configuration(case), folder / case, exclude_frozen_parameters=excluded)


def expected_tensors(case, folder):
    stage = case.split("-")[1]
    if stage == "0" or "-fp32grads" in case:  # zero_to_fp32.py reads neither
        module = torch.load(folder / "global_step1/mp_rank_00_model_states.pt", weights_only=False)["module"]
        return module if stage == "0" else {name: tensor.bfloat16() for name, tensor in module.items()}
    tensors = get_fp32_state_dict_from_zero_checkpoint(folder / "checkpoint-1" if "-trainer" in case else folder)
    if stage == "1":  # it loses the frozen weights there
        dtype = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}[case.split("-")[2]]
        frozen = {name: weight for name, weight in awkward_model().named_parameters() if not weight.requires_grad}
        assert not frozen.keys() & tensors.keys()
        tensors |= {name: weight.to(dtype) for name, weight in frozen.items()}
    return tensors


def drop_newer_keys(file):
    """Early versions of DeepSpeed recorded neither tied nor frozen weights."""
    state = torch.load(file, weights_only=False)
    torch.save({key: value for key, value in state.items() if not key.startswith(("shared_", "frozen_"))}, file)


def main(folder, cases):
    # DeepSpeed allows fp16 only on processors that are fast at it.
    get_accelerator().is_fp16_supported = lambda: True
    for ranks in sorted({case[0] for case in cases}):
        on_ranks(int(ranks), functools.partial(save_cases, folder, [case for case in cases if case[0] == ranks]))
    awkward_model().save_pretrained(folder / "base")
    for case in cases:
        tensors = expected_tensors(case, folder / case)
        copies = {name: tensor.detach().float().contiguous().clone() for name, tensor in tensors.items()}
        save_file(copies, folder / f"{case}.safetensors")
        if "-old" in case:
            drop_newer_keys(folder / case / "global_step1/mp_rank_00_model_states.pt")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
