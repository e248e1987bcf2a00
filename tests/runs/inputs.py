"""inputs.py FOLDER small|full: writes the inputs of the reference runs. Only tokenizers are downloaded.

At full size the weight files are sparse. The dry run computes nothing, so their values do not matter.
"""

import json
import random
import shutil
import struct
import sys
from pathlib import Path

import torch
import transformers
from huggingface_hub import hf_hub_download

TESTS = Path(__file__).parents[1]
sys.path.insert(0, str(TESTS / "models"))
from btlm.configuration_btlm import BTLMConfig  # noqa: E402
from btlm.modeling_btlm import BTLMLMHeadModel  # noqa: E402

folder, full = Path(sys.argv[1]), sys.argv[2] == "full"
random.seed(1)
torch.manual_seed(1)
WORDS = ["the", "river", "town", "opened", "a", "new", "bridge", "on", "Monday", "and", "people", "came"]
SYLLABLES = [chr(0xAC00 + 28 * i) for i in range(230)]


def english(words):
    return " ".join(random.choices(WORDS, k=words))


def write_lines(name, lines):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text("".join(line + "\n" for line in lines), encoding="utf-8")


def save(make, name, tokenizer, files):
    with torch.device("meta" if full else "cpu"):
        model = make()
    model.config.save_pretrained(folder / name)
    for file in files:
        shutil.copy(hf_hub_download(tokenizer, file), folder / name)
    if not full:
        torch.save(model.state_dict(), folder / name / "pytorch_model.bin")
        return
    header, end = {}, 0
    for key, value in model.named_parameters():
        header[key] = {"dtype": "BF16", "shape": list(value.shape), "data_offsets": [end, end + 2 * value.numel()]}
        end += 2 * value.numel()
    text = json.dumps(header).encode()
    with (folder / name / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(file.tell() + end)


def for_run_a():
    articles = [english(600 if full else 30) for _ in range(48)]
    records = [json.dumps({"article": text, "highlights": text[: len(text) // 3], "id": "x"}) for text in articles]
    write_lines("news/3.0.0/train-00000-of-00001.jsonl", records)
    write_lines("news/README.md", ["---", "configs:", "- config_name: 3.0.0", "  data_files: 3.0.0/train-*", "---"])
    base = {"d_model": 768, "d_ff": 3072, "num_heads": 12, "num_layers": 12, "num_decoder_layers": 12}
    small = {"d_model": 32, "d_ff": 64, "num_heads": 2, "num_layers": 2, "num_decoder_layers": 2}
    config = transformers.T5Config.from_pretrained("google-t5/t5-small", **(base if full else small))
    save(lambda: transformers.T5ForConditionalGeneration(config), "t5", "google-t5/t5-small", ["tokenizer.json"])


def for_run_b():
    words = [first + second for first in SYLLABLES for second in SYLLABLES]
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words][: 50135 if full else 300]
    write_lines("korean/vocab.txt", vocabulary)
    write_lines("korean/config.json", [json.dumps({"model_type": "electra"})])
    write_lines("korean/tokenizer_config.json", [json.dumps({"do_lower_case": False, "model_max_length": 512})])
    write_lines("corpus.txt", [" ".join(random.choices(words[:20], k=12)) for _ in range(1800)])


def for_run_c():
    sizes = [9000 if full else random.randint(3, 20) for _ in range(64)]
    write_lines("answers.jsonl", [json.dumps({"input": english(9), "answer": english(size)}) for size in sizes])
    settings = json.loads((TESTS / "runs/btlm-3b.json").read_text()) | {"vocab_size": 50257, "pad_token_id": None}
    settings["auto_map"] = {
        "AutoConfig": "configuration_btlm.BTLMConfig",
        "AutoModelForCausalLM": "modeling_btlm.BTLMLMHeadModel",
    }
    if not full:
        settings |= {"n_embd": 24, "n_head": 3, "n_layer": 2, "n_inner": 37}
    save(lambda: BTLMLMHeadModel(BTLMConfig(**settings)), "btlm", "openai-community/gpt2", ["vocab.json", "merges.txt"])
    write_lines("btlm/tokenizer_config.json", [json.dumps({"tokenizer_class": "GPT2Tokenizer"})])
    for code in (TESTS / "models/btlm").glob("*.py"):
        shutil.copy(code, folder / "btlm")


for_run_a()
for_run_b()
for_run_c()
for configuration in (TESTS.parent / "sbatch").glob("run-?.ds.json"):
    shutil.copy(configuration, folder)
