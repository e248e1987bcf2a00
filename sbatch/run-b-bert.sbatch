#!/bin/bash
#SBATCH --job-name=bert-mlm
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=1
#SBATCH --exclusive

# Reference run B: BERT-base learns Korean from scratch, with another model's tokenizer, in fp16 with the optimizer on
# the CPU. Submit it from a folder with run-b.ds.json and corpus.txt. Any flags that you add override those below.

srun --deepspeed strain train --task mlm \
    --seed 42 --model_type bert --tokenizer_name beomi/KcELECTRA-base --train_file corpus.txt \
    --num_train_epochs 2 --per_device_train_batch_size 32 --per_device_eval_batch_size 32 --do_train \
    --output_dir run-b --fp16 --logging_first_step --max_seq_length 300 --deepspeed run-b.ds.json \
    --report_to tensorboard \
    "$@"
