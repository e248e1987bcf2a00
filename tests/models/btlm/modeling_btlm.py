"""BTLM in plain PyTorch, from its published description: transformers has none. It has no dropout and no cache.

As a folder's remote code, it also lets transformers load an export.
"""

import math

import torch
from torch import nn
from torch.nn import functional
from transformers import GenerationMixin, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutput
from transformers.pytorch_utils import Conv1D

from .configuration_btlm import BTLMConfig


def slopes_for(heads):
    if math.log2(heads).is_integer():
        return [2 ** (-8 * (head + 1) / heads) for head in range(heads)]
    power = 2 ** math.floor(math.log2(heads))
    return slopes_for(power) + slopes_for(2 * power)[::2][: heads - power]


class Layer(nn.Module):
    def __init__(self, config):
        super().__init__()
        width, self.heads = config.n_embd, config.n_head
        self.ln_1, self.ln_2 = (nn.LayerNorm(width, config.layer_norm_epsilon) for _ in range(2))
        self.attn = nn.ModuleDict({"c_attn": Conv1D(3 * width, width), "c_proj": Conv1D(width, width)})
        self.mlp = nn.ModuleDict({name: Conv1D(config.n_inner, width) for name in ("c_fc", "c_fc2")})
        self.mlp["c_proj"] = Conv1D(width, config.n_inner)

    def forward(self, x, bias):
        parts = self.attn.c_attn(self.ln_1(x)).chunk(3, -1)
        q, k, v = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        weights = (q @ k.mT / q.shape[-1] + bias).softmax(-1)
        x = x + self.attn.c_proj((weights @ v).transpose(1, 2).flatten(2))
        y = self.ln_2(x)
        return x + self.mlp.c_proj(self.mlp.c_fc(y) * functional.silu(self.mlp.c_fc2(y)))


class BTLMLMHeadModel(PreTrainedModel, GenerationMixin):
    config_class = BTLMConfig

    def __init__(self, config):
        super().__init__(config)
        self.transformer = body = nn.Module()
        body.wte = nn.Embedding(config.vocab_size, config.n_embd)
        body.h = nn.ModuleList(Layer(config) for _ in range(config.n_layer))
        body.ln_f = nn.LayerNorm(config.n_embd, config.layer_norm_epsilon)
        body.relative_pe = nn.Module()
        body.relative_pe.slopes = nn.Parameter(torch.tensor(slopes_for(config.n_head))[:, None], requires_grad=False)
        self.post_init()

    def forward(self, input_ids, attention_mask=None, labels=None, **_):
        """Padding must come last, where the causal mask hides it."""
        body, config = self.transformer, self.config
        places = torch.arange(input_ids.shape[1])
        distance = places[:, None] - places
        bias = (-body.relative_pe.slopes.detach()[:, None] * distance).masked_fill(distance < 0, -math.inf)
        x = body.wte(input_ids) * config.mup_embeddings_scale
        for layer in body.h:
            x = layer(x, bias)
        logits = body.ln_f(x) @ body.wte.weight.T * (config.mup_output_alpha * config.mup_width_scale)
        loss = None if labels is None else functional.cross_entropy(logits[:, :-1].mT, labels[:, 1:])
        return CausalLMOutput(loss=loss, logits=logits)
