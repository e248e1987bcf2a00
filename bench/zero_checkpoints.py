"""Writes real ZeRO checkpoints with DeepSpeed on the CPU, for the benchmark and the tests of `strain export`."""

import multiprocessing.connection
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import peer

# isort: split
import deepspeed
import torch


def on_ranks(count: int, work: Callable[[], None], start: Callable[[int], None] = lambda rank: None) -> None:
    """Forks the ranks, so that they share this process's imports. Call it before torch has started a thread."""

    def run(rank: int, rendezvous: Path) -> None:
        start(rank)
        os.environ.update(OMPI_COMM_WORLD_RANK=str(rank), OMPI_COMM_WORLD_SIZE=str(count))
        torch.set_num_threads(1)
        peer.join_ranks(rendezvous)
        work()
        torch.distributed.barrier()

    with tempfile.TemporaryDirectory() as rendezvous:
        fork = multiprocessing.get_context("fork")
        ranks = [fork.Process(target=run, args=(rank, Path(rendezvous)), daemon=True) for rank in range(count)]
        for process in ranks:
            process.start()
        while running := [process.sentinel for process in ranks if process.exitcode is None]:
            multiprocessing.connection.wait(running)
            if any(process.exitcode for process in ranks):
                raise SystemExit("a rank of DeepSpeed failed")


def train_and_save(model: Any, config: dict[str, Any], folder: Path, **save_options: bool) -> None:
    """Trains for one step and saves a checkpoint.

    The step gives the fp32 weights more digits than the 16-bit ones have. Every rank must call it.
    """
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    groups = [
        {"params": [weight for weight in trained if weight.dim() > 1], "weight_decay": 0.1},
        {"params": [weight for weight in trained if weight.dim() <= 1], "weight_decay": 0.0},
    ]
    # This uses torch's optimizer, because DeepSpeed's takes minutes to compile.
    config = {"train_micro_batch_size_per_gpu": 1, "zero_force_ds_cpu_optimizer": False} | config
    engine, *_ = deepspeed.initialize(model=model, optimizer=torch.optim.AdamW(groups, lr=0.01), config=config)
    ids = torch.arange(8).view(1, -1) + torch.distributed.get_rank()
    engine.backward(engine(input_ids=ids, labels=ids).loss)
    engine.step()
    engine.save_checkpoint(folder, **save_options)
