#!/bin/bash
#SBATCH --job-name=apptainer
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive

# Runs each rank in an Apptainer container that has PyTorch. Submit it from this folder, with the image last:
#
#     sbatch python-apptainer.sbatch pytorch.sif
#     sbatch --gpus-per-node=4 --ntasks-per-node=4 python-apptainer.sbatch --nv pytorch.sif

srun --deepspeed apptainer exec --cleanenv "$@" python python/train_torch.py
