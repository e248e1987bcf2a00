# A recipe in TRL's format, for `strain train --config`. Each line of the two data files is a conversation.
task: sft
model_name_or_path: HuggingFaceTB/SmolLM2-135M-Instruct
train_file: chats.jsonl
validation_file: held-out.jsonl
output_dir: chat-adapter

use_peft: true
lora_r: 16
lora_target_modules: all-linear

bf16: true
learning_rate: 5.0e-4
num_train_epochs: 4
per_device_train_batch_size: 2
logging_steps: 5
eval_on_start: true
