"""Does what `strain train --use_peft --no_shuffle` does, but with TRL's trainers and PEFT.

Start it with mpirun, on one machine. It takes strain's flags and writes the same metrics.jsonl. From DeepSpeed's
configuration it reads only the batch size, the precision, the learning rate and the clipping: an adapter's state is so
small that plain DistributedDataParallel is the fastest way to train it.
"""

# ruff: noqa: E402
import argparse
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

# Accelerate would import DeepSpeed just because it is installed, which takes time and memory.
sys.modules["deepspeed"] = None  # type: ignore[assignment]

import datasets
import peft
import torch
import torch.distributed as dist
import transformers
import trl

import peer_speedups
from peer_data import sft


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", choices=("sft", "dpo"), required=True)
    parser.add_argument("--model_name_or_path", required=True)
    parser.add_argument("--config_name", required=True)
    parser.add_argument("--train_file", type=Path, required=True)
    parser.add_argument("--max_seq_length", type=int, required=True)
    parser.add_argument("--deepspeed", type=Path, required=True)
    parser.add_argument("--max_steps", type=int, required=True)
    parser.add_argument("--output_dir", type=Path, required=True)
    parser.add_argument("--use_peft", action="store_true", required=True)
    parser.add_argument("--lora_r", type=int, required=True)
    parser.add_argument("--lora_target_modules", required=True)
    parser.add_argument("--lora_dropout", type=float, required=True)
    parser.add_argument("--load_in_4bit", action="store_true")
    parser.add_argument("--batches", choices=("padded", "masked", "split"), default="padded")
    parser.add_argument("--compile", choices=("layers", "model"))
    flags = parser.parse_args()
    if flags.task == "dpo" and flags.batches != "padded":
        parser.error("TRL's DPOTrainer always pads")
    return flags


def join_ranks(folder: Path) -> None:
    rank, size = os.environ["OMPI_COMM_WORLD_RANK"], os.environ["OMPI_COMM_WORLD_SIZE"]
    os.environ.update(RANK=rank, LOCAL_RANK=rank, WORLD_SIZE=size, LOCAL_WORLD_SIZE=size, GLOO_SOCKET_IFNAME="lo")
    folder.mkdir(parents=True, exist_ok=True)
    store = dist.FileStore(str(folder / "rendezvous"), int(size))
    dist.init_process_group("gloo", store=store, rank=int(rank), world_size=int(size))


def load_model(flags: argparse.Namespace, dtype: Any) -> Any:
    config = transformers.AutoConfig.from_pretrained(flags.config_name, use_cache=False)
    options = {"config": config, "dtype": dtype, "attn_implementation": peer_speedups.attention_for(flags.batches)}
    if flags.load_in_4bit:
        options["device_map"] = "cpu"
        options["quantization_config"] = transformers.BitsAndBytesConfig(
            load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype
        )
    return transformers.AutoModelForCausalLM.from_pretrained(flags.model_name_or_path, **options)


class Metrics(transformers.TrainerCallback):  # type: ignore[misc]
    def __init__(self, file: Path) -> None:
        self.file, self.start, self.tokens = file, 0.0, 0

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self.start = time.time()

    def on_log(self, _: Any, state: Any, __: Any, logs: dict[str, Any], **___: Any) -> None:
        if "loss" not in logs or not state.is_world_process_zero:
            return
        end, tokens = time.time(), int(logs["num_tokens"])
        line = logs | {"tokens": tokens - self.tokens, "step_seconds": end - self.start, "time": end}
        self.tokens = tokens
        with self.file.open("a") as lines:
            print(json.dumps(line), file=lines)


def make_trainer(flags: argparse.Namespace) -> Any:
    config = json.loads(flags.deepspeed.read_text())
    bf16 = config["bf16"]["enabled"]
    settings = {
        "output_dir": str(flags.output_dir),
        "per_device_train_batch_size": config["train_micro_batch_size_per_gpu"],
        "learning_rate": config["optimizer"]["params"]["lr"],
        "lr_scheduler_type": "constant",
        "max_grad_norm": config["gradient_clipping"],
        "max_steps": flags.max_steps,
        "bf16": bf16,
        "use_cpu": True,
        "optim": "adamw_torch_fused",
        "gradient_checkpointing": False,  # TRL turns it on by default, which costs a second forward pass.
        "ddp_find_unused_parameters": False,
        "ddp_broadcast_buffers": False,
        "train_sampling_strategy": "sequential",
        "logging_steps": 1,
        "save_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
    }
    tokenizer = transformers.AutoTokenizer.from_pretrained(flags.model_name_or_path)
    if flags.task == "sft":
        examples = sft(tokenizer, [json.loads(line) for line in flags.train_file.read_text().splitlines()], flags)
        data = datasets.Dataset.from_list([{"input_ids": each.source, "labels": each.labels} for each in examples])
        kind, arguments = (
            trl.SFTTrainer,
            trl.SFTConfig(max_length=None, padding_free=flags.batches != "padded", **settings),
        )
    else:
        # strain too computes the reference's values before its first step. TRL's ranks share them through the cache.
        data = datasets.Dataset.from_json(str(flags.train_file), cache_dir=str(flags.output_dir / "datasets"))
        kind = trl.DPOTrainer
        arguments = trl.DPOConfig(max_length=flags.max_seq_length, precompute_ref_log_probs=True, **settings)
    adapter = peft.LoraConfig(
        r=flags.lora_r,
        lora_alpha=32,
        lora_dropout=flags.lora_dropout,
        target_modules=flags.lora_target_modules,
        task_type="CAUSAL_LM",
    )
    return kind(
        load_model(flags, torch.bfloat16 if bf16 else torch.float32),
        args=arguments,
        train_dataset=data,
        processing_class=tokenizer,
        peft_config=adapter,
        callbacks=[Metrics(flags.output_dir / "metrics.jsonl")],
    )


def main() -> None:
    flags = parse_flags()
    join_ranks(flags.output_dir)
    trainer = make_trainer(flags)
    if flags.compile:
        peer_speedups.compile_in_place(trainer.model, flags.compile, ragged=True)
    trainer.train()
    # If DDP outlived the group, it would join Gloo's threads while it holds the GIL, which they may be waiting for.
    del trainer
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
