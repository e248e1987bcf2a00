"""Times a training step of one gated delta net of Qwen3.5-0.8B's shape, against transformers' own PyTorch code.

The model around the layer is as small as it can be. Both sides run in fp32 on one thread, and the figures are CPU time.
If the build has the stand-in GPU, the script also counts the layer's launches in bf16.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
import transformers

ROOT = Path(__file__).resolve().parents[1]
CONFIG = {"vocab_size": 96, "hidden_size": 1024, "intermediate_size": 8, "linear_num_value_heads": 16}
TIMED_STEPS = 3


def write_model(folder: Path, layers: int) -> None:
    config = CONFIG | {"model_type": "qwen3_5_text", "num_hidden_layers": layers, "eos_token_id": 1}
    (folder / "config.json").write_text(json.dumps(config))


def train(folder: Path, length: int, steps: int, flags: list[str], variables: dict[str, str]) -> float:
    """Returns the CPU seconds of a whole run of strain."""
    record = {"input_ids": [5 + i % 90 for i in range(length)]}
    (folder / "ids.jsonl").write_text(json.dumps(record) + "\n")
    command = [str(ROOT / "build/bin/strain"), "train", "--task=sft", f"--config_name={folder}"]
    command += [f"--tokenizer_name={folder}", f"--train_file={folder}/ids.jsonl", f"--max_seq_length={length}"]
    command += [f"--output_dir={folder}/out", "--overwrite_output_dir", "--save_strategy=no", f"--max_steps={steps}"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(
        [*command, "--per_device_train_batch_size=1", *flags],
        env=os.environ | {"OMP_NUM_THREADS": "1"} | variables,
        stdout=subprocess.DEVNULL,
        check=True,
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def our_seconds(folder: Path, length: int) -> float:
    short, long = (train(folder, length, steps, ["--use_cpu"], {}) for steps in (1, 1 + TIMED_STEPS))
    return (long - short) / TIMED_STEPS


def their_seconds(folder: Path, length: int) -> float:
    torch.set_num_threads(1)
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.from_pretrained(folder))
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    ids = (5 + torch.arange(length) % 90)[None]
    times = []
    for _ in range(1 + TIMED_STEPS):
        model(input_ids=ids, labels=ids, use_cache=False).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        times.append(time.process_time())
    return (times[-1] - times[0]) / TIMED_STEPS


def launches_of_step(folder: Path, length: int, layers: int) -> int:
    write_model(folder, layers)
    file, libraries = folder / f"steps-{layers}.jsonl", ROOT / "build/tests/lib"
    preload = f"{libraries}/dry_meter.so:{libraries}/dry_cuda.so"
    train(folder, length, 3, ["--bf16"], {"LD_PRELOAD": preload, "DRY_CUDA_STEPS": str(file)})
    steps = [json.loads(line) for line in file.read_text().splitlines()]
    totals = [int(step["launches"] + step["matrix_products"] + step["device_copies"]) for step in steps]
    return totals[2] - totals[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--length", type=int, default=2048, help="the tokens of the one sequence")
    length = parser.parse_args().length
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run([sys.executable, ROOT / "tests/gpu/tiny_t5.py", folder], check=True)
        write_model(folder, 1)
        ours, theirs = our_seconds(folder, length), their_seconds(folder, length)
        print(f"{length} tokens: strain {ours:.2f} s, transformers {theirs:.2f} s, {theirs / ours:.1f} times as fast")
        if (ROOT / "build/tests/lib/dry_cuda.so").exists():
            added = launches_of_step(folder, length, 2) - launches_of_step(folder, length, 1)
            print(f"one more layer adds {added} launches")


if __name__ == "__main__":
    main()
