"""Writes the output folders beside this script. Usage: make.py STRAIN, where STRAIN is the first release's program."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tokenizers import Tokenizer, decoders, models, pre_tokenizers

HERE = Path(__file__).resolve().parent
COMMON = (
    "--use_cpu --model_type=llama --tokenizer_name=bytes --max_steps=2 --learning_rate=0.01 --logging_steps=1 "
    "--lr_scheduler_type=constant --per_device_train_batch_size=2 --config_overrides=hidden_size=4,intermediate_size=4,"
    "num_hidden_layers=1,num_attention_heads=1,vocab_size=257,tie_word_embeddings=true"
)
CLM = "--task=clm --block_size=16 --train_file=documents.jsonl --validation_file=documents.jsonl"
RUNS = {
    "clm": CLM,
    "tools": "--task=sft --chat_template=qwen2.5 --train_file=tools.jsonl",
    "fp16": f"{CLM} --deepspeed=fp16.json",
}
MPIRUN = "mpirun --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo --mca btl_tcp_if_include lo"

alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
tokenizer = Tokenizer(models.BPE({letter: index for index, letter in enumerate(alphabet)}, []))
tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
tokenizer.decoder = decoders.ByteLevel()
tokenizer.add_special_tokens(["</s>"])
(HERE / "bytes").mkdir(exist_ok=True)
tokenizer.save(str(HERE / "bytes/tokenizer.json"), pretty=False)
settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "</s>"}
(HERE / "bytes/tokenizer_config.json").write_text(json.dumps(settings) + "\n")

(HERE / "fp16.json").write_text(json.dumps({"fp16": {"enabled": True, "initial_scale_power": 8}}) + "\n")

for name, flags in RUNS.items():
    with tempfile.TemporaryDirectory() as cache:
        words = [*COMMON.split(), *flags.split(), "--output_dir", name, "--data_cache_dir", cache]
        # In a namespace with a host name of its own, which runs.jsonl records.
        unshare = ["unshare", "--map-root-user", "--uts", "sh", "-c", 'hostname node1 && exec "$@"', "sh"]
        launcher = [*MPIRUN.split(), "-n", "2"] if name == "fp16" else []
        subprocess.run([*unshare, *launcher, sys.argv[1], "train", *words], cwd=HERE, check=True)
