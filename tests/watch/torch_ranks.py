"""Ranks that use torch.distributed. They first work slowly and silently, and then hang as the argument says."""

import os
import sys
import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank, values, other_group = dist.get_rank(), torch.ones(1), dist.new_group()
for _ in range(12):
    time.sleep(0.5)
    dist.all_reduce(values)
open(f"ready{rank}", "w").close()

if sys.argv[1] == "mismatch":
    if rank == 1:
        dist.barrier(other_group)
    dist.all_reduce(values)
elif rank == int(os.environ.get("ODD_RANK", "1")):
    time.sleep(600)  # loads
elif sys.argv[1] == "async":
    dist.all_reduce(values, async_op=True).wait()
else:
    dist.all_reduce(values)
