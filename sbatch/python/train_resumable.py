"""DistributedDataParallel with a checkpoint after each epoch: python train_resumable.py CHECKPOINT."""

import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
import toy

EPOCHS = 8


def main() -> None:
    checkpoint = Path(sys.argv[1])
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")

    model = torch.nn.parallel.DistributedDataParallel(toy.make_model().to(device))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    first_epoch = 0
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location=device)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        first_epoch = state["epochs"]
        print(f"rank {dist.get_rank()} resumes after epoch {first_epoch}", flush=True)

    dataset = toy.make_dataset()
    sampler: torch.utils.data.DistributedSampler[int] = torch.utils.data.DistributedSampler(dataset)
    for epoch in range(first_epoch, EPOCHS):
        sampler.set_epoch(epoch)
        for inputs, targets in torch.utils.data.DataLoader(dataset, batch_size=16, sampler=sampler):
            torch.nn.functional.mse_loss(model(inputs.to(device)), targets.to(device)).backward()
            optimizer.step()
            optimizer.zero_grad()
        if dist.get_rank() == 0:
            # A failure during the write must not damage the last checkpoint.
            draft = checkpoint.with_suffix(".partial")
            torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epochs": epoch + 1}, draft)
            draft.replace(checkpoint)

    toy.report(model.module)
    del model  # With Gloo, PyTorch can hang at the exit if DistributedDataParallel outlives its group.
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
