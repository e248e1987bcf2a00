#!/bin/bash
#SBATCH --job-name=torch
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive

# Plain torch.distributed. Submit it from this folder. On GPUs, ask for one task for each:
#
#     sbatch --gpus-per-node=4 --ntasks-per-node=4 python-torch.sbatch

srun --deepspeed python python/train_torch.py
