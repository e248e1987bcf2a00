#!/bin/bash
#SBATCH --job-name=torch
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive

# Runs a plain torch.distributed script. Submit it from this folder. On GPUs, use one task per GPU:
#
#     sbatch --gpus-per-node=4 --ntasks-per-node=4 python-torch.sbatch

srun --deepspeed python python/train_torch.py
