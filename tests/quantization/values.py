"""Writes matrices, what bitsandbytes makes of them, and the values that it gives back: values.py FILE"""

import itertools
import sys

import bitsandbytes.functional as bnb
import safetensors.torch
import torch

torch.manual_seed(0)
outliers = torch.randn(200, 448).mul(0.02).bfloat16().float()
outliers[3] = 0
outliers[5] *= 1e-36
outliers[7, 9] = -40
# The first two have several groups, and the last of those is not full. bf16 values meet FP4's ties.
matrices = {"outliers": outliers, "odd": torch.randn(131, 257), "ties": torch.randn(3, 21).mul(4).round()}

tensors = {}
for (name, matrix), kind, nested in itertools.product(matrices.items(), ("nf4", "fp4"), (False, True)):
    name = f"{name} {kind} {nested}"
    storage = torch.bfloat16 if name.startswith("outliers") and nested else torch.uint8
    codes, state = bnb.quantize_4bit(matrix, quant_type=kind, compress_statistics=nested, quant_storage=storage)
    tensors |= {name: codes, f"{name}.original": matrix.clone()}
    tensors |= {f"{name}.{key}": part.clone() for key, part in state.as_dict(packed=True).items()}
    for label, dtype in {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}.items():
        state.dtype = dtype
        tensors[f"{name}.{label}"] = bnb.dequantize_4bit(codes, state).contiguous()
    # On a CPU with bf16 instructions, and nowhere else, bitsandbytes flushes subnormal values to zero.
    exact = tensors[f"{name}.fp32"]
    is_subnormal = exact.abs() < torch.finfo(torch.float32).tiny
    tensors[f"{name}.bf16"] = torch.where(is_subnormal, exact.bfloat16(), tensors[f"{name}.bf16"])
safetensors.torch.save_file(tensors, sys.argv[1])
