"""Reads a checkpoint as strain-checkpoint(5) says, and compares it with a model; takes the two folders."""

import json
import re
import sys
import zlib
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file

checkpoint, model = map(Path, sys.argv[1:])

text = (checkpoint / "manifest.json").read_bytes()
manifest = json.loads(text)
assert zlib.crc32(re.sub(rb"[ \t\r\n]", b"", text[: text.rindex(b'"manifest_crc32"')])) == manifest["manifest_crc32"]
chunk = manifest["chunk_bytes"]
for file in manifest["files"]:
    data = (checkpoint / file["name"]).read_bytes()
    assert len(data) == file["bytes"]
    assert [zlib.crc32(data[start : start + chunk]) for start in range(0, len(data), chunk)] == file["crc32"]

loaded, report = transformers.AutoModelForSeq2SeqLM.from_pretrained(checkpoint, output_loading_info=True)
assert not any(report.values()), report
weights = load_file(model / "model.safetensors")
for name, tensor in weights.items():
    assert torch.equal(loaded.state_dict()[name], tensor), name

for moment in ("exp_avg", "exp_avg_sq"):
    files = checkpoint.glob(f"optimizer/{moment}-*.safetensors")
    tensors = {name: tensor for path in files for name, tensor in load_file(path).items()}
    assert {name: each.shape for name, each in tensors.items()} == {name: each.shape for name, each in weights.items()}
    assert any(bool((tensor < 0).any()) for tensor in tensors.values()) == (moment == "exp_avg")
print("the same")
