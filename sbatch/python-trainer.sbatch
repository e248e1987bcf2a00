#!/bin/bash
#SBATCH --job-name=trainer
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive

# Runs a script that uses the Hugging Face Trainer. Submit it from this folder. On GPUs, use one task per GPU:
#
#     sbatch --gpus-per-node=4 --ntasks-per-node=4 python-trainer.sbatch

srun --deepspeed python python/train_trainer.py
