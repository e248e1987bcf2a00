#!/bin/bash
#SBATCH --job-name=t5-summarization
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --exclusive

# Reference run A: t5-base learns to summarize 2,000 CNN/DailyMail articles, and then summarizes a text. Submit it from
# a folder with run-a.ds.json. Any flags that you add override those below. This example uploads the model:
#
#     sbatch run-a-t5.sbatch --export_to s3://bucket/t5-summarizer
set -e

srun --deepspeed=run-a.ds.json strain train --task summarization \
    --model_name_or_path google-t5/t5-base \
    --dataset_name abisee/cnn_dailymail --dataset_config_name 3.0.0 --max_train_samples 2000 \
    --text_column article --summary_column highlights --source_prefix 'summarize: ' \
    --max_source_length 512 --max_target_length 150 \
    --num_train_epochs 2 --logging_steps 10 --output_dir run-a \
    "$@"

strain generate --model_name_or_path run-a --task summarization --min_length 5 --max_length 100 \
    --prompt 'The university opened its new computing centre on Monday. Its two thousand GPUs are cooled with river
water, which then heats the library. Researchers can apply for time on the machine from March.'
