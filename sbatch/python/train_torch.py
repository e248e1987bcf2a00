"""DistributedDataParallel, as one would write it for torchrun."""

import os

import torch
import torch.distributed as dist
import toy


def main() -> None:
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")

    model = torch.nn.parallel.DistributedDataParallel(toy.make_model().to(device))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    dataset = toy.make_dataset()
    sampler = torch.utils.data.DistributedSampler(dataset)
    for inputs, targets in torch.utils.data.DataLoader(dataset, batch_size=16, sampler=sampler):
        torch.nn.functional.mse_loss(model(inputs.to(device)), targets.to(device)).backward()
        optimizer.step()
        optimizer.zero_grad()

    toy.report(model.module)
    del model  # With Gloo, PyTorch can hang at the exit if DistributedDataParallel outlives its group.
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
