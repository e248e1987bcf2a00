"""bf16_errors.py FLAGS RESULT OUTPUT...: measures how far bf16 training runs are from the same steps in fp32.

Start it with mpirun. It trains with DeepSpeed, using the flags in the JSON array FLAGS, and then repeats those steps in
plain PyTorch with fp32 arithmetic. Each OUTPUT is the output folder of a run of strain on the same model and records.
RESULT receives a JSON array with the relative errors of DeepSpeed, followed by those of each OUTPUT.
"""

import itertools
import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))

import peer
from peer_data import Data

# isort: split
import torch
import torch.distributed as dist
from deepspeed.utils import safe_get_full_fp32_param
from safetensors.torch import load_file


def read_metrics(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def train_in_fp32(flags):
    """Returns the metrics of each step, and the master weights before and after training.

    The model sees the master weights rounded to bf16, as in mixed precision, but nothing else is rounded.
    """
    config = json.loads(flags.deepspeed.read_text())
    model = peer.load_model(flags)
    weights = dict(model.named_parameters())
    start = {name: weight.detach().bfloat16().float() for name, weight in weights.items()}
    masters = {name: weight.clone() for name, weight in start.items()}
    optimizer = torch.optim.AdamW(masters.values(), fused=True, **config["optimizer"]["params"])
    metrics = []
    for batch in itertools.islice(Data(flags).global_batches(config["train_batch_size"]), flags.max_steps):
        for name, weight in weights.items():
            weight.data.copy_(masters[name].bfloat16())
        loss = peer.mean_loss(model, batch, fp64=True)
        for master, gradient in zip(masters.values(), torch.autograd.grad(loss, list(weights.values())), strict=True):
            master.grad = gradient
        norm = torch.nn.utils.clip_grad_norm_(masters.values(), config["gradient_clipping"])
        optimizer.step()
        metrics.append({"loss": loss.item(), "grad_norm": norm.item()})
    return metrics, start, masters


def root_mean_square(values):
    return torch.tensor(values, dtype=torch.float64).square().mean().sqrt().item()


def errors_of(metrics, masters, reference):
    """Each error is a root mean square, over the steps or over the tensors, so no single lucky value decides it."""
    exact_metrics, start, exact_masters = reference
    errors = {
        key: [step[key] / exact[key] - 1 for step, exact in zip(metrics, exact_metrics, strict=True)]
        for key in ("loss", "grad_norm")
    }
    errors |= {"update": [], "update_norm": []}
    for name, before in start.items():
        update, exact = (masters[name] - before).double(), (exact_masters[name] - before).double()
        errors["update"].append(((update - exact).norm() / exact.norm()).item())
        errors["update_norm"].append((update.norm() / exact.norm()).item() - 1)
    return {key: root_mean_square(values) for key, values in errors.items()}


def main(flags, result, outputs):
    peer.join_ranks(flags.output_dir)
    engine = peer.train(flags)
    masters = {name: safe_get_full_fp32_param(weight) for name, weight in engine.module.named_parameters()}
    rank = dist.get_rank()
    dist.destroy_process_group()
    if rank != 0:
        return
    reference = train_in_fp32(flags)
    errors = [errors_of(read_metrics(flags.output_dir), masters, reference)]
    errors += [errors_of(read_metrics(each), load_file(each / "model.safetensors"), reference) for each in outputs]
    result.write_text(json.dumps(errors))


if __name__ == "__main__":
    main(peer.parse_flags(json.loads(sys.argv[1])), Path(sys.argv[2]), [Path(each) for each in sys.argv[3:]])
