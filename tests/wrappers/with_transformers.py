"""Trains tiny multimodal models with strain, opens the results with transformers, and writes FOLDER/report.json.

Usage: with_transformers.py FOLDER STRAIN MPIRUN...  MPIRUN starts two ranks. STRAIN_KINDS may select some cases.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import peft
import torch
import transformers
from safetensors.torch import load_file, save_file

TEXT = {"vocab_size": 257, "hidden_size": 24, "intermediate_size": 28, "num_hidden_layers": 2, "head_dim": 8}
TEXT |= {"num_attention_heads": 3, "num_key_value_heads": 1, "initializer_range": 0.2}
TEXT |= {"pad_token_id": 0, "bos_token_id": 256, "eos_token_id": 256}
SLIDING = {"sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"], "final_logit_softcapping": 1.5}
DELTA = {"layer_types": ["linear_attention", "full_attention"], "linear_key_head_dim": 4, "linear_value_head_dim": 6}
DELTA |= {"linear_num_key_heads": 1, "linear_num_value_heads": 2}
DELTA |= {"rope_parameters": {"rope_type": "default", "partial_rotary_factor": 0.75, "mrope_section": [1, 1, 1]}}
EXPERTS = {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 8, "shared_expert_intermediate_size": 5}
TIED = {"tie_word_embeddings": True}
TOWER = {"hidden_size": 16, "intermediate_size": 9, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION = TOWER | {"image_size": 8, "patch_size": 4}
QWEN_VISION = {"depth": 1, "hidden_size": 16, "intermediate_size": 9, "num_heads": 2, "out_hidden_size": 24}
QWEN_VISION |= {"patch_size": 2, "num_position_embeddings": 4}

CONFIGS = {
    "gemma3": {"text_config": TEXT | SLIDING, "vision_config": VISION, "mm_tokens_per_image": 4},
    "gemma4": {
        "text_config": TEXT
        | SLIDING
        | {"global_head_dim": 16, "hidden_size_per_layer_input": 3, "vocab_size_per_layer_input": 257},
        "vision_config": TOWER | {"num_key_value_heads": 2, "head_dim": 8, "position_embedding_size": 4},
        "audio_config": TOWER | {"output_proj_dims": 8, "subsampling_conv_channels": [4, 4]},
    },
    "mistral3": {"text_config": TEXT | {"model_type": "ministral3"}, "vision_config": VISION | {"head_dim": 8}},
    "qwen3_5": {"text_config": TEXT | DELTA | TIED, "vision_config": QWEN_VISION} | TIED,
    "qwen3_5_moe": {"text_config": TEXT | DELTA | EXPERTS, "vision_config": QWEN_VISION},
}
MISTRAL_SMALL = CONFIGS["mistral3"] | {"text_config": TEXT | {"model_type": "mistral"}, "tie_word_embeddings": False}
PROCESSOR = {"preprocessor_config.json": '{"size": 8}', "processor_config.json": '{"image_seq_length": 4}'}
TEXTS = ["A short record.", "Another one, which is rather longer than the window.", "The third"]

folder, program, mpirun = Path(sys.argv[1]), sys.argv[2], sys.argv[3:]
records = folder / "records.jsonl"
records.write_text("".join(json.dumps({"text": text, "label": i % 2}) + "\n" for i, text in enumerate(TEXTS)))


def strain(*arguments, ranks=1, fails=False):
    command = [*(mpirun if ranks > 1 else []), program, *map(str, arguments)]
    variables = os.environ | {"OMP_NUM_THREADS": "1", "STRAIN_DATA_CACHE": str(folder / "cache")}
    result = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    if (result.returncode != 0) != fails:
        sys.exit(f"{command}\n{result.stderr}")
    return result.stderr if fails else result.stdout


def train(model, out, *flags, task=("--task=clm", "--line_by_line"), **options):
    """Takes two steps on all the records, and returns their losses."""
    said = strain(
        *("train", *task, "--use_cpu", "--model_name_or_path", model, "--output_dir", out, "--train_file", records),
        *("--validation_split_percentage=0", "--max_steps=2", "--save_steps=1", "--learning_rate=0.01"),
        *(f"--per_device_train_batch_size={1 if options.get('ranks') else 3}", *flags),
        **options,
    )
    if options.get("fails"):
        return said
    return [json.loads(line)["loss"] for line in (out / "metrics.jsonl").read_text().splitlines()]


def tensors_in(model):
    return {name: value for file in sorted(model.glob("*.safetensors")) for name, value in load_file(file).items()}


def bits_outside_text_model(tensors):
    return {
        name: (value.dtype, value.shape, value.flatten().view(torch.uint8).tolist())
        for name, value in tensors.items()
        if not re.search("language_model|^lm_head|^score", name)
    }


def load(model):
    """Loads the class that config.json names, as TRL does."""
    name = json.loads((model / "config.json").read_text())["architectures"][0]
    loaded, info = getattr(transformers, name).from_pretrained(model, dtype=torch.float32, output_loading_info=True)
    return loaded.eval(), sorted(str(key) for keys in info.values() for key in keys)


def ids_of(model):
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    return [torch.tensor([tokenizer(text).input_ids]) for text in TEXTS]


@torch.no_grad()
def loss_of(model, batch):
    losses = [
        torch.nn.functional.cross_entropy(model(input_ids=ids).logits[0, :-1], ids[0, 1:], reduction="none")
        for ids in batch
    ]
    return torch.cat(losses).mean().item()


class Case:
    def __init__(self, name, model_type, settings, **saving):
        self.home, self.base = folder / name, folder / name / "base"
        torch.manual_seed(1)
        config = transformers.AutoConfig.for_model(model_type, **json.loads(json.dumps(settings)))
        model = transformers.AutoModelForImageTextToText.from_config(config)
        for weight in model.parameters():
            weight.data += 0.1 * torch.randn_like(weight)
        model.to(torch.bfloat16).save_pretrained(self.base, **saving)
        self.stored = tensors_in(self.base)
        if model_type.startswith("qwen"):
            self.stored["mtp.fc.weight"] = torch.tensor([[1.5, torch.nan, -0.0]], dtype=torch.float16)
            save_file(self.stored, self.base / "model.safetensors", {"format": "pt"})
        shutil.copytree(folder / "tokenizer", self.base, dirs_exist_ok=True)
        for file, text in PROCESSOR.items():
            (self.base / file).write_text(text)
        self.report = {"losses": {}, "folders": {}, "same": {}, "errors": {}}

    def compare(self, name, loss, model, source):
        self.report["losses"][name] = [loss, loss_of(model, ids_of(source))]

    def open(self, name, loss=None):
        """Reports how the folder differs from the base, and compares its loss with the one that strain has logged."""
        path = self.home / name
        model, faults = load(path)
        tensors, others = tensors_in(path), bits_outside_text_model(self.stored)
        self.report["folders"][name] = {
            "faults": faults,
            "other names": sorted(set(tensors) ^ set(self.stored)),
            "keeps others": len(others) > 0 and bits_outside_text_model(tensors) == others,
            "keeps processor": all((path / file).read_text() == text for file, text in PROCESSOR.items()),
        }
        if loss is not None:
            self.compare(name, loss, model, path)
        return model

    def tune(self, *flags):
        losses = train(self.base, self.home / "full", *flags)
        self.compare("base", losses[0], load(self.base)[0], self.base)
        self.open("full")
        self.open("full/checkpoint-1", losses[1])
        return losses

    def open_adapter(self, name, loss, base=None):
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*missing adapter keys.*")
            model = peft.PeftModel.from_pretrained(base or load(self.base)[0], self.home / name).eval()
        adapted = [path for path, _ in model.named_modules() if re.search("lora_A$|modules_to_save$", path)]
        self.report["same"][name + " outside the text model"] = [
            [path for path in adapted if not re.search("language_model|lm_head", path)],
            [],
        ]
        self.compare(name, loss, model, self.home / name)

    def adapt(self, *flags):
        losses = train(self.base, self.home / "lora", "--use_peft", "--lora_r=2", "--lora_dropout=0", *flags)
        self.open_adapter("lora/checkpoint-1", losses[1])
        strain("export", self.home / "lora/checkpoint-1", self.home / "merged")
        self.open("merged", losses[1])

    def generate(self):
        text = strain(
            *("generate", "--use_cpu", "--model_name_or_path", self.base, "--json", "--max_new_tokens=8"),
            *("--prompt", TEXTS[0]),
        )
        ids = ids_of(self.base)[0]
        answer = load(self.base)[0].generate(input_ids=ids, max_new_tokens=8, do_sample=False)[0, ids.shape[1] :]
        tokenizer = transformers.AutoTokenizer.from_pretrained(self.base)
        self.report["same"]["generated"] = [json.loads(text), tokenizer.decode(answer, skip_special_tokens=True)]

    def classify(self):
        losses = train(self.base, self.home / "classes", task=["--task=classification"])
        model = self.open("classes/checkpoint-1")
        tokenizer = transformers.AutoTokenizer.from_pretrained(self.home / "classes")
        batch = tokenizer(TEXTS, padding=True, padding_side="right", return_tensors="pt")
        self.report["losses"]["classes"] = [losses[1], model(**batch, labels=torch.tensor([0, 1, 0])).loss.item()]

    def grow(self):
        flags = ["--add_tokens=record", "--config_overrides=rms_norm_eps=0.1"]
        self.open("grown/checkpoint-1", train(self.base, self.home / "grown", *flags)[1])
        losses = train(self.base, self.home / "grown-lora", "--use_peft", "--lora_dropout=0", flags[0])
        strain("export", self.home / "grown-lora/checkpoint-1", self.home / "grown-merged")
        self.open("grown-merged", losses[1])

    def take_adapter_of_peft(self):
        """PEFT also adapts the vision tower. Only images would have changed its B from zero."""
        config = peft.LoraConfig(r=2, target_modules=["q_proj"], task_type="CAUSAL_LM")
        model = peft.get_peft_model(load(self.base)[0], config).eval()
        for name, part in (("on-text", "language_model"), ("on-images", "vision_tower")):
            for path, weight in model.named_parameters():
                if "lora_B" in path and part in path:
                    torch.nn.init.normal_(weight, std=0.3)
            model.save_pretrained(self.home / name)
        losses = train(self.home / "on-text", self.home / "further", "--use_peft")
        self.compare("on-text", losses[0], model, self.base)
        self.open_adapter("further/checkpoint-1", losses[1])
        self.compare("on-text, merged", train(self.home / "on-text", self.home / "whole")[0], model, self.base)
        self.open("whole")
        self.report["errors"]["on-images"] = train(self.home / "on-images", self.home / "no", "--use_peft", fails=True)
        strain("export", self.home / "on-images", self.home / "all-merged")
        ours, theirs = load(self.home / "all-merged")[0].state_dict(), model.merge_and_unload().state_dict()
        apart = [name for name in theirs if not torch.allclose(ours[name], theirs[name], atol=1e-6)]
        self.report["same"]["tensors that merge differently"] = [apart, []]

    def take_text_model(self):
        """transformers saves the text model that it has taken from a wrapper under the wrapper's names."""
        model = transformers.AutoModelForCausalLM.from_pretrained(self.base, dtype=torch.float32)
        model.save_pretrained(self.home / "text")
        shutil.copytree(folder / "tokenizer", self.home / "text", dirs_exist_ok=True)
        losses = train(self.home / "text", self.home / "text-lora", "--use_peft", "--lora_dropout=0")
        strain("export", self.home / "text-lora/checkpoint-1", self.home / "text-merged")
        self.compare("text", losses[0], model, self.base)
        self.compare("text-merged", losses[1], load(self.home / "text-merged")[0], self.base)

    def lose_base(self, losses):
        shutil.rmtree(self.base)
        strain(
            "export", self.home / "full/checkpoint-1", self.home / "exported", "--dtype=fp16", "--max_shard_size=9KB"
        )
        self.open("exported")
        shutil.copytree(self.home / "full/checkpoint-1", self.home / "resumed/checkpoint-1")
        resumed = train(self.home / "resumed/checkpoint-1", self.home / "resumed")
        self.report["losses"]["resumed"] = [resumed[-1], losses[1]]
        self.open("resumed")


def gemma3():
    case = Case("gemma3", "gemma3", CONFIGS["gemma3"])
    losses = case.tune()
    case.adapt("--lora_modules_to_save", "mlp.down_proj", "norm")
    case.generate()
    case.classify()
    case.grow()
    case.take_adapter_of_peft()
    case.lose_base(losses)
    return case


def gemma3_with_paths_as_names():
    case = Case("paths", "gemma3", CONFIGS["gemma3"], save_original_format=False)
    train(case.base, case.home / "full", ranks=2)
    case.open("full")
    case.open("full/checkpoint-1")
    case.compare("base", train(case.base, case.home / "again")[0], load(case.base)[0], case.base)
    return case


def mistral_small():
    """Its head is not tied, although the wrapper's default says so."""
    case = Case("small", "mistral3", MISTRAL_SMALL)
    config = json.loads((case.base / "config.json").read_text())
    del config["tie_word_embeddings"]
    (case.base / "config.json").write_text(json.dumps(config))
    case.tune()
    return case


def stacked_experts():
    case = Case("stacked", "qwen3_5_moe", CONFIGS["qwen3_5_moe"], save_original_format=False)
    case.tune("--router_aux_loss_coef=0")
    return case


def usual(model_type, *more):
    case = Case(model_type, model_type, CONFIGS[model_type])
    flags = ["--router_aux_loss_coef=0"] if model_type.endswith("moe") else []
    case.tune(*flags)
    case.adapt("--lora_target_modules=all-linear", *flags)
    for step in more:
        step(case)
    return case


CASES = {
    "gemma3": gemma3,
    "gemma3 with paths as names": gemma3_with_paths_as_names,
    "gemma4": lambda: usual("gemma4", Case.grow),
    "mistral3": lambda: usual("mistral3"),
    "mistral3 around mistral": mistral_small,
    "qwen3_5": lambda: usual("qwen3_5", Case.classify, Case.take_text_model),
    "qwen3_5_moe": lambda: usual("qwen3_5_moe"),
    "qwen3_5_moe with the experts in one tensor": stacked_experts,
}
torch.set_num_threads(1)
reports = {name: run().report for name, run in CASES.items() if re.search(os.environ.get("STRAIN_KINDS", ""), name)}
(folder / "report.json").write_text(json.dumps(reports, indent=1))
