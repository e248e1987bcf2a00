#!/bin/bash
#SBATCH --job-name=btlm-sft
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --exclusive

# Reference run C: BTLM-3B is fine-tuned on prompts and answers, in safe-rlhf's format and with its pad token. Submit it
# from a folder with run-c.ds.json and answers.jsonl, whose lines are {"input": "...", "answer": "..."}. Any flags that
# you add override those below. This example logs to Weights & Biases:
#
#     sbatch run-c-btlm.sbatch --report_to wandb

srun --deepspeed=run-c.ds.json strain train --task sft \
    --model_name_or_path cerebras/btlm-3b-8k-base \
    --train_file answers.jsonl --chat_template safe-rlhf --max_seq_length 8092 \
    --learning_rate 4.7e-6 --lr_scheduler_type cosine --warmup_steps 20 --adam_beta2 0.95 \
    --num_train_epochs 16 --tf32 --gradient_checkpointing --logging_steps 1 --output_dir run-c \
    "$@"
