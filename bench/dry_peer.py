"""dry_peer.py JOB STEPS FOLDER [LAYERS]: runs DeepSpeed's side of dry.py, as rank 0, with each setting in turn.

In FOLDER/SETTING, it writes the stand-in's counters to `steps`, its trace to `trace`, and the output to `log`. The
training loop is as lean as a script can be: it passes no attention mask, pins its batches and never reads the loss.
"""

import ctypes
import json
import multiprocessing
import os
import shutil
import sys
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import transformers
import transformers.masking_utils
from transformers.initialization import no_init_weights

from dry_jobs import PeerSetting, job, peer_settings
from synthetic import Run

OUT_OF_MEMORY = 3  # an exit status


def make_model(run: Run, recomputed_layers: int) -> Any:
    """Builds the model without initializing its weights, because a dry run computes no values."""
    kinds = {"mlm": "MaskedLM", "summarization": "Seq2SeqLM", "sft": "CausalLM"}
    shape = transformers.AutoConfig.for_model(**run.shape, use_cache=False)
    with no_init_weights(), torch.device("cuda"):
        model = getattr(transformers, f"AutoModelFor{kinds[run.task]}").from_config(
            shape, attn_implementation="sdpa", dtype=torch.float16 if "fp16" in run.config else torch.bfloat16
        )
    model.tie_weights()
    if recomputed_layers:
        model.activation_checkpointing_enable()
        for layer in model.model.layers[recomputed_layers:]:
            layer.gradient_checkpointing = False
    return model.train()


def describe_fused_adam(optimizer: Any) -> None:
    """Wraps DeepSpeed's Adam kernel in an operator, so that the trace has its tensors."""
    kernel = optimizer.multi_tensor_adam
    calls: list[tuple[Any, ...]] = []
    torch.library.define("peer::adam", "(Tensor[] gradients, Tensor(a!)[] state) -> ()")
    torch.library.impl("peer::adam", "cuda", lambda *_: kernel(*calls.pop()))

    def call(*arguments: Any) -> None:
        calls.append(arguments)
        gradients, weights, means, variances = arguments[2]
        torch.ops.peer.adam(gradients, weights + means + variances)

    optimizer.multi_tensor_adam = call


def train(run: Run, setting: PeerSetting, steps: int, folder: Path) -> None:
    end_step = ctypes.CDLL(None).dry_end_step
    del os.environ["DRY_CUDA_STEPS"]
    end_step()
    os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE=str(run.ranks), DS_ACCELERATOR="cuda")
    os.environ.update(DRY_CUDA_STEPS=str(folder / "steps"), DRY_CUDA_TRACE=str(folder / "trace"))
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=run.ranks)
    torch.backends.cuda.enable_cudnn_sdp(False)  # The stand-in has no cuDNN.

    # These imports come late because they probe the accelerator, and a process cannot fork after that.
    import deepspeed

    from peer import compiler_cache

    # Stage 3 compares its first step's trace with rank 0's by way of the device, where it would read back only zeros.
    deepspeed.runtime.zero.utils.get_lst_from_rank0 = list
    deepspeed.runtime.zero.utils.assert_lst_len_same_as_other_ranks = len
    # transformers asks the device whether a row packs several texts. Zeros would say yes, and cost it flash attention.
    find_packing = transformers.masking_utils.find_packed_sequence_indices
    transformers.masking_utils.find_packed_sequence_indices = lambda positions: (find_packing(positions), None)[1]
    model = make_model(run, setting.recomputed_layers)
    with compiler_cache():
        config = json.loads((folder / "ds.json").read_text())
        engine, *_ = deepspeed.initialize(model=model, model_parameters=model.parameters(), config=config)
    if hasattr(engine.basic_optimizer, "multi_tensor_adam"):
        describe_fused_adam(engine.basic_optimizer)
    torch.cuda.empty_cache()  # The whole model was on the device until now, which stage 3 need not pay for.
    torch.cuda.reset_peak_memory_stats()
    lengths = {"input_ids": run.tokens, "labels": run.target_tokens or run.tokens}
    batch = {
        name: torch.ones(run.micro_batch_size, size, dtype=torch.long).pin_memory() for name, size in lengths.items()
    }
    for _ in range(steps):
        engine.backward(engine(**{name: ids.cuda(non_blocking=True) for name, ids in batch.items()}).loss)
        engine.step()
        end_step()


def attempt(run: Run, setting: PeerSetting, steps: int, folder: Path) -> None:
    folder.mkdir(parents=True)
    run.write_config(folder)
    with (folder / "log").open("w") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    try:
        train(run, setting, steps, folder)
    except torch.OutOfMemoryError:
        print("It ran out of memory.")
        sys.exit(OUT_OF_MEMORY)


def main(run: Run, steps: int, folder: Path) -> None:
    del os.environ["LD_PRELOAD"]  # The compilers that DeepSpeed starts must not load the stand-in.
    # DeepSpeed compiles with the ninja that is installed beside this Python.
    os.environ["PATH"] = str(Path(sys.executable).parent) + os.pathsep + os.environ["PATH"]
    for settings in peer_settings(run):
        for setting in settings:
            place = folder / str(setting)
            arguments = (run.at_stage(setting.stage), setting, steps, place)
            child = multiprocessing.get_context("fork").Process(target=attempt, args=arguments)
            child.start()
            child.join()
            if child.exitcode != OUT_OF_MEMORY or setting == settings[-1]:
                break
            shutil.rmtree(place)


if __name__ == "__main__":
    main(job(sys.argv[1], *map(int, sys.argv[4:])), int(sys.argv[2]), Path(sys.argv[3]))
