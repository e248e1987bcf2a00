#!/bin/bash
#SBATCH --job-name=summarize
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive

# Fine-tunes T5 to summarize. Submit it from a folder with ds.json, train.jsonl and validation.jsonl, whose lines are
# {"text": "...", "summary": "..."}. The model ends up in ./summarizer. Any flags that you add override those below:
#
#     sbatch summarize.sbatch --model_name_or_path google-t5/t5-base
#
# On GPUs, use one task per GPU:
#
#     sbatch --gpus-per-node=4 --ntasks-per-node=4 summarize.sbatch

srun --deepspeed=ds.json --deepspeed-map \
    strain train --task summarization \
    --model_name_or_path google-t5/t5-small \
    --train_file train.jsonl --validation_file validation.jsonl \
    --text_column text --summary_column summary --source_prefix 'summarize: ' \
    --max_source_length 512 --max_target_length 150 \
    --num_train_epochs 2 --logging_steps 10 --eval_on_start \
    --output_dir summarizer \
    "$@"
