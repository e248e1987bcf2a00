#!/bin/bash
#SBATCH --job-name=restart
#SBATCH --nodes=3
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --no-kill

# Runs a Python script on all of the job's nodes but one, which is a spare. If a rank fails or hangs, or a node is lost,
# the script starts again and loads its last checkpoint. Submit it from this folder. On GPUs, use one task per GPU:
#
#     sbatch --gpus-per-node=4 --ntasks-per-node=4 python-restart.sbatch

nodes=$((SLURM_JOB_NUM_NODES - 1))

strainctl run --progress state.pt -- srun --nodes=$nodes --ntasks=$((nodes * SLURM_NTASKS_PER_NODE)) \
    --deepspeed --deepspeed-watch=600 python python/train_resumable.py state.pt
