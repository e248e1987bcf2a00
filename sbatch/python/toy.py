"""The small regression problem that the examples share. None of these files depends on Slurm or strain."""

import torch
import torch.distributed as dist

FEATURES = 16


def make_model() -> torch.nn.Module:
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(FEATURES, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))


def make_dataset() -> torch.utils.data.TensorDataset:
    inputs = torch.randn(1024, FEATURES, generator=torch.Generator().manual_seed(1))
    return torch.utils.data.TensorDataset(inputs, inputs.mean(dim=1, keepdim=True))


def report(model: torch.nn.Module) -> None:
    """Prints the loss over the whole data set. Ranks that trained together print the same value."""
    inputs, targets = make_dataset().tensors
    with torch.no_grad():
        before, after = (torch.nn.functional.mse_loss(one(inputs), targets) for one in (make_model(), model.cpu()))
    print(f"rank {dist.get_rank()} of {dist.get_world_size()}: loss {before:.6f} -> {after:.6f}", flush=True)
