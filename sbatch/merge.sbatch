#!/bin/bash
#SBATCH --job-name=merge
#SBATCH --ntasks=1

# Merges the adapter of dpo.sbatch into its base model. ./chat-model is then an ordinary model folder. It needs no GPU.

strain export dpo-adapter chat-model "$@"
