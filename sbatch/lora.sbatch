#!/bin/bash
#SBATCH --job-name=lora
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive

# Trains a LoRA adapter on conversations, into ./chat-adapter. Submit it from a folder with lora.yaml and the data that
# it names, such as the files in docs/examples. Any flags that you add override the recipe. On GPUs, use one task per GPU:
#
#     sbatch --gpus-per-node=4 --ntasks-per-node=4 lora.sbatch
#
# dpo.sbatch and merge.sbatch go on from here.

srun --deepspeed strain train --config lora.yaml "$@"
