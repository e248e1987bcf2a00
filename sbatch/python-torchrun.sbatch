#!/bin/bash
#SBATCH --job-name=torchrun
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive

# Runs an existing torchrun command. Each node has one task, which keeps all of the node's cores and GPUs. Submit it
# from this folder. On GPUs:
#
#     sbatch --gpus-per-node=4 python-torchrun.sbatch

# The single quotes let each task's own shell expand the variables.
# shellcheck disable=SC2016
srun --deepspeed bash -c 'torchrun --nnodes "$GROUP_WORLD_SIZE" --node-rank "$NODE_RANK" \
    --master-addr "$MASTER_ADDR" --master-port "$MASTER_PORT" --nproc-per-node "${SLURM_GPUS_ON_NODE:-1}" \
    python/train_torch.py'
