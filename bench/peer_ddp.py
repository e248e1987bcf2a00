"""Gives plain DistributedDataParallel, with autocast and torch's fused AdamW, the interface of DeepSpeed's engine."""

from typing import Any

import torch
import torch.distributed as dist


class DdpEngine:
    """Reads only the micro-batch size, bf16, the learning rate and the clipping from DeepSpeed's configuration."""

    def __init__(self, model: Any, config: dict[str, Any]) -> None:
        self.config, self.module = config, model
        self.model = torch.nn.parallel.DistributedDataParallel(
            model, gradient_as_bucket_view=True, broadcast_buffers=False
        )
        self.optimizer = torch.optim.AdamW(model.parameters(), self.get_lr()[0], weight_decay=0, fused=True)
        self.norm = 0.0

    def __call__(self, **inputs: Any) -> Any:
        with torch.autocast("cpu", torch.bfloat16, enabled=self.config["bf16"]["enabled"]):
            return self.model(**inputs)

    def backward(self, loss: Any) -> None:
        loss.backward()

    def step(self) -> None:
        self.norm = float(torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.config["gradient_clipping"]))
        self.optimizer.step()
        self.optimizer.zero_grad()

    def gradient_accumulation_steps(self) -> int:
        return 1

    def train_batch_size(self) -> int:
        return int(self.config["train_micro_batch_size_per_gpu"] * dist.get_world_size())

    def get_lr(self) -> list[float]:
        return [self.config["optimizer"]["params"]["lr"]]

    def get_global_grad_norm(self) -> float:
        return self.norm
