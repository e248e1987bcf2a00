"""gradients.py MODEL BATCH.json OUT: the loss and every gradient that transformers gives for a batch of token ids.

OUT/exact.safetensors is computed in fp64 and OUT/fp32.safetensors in fp32; their distance is the oracle's own rounding.
"""

import json
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch.nn.utils.rnn import pad_sequence
from transformers import T5ForConditionalGeneration

folder, batch_file, out = sys.argv[1:]
batch = json.loads(Path(batch_file).read_text())


def padded(side, filler):
    return pad_sequence([torch.tensor(ids) for ids in batch[side]], batch_first=True, padding_value=filler)


source = padded("source", -1)
for name, dtype in (("fp32", torch.float32), ("exact", torch.float64)):
    model = T5ForConditionalGeneration.from_pretrained(folder).to(dtype).eval()
    loss = model(input_ids=source.clamp(min=0), attention_mask=source >= 0, labels=padded("target", -100)).loss
    loss.backward()
    tensors = {key: value.grad.float() for key, value in model.named_parameters()}
    save_file(tensors | {"loss": loss.detach().float().reshape(1)}, f"{out}/{name}.safetensors")
