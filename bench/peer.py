"""Does what `strain train --no_shuffle` does, but with DeepSpeed and transformers.

The benchmarks call it the peer, and the tests use it as their oracle. Start it with mpirun on one machine, or with
`srun --deepspeed`. It takes strain's flags and writes the same metrics.jsonl. It runs on the CPU, unless DS_ACCELERATOR
is cuda.
"""

import argparse
import contextlib
import fcntl
import hashlib
import itertools
import json
import os
import random
import re
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

# DeepSpeed reads this as it is imported.
os.environ.setdefault("DS_ACCELERATOR", "cpu")

import deepspeed
import torch
import torch.distributed as dist
import transformers
from torch.nn.functional import cross_entropy

import peer_speedups
from masking import IGNORED_LABEL
from peer_data import TASKS, Data, Example
from peer_ddp import DdpEngine

DEVICE = os.environ["DS_ACCELERATOR"]
BACKEND = "nccl" if DEVICE == "cuda" else "gloo"
MODEL_CLASSES = {
    "summarization": transformers.AutoModelForSeq2SeqLM,
    "mlm": transformers.AutoModelForMaskedLM,
    "sft": transformers.AutoModelForCausalLM,
}


def parse_flags(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", choices=TASKS, default="summarization")
    parser.add_argument("--model_name_or_path", required=True)
    parser.add_argument("--config_name")
    parser.add_argument(
        "--train_file", type=Path, required=True, help="JSON Lines: text, summary; or prompt, completion"
    )
    parser.add_argument("--source_prefix", default="")
    parser.add_argument("--max_source_length", type=int, default=1024)
    parser.add_argument("--max_target_length", type=int, default=128)
    parser.add_argument("--max_seq_length", type=int, default=1024)
    parser.add_argument("--line_by_line", action="store_true", help="required for mlm; texts are never joined")
    parser.add_argument("--validation_split_percentage", choices=["0"], help="no record is ever held out")
    parser.add_argument("--deepspeed", type=Path, required=True)
    parser.add_argument("--max_steps", type=int, required=True)
    parser.add_argument("--output_dir", type=Path, required=True)
    parser.add_argument("--save_steps", type=int, help="the number of steps between DeepSpeed checkpoints")
    parser.add_argument("--split_seed", type=int, help="shuffle records among ranks; only rounding changes")
    parser.add_argument("--fp64_loss", action="store_true", help="take the softmax in fp64; only rounding changes")
    parser.add_argument("--torch_adam", action="store_true", help="use torch's AdamW, which needs no compilation")
    parser.add_argument("--ddp", action="store_true", help="use DistributedDataParallel in place of DeepSpeed")
    parser.add_argument("--experts_implementation", help="how transformers multiplies by the experts")
    parser.add_argument(
        "--batches",
        choices=("padded", "masked", "split"),
        default="padded",
        help="the last two join a micro-batch into one row, and mask its attention or run it on each sequence apart",
    )
    parser.add_argument("--compile", choices=("layers", "model"), help="what to give to torch.compile")
    flags = parser.parse_args(arguments)
    if flags.batches == "split" and flags.task == "summarization":
        parser.error("--batches split is not supported with --task summarization")
    if flags.batches != "padded" and (flags.fp64_loss or DEVICE != "cpu"):
        parser.error(f"--batches {flags.batches} is supported only on the CPU, and without --fp64_loss")
    if flags.task == "mlm" and not flags.line_by_line:
        parser.error("--task mlm needs --line_by_line")
    if flags.task == "sft" and flags.fp64_loss:
        parser.error("--fp64_loss is not supported with --task sft")
    return flags


def join_ranks(folder: Path) -> None:
    """Forms a process group of the ranks. They rendezvous in `folder`, which no earlier run may have used."""
    if rank := os.environ.get("OMPI_COMM_WORLD_RANK"):
        size = os.environ["OMPI_COMM_WORLD_SIZE"]
        os.environ.update(RANK=rank, LOCAL_RANK=rank, WORLD_SIZE=size, LOCAL_SIZE=size, GLOO_SOCKET_IFNAME="lo")
    rank, size = os.environ["RANK"], os.environ["WORLD_SIZE"]
    folder.mkdir(parents=True, exist_ok=True)
    store = dist.FileStore(str(folder / "rendezvous"), int(size))
    dist.init_process_group(BACKEND, store=store, rank=int(rank), world_size=int(size))
    # DeepSpeed would compile and load this operator, but only its inference engine calls it.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    deepspeed.init_distributed(BACKEND, auto_mpi_discovery=False)


@contextlib.contextmanager
def compiler_cache() -> Iterator[None]:
    """Caches the operators that DeepSpeed compiles inside this context.

    Each kind of processor has its own cache, because DeepSpeed compiles with -march=native.
    """
    features = re.findall(r"^(?:flags|Features).*", Path("/proc/cpuinfo").read_text(), re.MULTILINE)[0]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "strain/torch_extensions" / hashlib.sha256(features.encode()).hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    os.environ["TORCH_EXTENSIONS_DIR"] = str(folder)
    # DeepSpeed compiles with the ninja that was installed beside this Python.
    os.environ["PATH"] = str(Path(sys.executable).parent) + os.pathsep + os.environ["PATH"]
    with (folder / "users").open("w") as users:
        # An interrupted build leaves a lock file behind, on which torch would wait for ever.
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for stale in folder.glob("*/lock"):
                stale.unlink()
        fcntl.flock(users, fcntl.LOCK_SH)
        yield


def load_model(flags: argparse.Namespace) -> Any:
    shape = transformers.AutoConfig.from_pretrained(flags.config_name or flags.model_name_or_path)
    shape.use_cache = False
    if getattr(shape, "activation_function", None) == "gelu_new":
        shape.activation_function = "gelu_pytorch_tanh"  # This is the same function in one operator, not eight.
    options = {"config": shape, "dtype": torch.float32}
    options["attn_implementation"] = peer_speedups.attention_for(flags.batches)
    if flags.experts_implementation:
        options["experts_implementation"] = flags.experts_implementation
    return MODEL_CLASSES[flags.task].from_pretrained(flags.model_name_or_path, **options).train()


def make_engine(flags: argparse.Namespace, ragged: bool = True) -> Any:
    config = json.loads(flags.deepspeed.read_text())
    model = load_model(flags)
    if flags.batches != "padded" and flags.task == "summarization":
        model = peer_speedups.WithCrossMask(model)
    if flags.compile:
        peer_speedups.compile_in_place(model, flags.compile, ragged)
    if flags.ddp:
        return DdpEngine(model, config)
    if flags.torch_adam:
        # torch's default decay is not DeepSpeed's.
        config["optimizer"]["params"] = {"weight_decay": 0, **config["optimizer"]["params"], "torch_adam": True}
        config["zero_force_ds_cpu_optimizer"] = False
    with compiler_cache():
        engine, *_ = deepspeed.initialize(model=model, model_parameters=model.parameters(), config=config)
    return engine


def padded(rows: list[list[int]], filler: int) -> Any:
    longest = max(map(len, rows))
    return torch.tensor([row + [filler] * (longest - len(row)) for row in rows], device=DEVICE)


def label_count(examples: list[Example]) -> int:
    return sum(example.label_count for example in examples)


def mean_loss(engine: Any, examples: list[Example], fp64: bool = False) -> Any:
    labels = padded([example.labels for example in examples], IGNORED_LABEL)
    output = engine(
        input_ids=padded([example.source for example in examples], 0),
        attention_mask=padded([[1] * len(example.source) for example in examples], 0),
        labels=labels,
    )
    return cross_entropy(output.logits.double().flatten(0, 1), labels.flatten()) if fp64 else output.loss


def mean_loss_in_one_row(engine: Any, examples: list[Example], flags: argparse.Namespace) -> Any:
    start_token = getattr(engine.module.config, "decoder_start_token_id", None)
    return engine(**peer_speedups.inputs_in_one_row(examples, flags.task, flags.batches, start_token)).loss


def train_step(engine: Any, batch: list[Example], loss_of: Callable[[Any, list[Example]], Any] = mean_loss) -> float:
    """Returns the mean loss per label over the global batch."""
    accumulation = engine.gradient_accumulation_steps()
    parts = dist.get_world_size() * accumulation
    # DeepSpeed 0.19 must not average over the micro-batches. Below stage 3 it divides the gradient once for each tensor
    # that the model returns, and transformers returns the logits and the encoder's output as well as the loss.
    backward_options = {"scale_wrt_gas": False} if accumulation > 1 else {}
    total = torch.zeros((), device=DEVICE)
    for part in range(dist.get_rank(), parts, dist.get_world_size()):
        share = batch[part::parts]
        # With no records, a rank must still take part in the collectives; its weight is zero.
        examples = share or batch[:1]
        loss = loss_of(engine, examples).float() * (label_count(share) / label_count(batch))
        engine.backward(loss * dist.get_world_size(), **backward_options)  # DeepSpeed averages over the ranks.
        engine.step()
        total += loss.detach()
    dist.all_reduce(total)
    return float(total)


def train(flags: argparse.Namespace) -> Any:
    """Trains, writes metrics.jsonl and returns the engine."""
    data = Data(flags)
    engine = make_engine(flags, ragged=len({(len(each.source), len(each.labels)) for each in data.examples}) > 1)
    loss_of = partial(mean_loss, fp64=flags.fp64_loss)
    if flags.batches != "padded":
        loss_of = partial(mean_loss_in_one_row, flags=flags)
    steps_per_epoch = -(-len(data.examples) // engine.train_batch_size())
    batches = data.global_batches(engine.train_batch_size())
    shuffler = random.Random(flags.split_seed)
    flags.output_dir.mkdir(parents=True, exist_ok=True)
    with open(flags.output_dir / "metrics.jsonl" if dist.get_rank() == 0 else os.devnull, "w") as metrics:
        for step, batch in enumerate(itertools.islice(batches, flags.max_steps), start=1):
            if flags.split_seed is not None:
                shuffler.shuffle(batch)
            start, learning_rate = time.time(), engine.get_lr()[0]
            loss = train_step(engine, batch, loss_of)
            end, norm = time.time(), engine.get_global_grad_norm()
            line = {
                "step": step,
                "epoch": step / steps_per_epoch,
                "loss": loss,
                "learning_rate": learning_rate,
                "grad_norm": None if norm is None else float(norm),  # DeepSpeed keeps none at stage 0 in fp32.
                "tokens": data.token_count(batch),
                "step_seconds": end - start,
                "time": end,
            }
            print(json.dumps(line), file=metrics, flush=True)
            if flags.save_steps and step % flags.save_steps == 0:
                engine.save_checkpoint(str(flags.output_dir))
    return engine


def main(runs: list[list[str]]) -> None:
    """Trains once for each list of flags."""
    all_flags = [parse_flags(arguments) for arguments in runs]
    join_ranks(all_flags[0].output_dir)
    for flags in all_flags:
        train(flags)
    dist.destroy_process_group()


if __name__ == "__main__":
    main([sys.argv[1:]])
