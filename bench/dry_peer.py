"""dry_peer.py a|b STEPS FOLDER: runs DeepSpeed's side of dry.py, as rank 0, at each stage in turn.

It writes the stand-in's counters to FOLDER/STAGE/steps, and the stage's output to FOLDER/STAGE/log. The training loop
is as lean as a script can be: it passes no attention mask, pins its batches and never reads the loss.
"""

import ctypes
import json
import multiprocessing
import os
import sys
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import transformers
from transformers.initialization import no_init_weights

import synthetic
from synthetic import Run


def make_model(run: Run) -> Any:
    """Builds the model without initializing its weights, because a dry run computes no values."""
    kind = transformers.AutoModelForMaskedLM if run.task == "mlm" else transformers.AutoModelForSeq2SeqLM
    with no_init_weights():
        model = kind.from_config(
            transformers.AutoConfig.for_model(**run.shape, use_cache=False), attn_implementation="sdpa"
        )
    model.tie_weights()
    return model.train()


def train(run: Run, model: Any, steps: int, folder: Path) -> None:
    folder.mkdir(parents=True)
    run.write_config(folder)
    with (folder / "log").open("w") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    end_step = ctypes.CDLL(None).dry_end_step
    del os.environ["DRY_CUDA_STEPS"]
    end_step()
    os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE=str(run.ranks), DS_ACCELERATOR="cuda")
    os.environ["DRY_CUDA_STEPS"] = str(folder / "steps")
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=run.ranks)

    # These imports come late because they probe the accelerator, and a process cannot fork after that.
    import deepspeed

    from peer import compiler_cache

    # Stage 3 compares its first step's trace with rank 0's by way of the device, where it would read back only zeros.
    deepspeed.runtime.zero.utils.get_lst_from_rank0 = list
    deepspeed.runtime.zero.utils.assert_lst_len_same_as_other_ranks = len
    with compiler_cache():
        config = json.loads((folder / "ds.json").read_text())
        engine, *_ = deepspeed.initialize(model=model, model_parameters=model.parameters(), config=config)
    lengths = {"input_ids": run.tokens, "labels": run.target_tokens or run.tokens}
    batch = {
        name: torch.ones(run.micro_batch_size, size, dtype=torch.long).pin_memory() for name, size in lengths.items()
    }
    for _ in range(steps):
        engine.backward(engine(**{name: ids.cuda(non_blocking=True) for name, ids in batch.items()}).loss)
        engine.step()
        end_step()


def main(name: str, steps: int, folder: Path) -> None:
    del os.environ["LD_PRELOAD"]  # The compilers that DeepSpeed starts must not load the stand-in.
    # DeepSpeed compiles with the ninja that is installed beside this Python.
    os.environ["PATH"] = str(Path(sys.executable).parent) + os.pathsep + os.environ["PATH"]
    run = {"a": synthetic.run_a, "b": synthetic.run_b}[name]()
    model = make_model(run)
    for stage in range(4):
        arguments = (run.at_stage(stage), model, steps, folder / str(stage))
        child = multiprocessing.get_context("fork").Process(target=train, args=arguments)
        child.start()
        child.join()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
