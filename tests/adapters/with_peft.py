"""Does the same things with strain and with PEFT, and writes how far apart the results are to FOLDER/report.json.

Usage: with_peft.py FOLDER STRAIN MPIRUN...  FOLDER holds the files of tiny_t5.py, and MPIRUN starts three ranks.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import peft
import torch
import transformers
from safetensors.torch import load_file

STEPS, BATCH, RATE, DECAY, EPSILON = 20, 6, 0.003, 0.1, 1e-5
TOKENS = {"vocab_size": 96, "eos_token_id": 1, "bos_token_id": 1, "pad_token_id": 0}
SIZES = {"hidden_size": 36, "intermediate_size": 50, "num_hidden_layers": 2, "num_attention_heads": 3}
SIZES |= {"initializer_range": 0.1}
NO_GPT2_DROPOUT = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
T5 = {"d_model": 36, "d_kv": 7, "d_ff": 50, "num_heads": 3, "num_layers": 2, "dropout_rate": 0}
EXPERTS = SIZES | {"num_key_value_heads": 1, "head_dim": 12, "num_local_experts": 5, "num_experts_per_tok": 2}
HYBRID = SIZES | {"num_key_value_heads": 1, "head_dim": 16, "num_experts": 5, "num_experts_per_tok": 2}
HYBRID |= {"full_attention_interval": 2, "linear_num_key_heads": 2, "linear_num_value_heads": 6}
HYBRID |= {"linear_key_head_dim": 7, "linear_value_head_dim": 5}

# Each case's name starts with its family. It has a model's settings, and an adapter's.
CASES = {
    "llama": (SIZES | {"num_key_value_heads": 1}, {"target_modules": "all-linear", "use_rslora": True}),
    "qwen2": (
        SIZES | {"num_key_value_heads": 3, "tie_word_embeddings": True},
        {"modules_to_save": ["lm_head", "input_layernorm"]},
    ),
    "gpt2": (
        {"n_embd": 36, "n_head": 3, "n_layer": 2} | NO_GPT2_DROPOUT,
        {"target_modules": r".*\.1\..*c_(attn|proj|fc)"},
    ),
    "t5": (T5 | {"feed_forward_proj": "gated-gelu", "decoder_start_token_id": 0}, {"target_modules": "all-linear"}),
    "bert": (SIZES, {"target_modules": "all-linear"}),
    "mixtral": (EXPERTS, {"target_modules": "all-linear", "use_rslora": True}),
    "mixtral saved": (EXPERTS, {"target_modules": ["q_proj"], "modules_to_save": ["experts", "gate"]}),
    "qwen3_moe": (
        EXPERTS | {"moe_intermediate_size": 21, "mlp_only_layers": [0]},
        {"target_modules": ["gate_proj", "up_proj"]},
    ),
    "qwen3_5_moe_text": (
        HYBRID | {"moe_intermediate_size": 11, "shared_expert_intermediate_size": 13},
        {"target_modules": "all-linear", "target_parameters": ["gate_up_proj", "down_proj", "gate.weight"]},
    ),
    # The experts' down projections are square, so their shapes do not tell that they are transposed.
    "gpt_oss": (
        EXPERTS | {"intermediate_size": 36},
        {"target_parameters": ["1.mlp.experts.gate_up_proj", "down_proj", "router.weight"]},
    ),
}

folder, program, mpirun = Path(sys.argv[1]), sys.argv[2], sys.argv[3:]


def strain(*arguments, ranks=1):
    command = [*(mpirun if ranks > 1 else []), program, *map(str, arguments)]
    variables = os.environ | {"OMP_NUM_THREADS": "1", "STRAIN_DATA_CACHE": str(folder / "cache")}
    result = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{command}\n{result.stderr}")
    return result.stdout


class Case:
    def __init__(self, name):
        settings, self.lora = CASES[name]
        family = name.split()[0]
        self.family, self.home = family, folder / name
        self.unbalanced = ["--router_aux_loss_coef=0"] if "num_experts_per_tok" in settings else []
        self.loader, self.task_type, task = {
            "t5": (transformers.AutoModelForSeq2SeqLM, "SEQ_2_SEQ_LM", ["--task=summarization"]),
            "bert": (transformers.AutoModelForMaskedLM, None, ["--task=mlm", "--line_by_line"]),
        }.get(family, (transformers.AutoModelForCausalLM, "CAUSAL_LM", ["--task=clm", "--line_by_line"]))
        self.data = [*task, "--use_cpu", "--train_file", folder / "records.jsonl", "--max_train_samples=12"]
        self.data += ["--validation_split_percentage=0"]
        torch.manual_seed(1)
        base = self.home / "base"
        self.loader.from_config(transformers.AutoConfig.for_model(family, **TOKENS, **settings)).save_pretrained(base)
        for name in ("tokenizer.json", "tokenizer_config.json"):
            (base / name).write_bytes((folder / name).read_bytes())
        config = peft.LoraConfig(r=3, lora_alpha=5, task_type=self.task_type, **self.lora)
        self.model = peft.get_peft_model(self.load(base), config).eval()
        for name, weight in self.model.named_parameters():
            if "lora_B" in name:
                torch.nn.init.normal_(weight, std=0.05)
        self.model.save_pretrained(self.home / "theirs")
        lines = strain("preview", "--model_name_or_path", self.home / "theirs", *self.data, "--json").splitlines()
        self.examples = [json.loads(line) for line in lines]

    def load(self, path, **settings):
        # transformers' default for experts needs aligned sizes.
        return self.loader.from_pretrained(path, experts_implementation="eager", **settings)

    def batch(self, step):
        examples = self.examples[step % 2 * BATCH :][:BATCH]

        def padded(rows, value):
            return torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), True, value)

        return {
            "input_ids": padded([each["input_ids"] for each in examples], 0),
            "attention_mask": padded([[1] * len(each["input_ids"]) for each in examples], 0),
            "labels": padded([each["labels"] for each in examples], -100),
        }

    def train_with_peft(self):
        named = [(name, weight) for name, weight in self.model.named_parameters() if weight.requires_grad]
        groups = [
            {"params": [weight for name, weight in named if ("norm" in name) == spared], "weight_decay": decay}
            for spared, decay in ((False, DECAY), (True, 0))
        ]
        optimizer = torch.optim.AdamW(groups, lr=RATE, eps=EPSILON)
        for step in range(STEPS):
            loss = self.model(**self.batch(step)).loss
            loss.backward()
            norm = torch.nn.utils.clip_grad_norm_([weight for _, weight in named], 1)
            optimizer.step()
            optimizer.zero_grad()
            yield {"loss": loss.item(), "grad_norm": norm.item()}

    def train(self, start, output, *flags, ranks=1):
        strain(
            *("train", "--model_name_or_path", self.home / start, "--output_dir", self.home / output, *self.data),
            *("--no_shuffle", f"--per_device_train_batch_size={BATCH // ranks}", "--logging_steps=1"),
            *(f"--max_steps={STEPS}", f"--learning_rate={RATE}", "--lr_scheduler_type=constant"),
            *(f"--weight_decay={DECAY}", f"--adam_epsilon={EPSILON}", *self.unbalanced, *flags),
            ranks=ranks,
        )
        return [json.loads(line) for line in (self.home / output / "metrics.jsonl").read_text().splitlines()]

    @torch.no_grad()
    def logits_apart(self, model):
        found, expected = (each.eval()(**self.batch(0)).logits for each in (model, self.model))
        return ((found - expected).norm() / expected.norm()).item()

    def open_adapter(self, path):
        base = peft.PeftConfig.from_pretrained(path).base_model_name_or_path
        return peft.PeftModel.from_pretrained(self.load(base), path)

    def new_adapter(self):
        """Compares what the flags make with what PEFT makes of the same settings."""
        flags = ["--use_peft", "--lora_r=3", "--lora_alpha=5", "--max_steps=1", "--learning_rate=0"]
        for key, value in self.lora.items():
            words = value if isinstance(value, list) else [value]
            flags += [f"--{key}" if key.startswith("use_") else f"--lora_{key}", *words]
        self.train("base", "new", *flags)
        ours, theirs = (load_file(self.home / name / "adapter_model.safetensors") for name in ("new", "theirs"))
        loaded = self.open_adapter(self.home / "new")
        a = torch.cat([each.flatten() * each.shape[1] ** 0.5 for name, each in ours.items() if "lora_A" in name])
        return {
            "shapes": [{name: list(each.shape) for name, each in tensors.items()} for tensors in (ours, theirs)],
            "scales": [
                {name: layer.scaling for name, layer in model.named_modules() if hasattr(layer, "lora_A")}
                for model in (loaded, self.model)
            ],
            "a_range": [a.min().item(), a.max().item()],
            "largest_b": max(each.abs().max().item() for name, each in ours.items() if "lora_B" in name),
        }

    def gradient(self, dtype):
        """Returns PEFT's first gradient, with the base model in `dtype` and the adapter in fp32, as TRL has them."""
        base = self.load(self.home / "base", dtype=dtype)
        model = peft.PeftModel.from_pretrained(base, self.home / "theirs", is_trainable=True)
        with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
            model(**self.batch(0)).loss.backward()
        named = model.named_parameters()
        return {name.replace(".default", ""): weight.grad for name, weight in named if weight.requires_grad}

    def bf16_errors(self):
        """With these flags, Adam's first moment is the gradient, and the weights do not move."""
        flags = ["--max_steps=1", "--learning_rate=0", "--adam_beta1=0", "--max_grad_norm=0"]
        self.train("theirs", "bf16", "--use_peft", "--bf16", *flags)
        exact = self.gradient(torch.float32)

        def error(found):
            return (
                torch.stack([(found[name] - each).norm() / each.norm() for name, each in exact.items()]).mean().item()
            )

        before, after = (load_file(self.home / name / "adapter_model.safetensors") for name in ("theirs", "bf16"))
        return {
            "strain": error(load_file(self.home / "bf16/checkpoint-1/optimizer/exp_avg-adapter_model.safetensors")),
            "peft": error(self.gradient(torch.bfloat16)),
            "keeps_weights": all(each.equal(after[name]) for name, each in before.items()),
        }

    def compare(self):
        report = {"new": self.new_adapter(), "curves": {}, "logits": {}}
        if self.family == "bert":
            # strain draws new masks at each step, so BERT's adapter passes through a step that changes nothing.
            self.train("theirs", "ours", "--use_peft", "--max_steps=1", "--learning_rate=0")
        else:
            report["peft"] = list(self.train_with_peft())
            report["curves"]["1 rank"] = self.train("theirs", "ours", "--use_peft")
        if self.family == "llama":
            report["bf16"] = self.bf16_errors()
        if self.family in ("llama", "gpt2", "gpt_oss"):
            # The shards of three ranks end inside rows, so the update is added to parts of rows too.
            report["merged_loss"] = self.train("theirs", "whole", "--max_steps=1", ranks=3)[0]["loss"]
        last = max((self.home / "ours").glob("checkpoint-*"))
        loaded = {"output": self.home / "ours", "checkpoint": last}
        if self.family in ("llama", "qwen2", "qwen3_moe"):
            flags = ["--use_peft", "--zero_stage=3", "--recompute_layers=99"]
            report["curves"]["3 ranks"] = self.train("theirs", "three", *flags, ranks=3)
            loaded["checkpoint of 3 ranks"] = self.home / "three" / last.name
        for name, path in loaded.items():
            report["logits"][name] = self.logits_apart(self.open_adapter(path))
        strain("export", self.home / "ours", self.home / "merged")
        report["logits"]["merged"] = self.logits_apart(self.load(self.home / "merged"))
        report["base_apart"] = self.logits_apart(self.load(self.home / "base"))
        return report


torch.set_num_threads(1)
(folder / "report.json").write_text(json.dumps({name: Case(name).compare() for name in CASES}))
