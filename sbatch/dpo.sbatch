#!/bin/bash
#SBATCH --job-name=dpo
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive

# Goes on training the adapter of lora.sbatch on preference pairs, into ./dpo-adapter. DPO's reference is the model
# with that first adapter. docs/examples has the two data files. Any flags that you add override those below.

srun --deepspeed strain train --task dpo --model_name_or_path chat-adapter --use_peft \
    --train_file pairs.jsonl --validation_file held-out-pairs.jsonl \
    --beta 0.1 --learning_rate 5e-5 --num_train_epochs 3 --per_device_train_batch_size 2 --bf16 \
    --logging_steps 5 --eval_on_start --output_dir dpo-adapter "$@"
