#!/bin/bash
#SBATCH --job-name=deepspeed
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive

# Runs a DeepSpeed script with no hostfile, ssh or mpi4py. Submit it from this folder. On GPUs, use one task per GPU:
#
#     sbatch --gpus-per-node=4 --ntasks-per-node=4 python-deepspeed.sbatch

srun --deepspeed python python/train_deepspeed.py
