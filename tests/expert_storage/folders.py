"""Gives strain the experts' folders that transformers writes, and transformers those that strain writes.

Usage: folders.py FOLDER STRAIN MPIRUN...  FOLDER holds the files of tiny_t5.py, and MPIRUN starts three ranks. The
figures go to FOLDER/report.json, and the models stay in FOLDER/FAMILY.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import bitsandbytes.functional as bnb
import torch
import transformers
from safetensors.torch import load_file, save_file
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

SIZES = {"vocab_size": 96, "eos_token_id": 1, "bos_token_id": 1, "pad_token_id": 0, "initializer_range": 0.1}
SIZES |= {"num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 12}
SIZES |= {"num_local_experts": 11, "num_experts_per_tok": 3}
# With 11 experts, the order of their names is not that of their numbers. Each of Mixtral's matrices takes two groups
# in 4 bits. MXFP4 needs multiples of 32.
FAMILIES = {
    "mixtral": {"hidden_size": 68, "intermediate_size": 251, "num_hidden_layers": 1},
    "qwen3_moe": {"hidden_size": 36, "moe_intermediate_size": 21},
    "gpt_oss": {"hidden_size": 64, "intermediate_size": 96},
}

folder, program, mpirun = Path(sys.argv[1]), sys.argv[2], sys.argv[3:]
records = folder / "records.jsonl"
TASK = ["--task=clm", "--line_by_line", "--use_cpu"]
TRAINING = [*TASK, "--train_file", records, "--validation_split_percentage=0", "--max_train_samples=4"]


def strain(*arguments, ranks=1):
    command = [*(mpirun if ranks > 1 else []), program, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{command}\n{result.stderr}")
    return result.stdout


def our_loss(path, *flags, ranks=1):
    data = [*TASK, "--validation_file", records, "--max_eval_samples=4"]
    return json.loads(strain("evaluate", "--json", "--model_name_or_path", path, *data, *flags, ranks=ranks))["loss"]


@torch.no_grad()
def their_loss(model):
    count = sum(label != -100 for example in examples for label in example["labels"])
    batches = ({key: torch.tensor([ids]) for key, ids in example.items()} for example in examples)
    return sum(model(**batch, num_items_in_batch=count).loss.item() for batch in batches)


def load(path):
    return transformers.AutoModelForCausalLM.from_pretrained(
        path, experts_implementation="eager", output_loading_info=True
    )


def tensors_in(path):
    return {name: each for file in path.glob("*.safetensors") for name, each in load_file(file).items()}


def write_like(base, name, tensors, **changes):
    path = base.with_name(name)
    shutil.copytree(base, path)
    save_file({key: each.contiguous().clone() for key, each in tensors.items()}, path / "model.safetensors")
    (path / "config.json").write_text(json.dumps(json.loads((base / "config.json").read_text()) | changes))
    return path


def opened(path, base):
    """Tells whether `path` holds the weights of `base` under the same names, and what transformers misses in it."""
    found, expected = tensors_in(path), tensors_in(base)
    return {
        "is_same": found.keys() == expected.keys() and all(each.equal(found[name]) for name, each in expected.items()),
        "complaints": sorted(key for keys in load(path)[1].values() for key in keys),
    }


def in_4_bits(base, nested):
    """Returns the folder's tensors with the values that bitsandbytes gives them, and as bitsandbytes stores them."""

    def quantized(matrix):
        return bnb.quantize_4bit(matrix.contiguous(), quant_type="nf4", compress_statistics=nested)

    rounded, stored = tensors_in(base), tensors_in(base)
    for name, tensor in tensors_in(base).items():
        if tensor.dim() == 3:
            rounded[name] = torch.stack([bnb.dequantize_4bit(*quantized(each.T)).T for each in tensor])
        elif name.endswith(".weight") and (".self_attn." in name or ".experts." in name) and tensor.dim() == 2:
            stored[name], state = quantized(tensor)
            stored |= {f"{name}.{key}": each for key, each in state.as_dict(packed=True).items()}
            rounded[name] = bnb.dequantize_4bit(stored[name], state)
    return rounded, stored


def in_mxfp4(base):
    """Returns the folder's tensors with random experts: as transformers dequantizes them, and in MXFP4."""
    wide, stored = tensors_in(base), tensors_in(base)
    for name in [name for name, each in wide.items() if each.dim() == 3]:
        experts, inputs, outputs = stored.pop(name).shape
        blocks = torch.randint(256, (experts, outputs, inputs // 32, 16), dtype=torch.uint8)
        scales = torch.randint(119, 124, blocks.shape[:3], dtype=torch.uint8)
        stored |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
        wide[name] = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
    return wide, stored


def compare(family, model, base):
    losses = {"published": (our_loss(base), their_loss(model))}
    start = write_like(base, "stacked", model.state_dict())
    if family == "gpt_oss":
        wide, stored = in_mxfp4(base)
        start = write_like(base, "mxfp4", stored, quantization_config={"quant_method": "mxfp4"})
        base = write_like(base, "wide", wide)
        strain("export", start, base.with_name("export"))

    # A step that changes nothing takes every weight through three ranks' shards and into the files.
    out = base.with_name("out")
    flags = ["--max_steps=1", "--learning_rate=0", "--zero_stage=3", "--per_device_train_batch_size=1"]
    strain("train", "--model_name_or_path", start, "--output_dir", out, *TRAINING, *flags, ranks=3)
    if family != "gpt_oss":
        strain("export", out / "checkpoint-1", base.with_name("export"))
    written = {path.name: opened(path, base) for path in (out, out / "checkpoint-1", base.with_name("export"))}

    nested = family != "qwen3_moe"
    rounded, stored = in_4_bits(base, nested)
    expected = their_loss(load(write_like(base, "rounded", rounded))[0])
    flags = ["--load_in_4bit", f"--use_bnb_nested_quant={nested}"]
    losses["4 bits"] = (our_loss(start, *flags), expected)
    if family == "mixtral":
        losses["4 bits on 3 ranks"] = (our_loss(base, *flags, "--zero_stage=3", ranks=3), expected)
        settings = {"quant_method": "bitsandbytes", "load_in_4bit": True, "bnb_4bit_quant_type": "nf4"}
        losses["stored in 4 bits"] = (our_loss(write_like(base, "bnb", stored, quantization_config=settings)), expected)
    return {"losses": losses, "written": written, "effect_of_4_bits": abs(their_loss(load(base)[0]) / expected - 1)}


torch.set_num_threads(1)
torch.manual_seed(1)
report, examples = {}, []
for family, sizes in FAMILIES.items():
    base = folder / family / "base"
    transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(family, **SIZES | sizes)
    ).save_pretrained(base)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(folder / name, base)
    examples = examples or list(
        map(json.loads, strain("preview", "--model_name_or_path", base, *TRAINING, "--json").splitlines())
    )
    report[family] = compare(family, load(base)[0], base)
(folder / "report.json").write_text(json.dumps(report))
