"""Compares `strain generate --input_file` with transformers' batched `generate` on the CPU.

Both decode greedily, on the same threads and with the same batch size. transformers gets its prompts sorted by length,
which minimizes its padding, and its time leaves out starting Python and loading the model. strain's time is that of its
whole process.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

import package_descriptions
import results
from trainers import STRAIN
from workloads import fetch

TARGET = 2
QUESTION = "What is this package for? Answer in one sentence.\n\n"
MOST_PROMPT_WORDS = 120


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float
    texts: list[str]


def cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def timed(work: Callable[[], list[str]]) -> Timing:
    started, cpu_started = time.perf_counter(), cpu_seconds()
    texts = work()
    return Timing(time.perf_counter() - started, cpu_seconds() - cpu_started, texts)


def with_strain(flags: argparse.Namespace, chats: list[list[dict[str, str]]]) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        given, written = Path(folder, "in.jsonl"), Path(folder, "out.jsonl")
        given.write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in chats))
        command = [STRAIN, "generate", "--use_cpu", "--task=sft", f"--model_name_or_path={fetch(flags.model)}"]
        command += [f"--input_file={given}", f"--output_file={written}", f"--bf16={flags.bf16}", "--do_sample=false"]
        command += [f"--max_new_tokens={flags.max_new_tokens}", f"--per_device_eval_batch_size={flags.batch_size}"]
        environment = os.environ | {"OMP_NUM_THREADS": str(flags.threads)}
        subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
        with written.open() as lines:
            return [json.loads(line)["completion"] for line in lines]


def with_transformers(
    flags: argparse.Namespace, chats: list[list[dict[str, str]]], model: Any, tokenizer: Any
) -> list[str]:
    prompts = tokenizer.apply_chat_template(chats, add_generation_prompt=True)["input_ids"]
    order = sorted(range(len(prompts)), key=lambda index: -len(prompts[index]))
    texts: dict[int, str] = {}
    for first in range(0, len(order), flags.batch_size):
        indices = order[first : first + flags.batch_size]
        batch = tokenizer.pad({"input_ids": [prompts[index] for index in indices]}, return_tensors="pt")
        with torch.inference_mode():
            ids = model.generate(**batch, max_new_tokens=flags.max_new_tokens, do_sample=False)
        answers = tokenizer.batch_decode(ids[:, batch["input_ids"].shape[1] :], skip_special_tokens=True)
        texts.update(zip(indices, answers, strict=True))
    return [texts[index] for index in range(len(chats))]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench generate", description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a chat model on the hub")
    parser.add_argument("--prompts", type=int, default=64)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--max-new-tokens", type=int, default=128)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--bf16", action="store_true", help="compute in bf16 instead of fp32")
    flags = parser.parse_args()

    print(results.describe_machine(), " ".join(f"{name}={value}" for name, value in vars(flags).items()), sep="\n")
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(flags.threads)
    dtype = torch.bfloat16 if flags.bf16 else torch.float32
    model = transformers.AutoModelForCausalLM.from_pretrained(fetch(flags.model), dtype=dtype)
    tokenizer = transformers.AutoTokenizer.from_pretrained(fetch(flags.model), padding_side="left")
    chats = [
        [{"role": "user", "content": QUESTION + " ".join(record["text"].split()[:MOST_PROMPT_WORDS])}]
        for record in package_descriptions.split()[0][: flags.prompts]
    ]
    contenders = {
        "strain": partial(with_strain, flags, chats),
        "transformers": partial(with_transformers, flags, chats, model, tokenizer),
    }
    rounds = [{name: timed(work) for name, work in contenders.items()} for _ in range(flags.repeats)]

    row = "  {:<14}{:>9}{:>16}{:>13}".format
    print("\n" + row("", "seconds", "range", "CPU seconds"))
    medians = {}
    for name in contenders:
        seconds = [each[name].seconds for each in rounds]
        medians[name] = statistics.median(seconds), statistics.median(each[name].cpu_seconds for each in rounds)
        print(row(name, f"{medians[name][0]:.1f}", f"{min(seconds):.1f}-{max(seconds):.1f}", f"{medians[name][1]:.1f}"))
    wall, cpu = (theirs / ours for ours, theirs in zip(*medians.values(), strict=True))
    same = sum(ours == theirs for ours, theirs in zip(*(each.texts for each in rounds[0].values()), strict=True))
    print(f"  strain is {wall:.2f} times as fast, and {cpu:.2f} times by CPU time; the target is {TARGET}")
    print(f"  {same} of the {len(chats)} completions are the same text")


if __name__ == "__main__":
    main()
