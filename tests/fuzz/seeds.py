"""Writes small valid inputs for the readers of readers.cpp, as FOLDER/READER/NUMBER: seeds.py FOLDER"""

import collections
import gzip
import io
import json
import sys
from pathlib import Path

import safetensors.torch
import torch
from sentencepiece import SentencePieceTrainer
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

ROOT = Path(__file__).resolve().parents[2]
CHECKPOINT = ROOT / "tests/checkpoint/format-1/checkpoint-3"
CHATML = """{%- set ns = namespace(count=0) %}{% for message in messages[:9] if message.role != 'x' %}
{%- set ns.count = ns.count + loop.index0 * 2 %}{# nothing #}
{%- if message['content'] is not string or ns.count % 7 < -1 %}{{ raise_exception(message | tojson) }}{% endif %}
{{- '<|im_start|>' ~ message.role + '\\n' + message.content.split('@')[-1] + '<|im_end|>\\n' }}{% endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"""


def as_bytes(value):
    return value if isinstance(value, bytes) else (value if isinstance(value, str) else json.dumps(value)).encode()


def packed(files):
    return b"\n".join(b"==> %b <==\n%b" % (name.encode(), as_bytes(value)) for name, value in files.items())


def configuration():
    yield from (file.read_bytes() for file in sorted(ROOT.glob("sbatch/*ds.json")))
    yield """# Hjson
        train_batch_size: "8", gradient_accumulation_steps: 2, gradient_clipping: 1e0 /* a remark */
        fp16: {enabled: true, loss_scale: 0, initial_scale_power: 16, hysteresis: 2, loss_scale_window: 1000}
        optimizer: {type: 'AdamW', params: {lr: 1e-3, betas: [0.9, 0.99], eps: 1e-8, weight_decay: "auto"}}
        scheduler: {type: "OneCycle", params: {cycle_min_lr: 0, cycle_max_lr: 1, cycle_first_step_size: 4}}
        zero_optimization: {stage: 3, reduce_bucket_size: 5e8, offload_param: {device: "nvme", nvme_path: "/x"}}
        tensorboard: {enabled: true, job_name: \'\'\'a\\u00e9\'\'\'}""".encode("utf-16")


def recipes():
    yield """learning_rate: &rate 2e-5\nweight_decay: *rate\n<<: {seed: 1_0}\nreport_to:\n- csv\nrun_name: |\n  a
lr_scheduler_kwargs: {min_lr_rate: 0.1}\ntest_split_size: 0.1
datasets: [{path: a/b, name: c, fraction: 1}, {path: json, data_files: {train: ["x\\u00e9"]}, fraction: 2}]"""
    yield "dataset_mixture:\n  datasets:\n  - {id: a, split: s, columns: [m], weight: 0.5}\n  test_split_size: 9\n"
    yield "dataset_mixer: {a: 1, b: 0.5}\ndataset_splits: [train, test]\ndataset_configs: [c, null]\nlog_level: info\n"


def tensors():
    base = torch.arange(6.0).view(2, 3)
    return collections.OrderedDict(a=base, view=base.t()[1:], half=base.half(), whole=torch.arange(2))


def safetensors_files():
    file = safetensors.torch.save({name: each.contiguous().clone() for name, each in tensors().items()}, {"a": "b"})
    yield packed({"model.safetensors": file})
    yield packed({"model.safetensors.index.json": {"weight_map": dict.fromkeys(tensors(), "a")}, "a": file})
    state = {"quant_type": "nf4", "blocksize": 64, "shape": [3, 5], "nested_blocksize": 256, "nested_offset": 0.5}
    parts = {
        "": torch.arange(8, dtype=torch.uint8),
        ".absmax": torch.tensor([200], dtype=torch.uint8),
        ".quant_map": torch.linspace(-1, 1, 16),
        ".nested_absmax": torch.ones(1),
        ".nested_quant_map": torch.linspace(-1, 1, 256),
        ".quant_state.bitsandbytes__nf4": torch.tensor(list(as_bytes(state)), dtype=torch.uint8),
    }
    four_bit = safetensors.torch.save({f"a.c_fc.weight{suffix}": part for suffix, part in parts.items()})
    yield packed({"model.safetensors": four_bit, "config.json": {"model_type": "gpt2"}})
    mxfp4 = {"a_blocks": torch.arange(64).view(2, 2, 1, 16), "a_scales": torch.full((2, 2, 1), 127)}
    yield packed({"model.safetensors": safetensors.torch.save({name: each.byte() for name, each in mxfp4.items()})})


def pickles():
    for protocol in (2, 5):
        for zipped in (False, True):
            file = io.BytesIO()
            state = tensors() | {"parameter": torch.nn.Parameter(torch.ones(2))}
            torch.save(state, file, pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
            yield packed({"pytorch_model.bin": file.getvalue()})


def sentencepiece(kind):
    model = io.BytesIO()
    settings = {"vocab_size": 24, "hard_vocab_limit": False, "minloglevel": 2, "normalization_rule_name": "identity"}
    lines = iter(["ba be bi bo", "babe bibo"])
    SentencePieceTrainer.train(sentence_iterator=lines, model_writer=model, model_type=kind, **settings)
    return model.getvalue()


def tokenizers():
    yield packed({name: (CHECKPOINT / name).read_bytes() for name in ("tokenizer.json", "tokenizer_config.json")})
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "b", "##a", "be", ","]
    yield packed({"vocab.txt": "\n".join(words), "tokenizer_config.json": {"do_lower_case": True}})
    yield packed({"spiece.model": sentencepiece("unigram"), "tokenizer_config.json": {"extra_ids": 2}})
    yield packed({"tokenizer.model": sentencepiece("bpe"), "added_tokens.json": {}})
    vocabulary = {token: number for number, token in enumerate(["<|endoftext|>", "\u0120", "a", "b", "e", "ba"])}
    yield packed({"vocab.json": vocabulary, "merges.txt": "#version: 0.2\nb a\n"})

    pairs = Tokenizer(models.BPE(vocabulary, [("b", "a")], unk_token="<|endoftext|>", byte_fallback=True))
    pairs.normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Replace(Regex(" {2,}"), " ")])
    split = pre_tokenizers.Split(Regex(r"\p{L}+|\s+(?!\S)"), "isolated")
    pairs.pre_tokenizer = pre_tokenizers.Sequence([split, pre_tokenizers.Digits(), pre_tokenizers.ByteLevel(False)])
    pairs.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)])
    pairs.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    roles = {"eos_token": {"content": "<|im_end|>"}}
    yield packed({"chat_template.jinja": CHATML, "tokenizer.json": pairs.to_str(), "special_tokens_map.json": roles})

    pieces = Tokenizer(models.WordPiece({word: number for number, word in enumerate(words)}))
    pieces.normalizer, pieces.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    pieces.post_processor, pieces.decoder = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2)), decoders.WordPiece()
    yield packed({"tokenizer.json": pieces.to_str()})
    yield packed({"tokenizer.json": pieces.to_str(), "config.json": {"model_type": "bert"}})
    yield packed({"tokenizer.json": pairs.to_str(), "tokenizer_config.json": {"tokenizer_class": "Qwen2Tokenizer"}})


def templates():
    yield CHATML
    yield """{% macro turn(m, end='!') %}{% generation %}{{ m.content | trim }}{{ end }}{% endgeneration %}
        {{- caller(varargs) if caller }}{% endmacro %}{% for m in messages %}{% set text | trim %}{{ turn(m) }}
        {% endset %}{% call(rest) turn(m, *[1, 2]) %}{{ text[1:] ~ rest }}{% endcall %}{% if loop.last %}{% break %}
        {% endif %}{% else %}{% raw %}{{{% endraw %}{% endfor %}{% filter indent(2) %}a{% endfilter %}"""
    yield """{% with call = messages[-1].tool_calls | first %}{% for key, value in call.arguments | dictsort %}
        {{ '%s=%5.1f' % (key, value[0]) }}{{ '{0!r:>9}{k:,}'.format(value, k=n) }}{{ loop.cycle(1, 2) }}{% endfor %}
        {{ call | tojson(indent=2, sort_keys=true) | safe + '<' }}{% endwith %}{{ strftime_now('%d %b %Y') }}"""
    yield """{{ messages | selectattr('role', 'in', ('user', 'x')) | map(attribute='content') | unique | sort | join }}
        {{ range(1, 9, 2) | batch(3, 0) | map('sum') | max // 2 ** -1 }}{{ '1_0.5' | float | round(1, 'ceil') | int }}
        {{ 'a b'.rsplit(none, 1)[::-1] * 2 }}{{ '\\u00df'.title().center(5).find('s', -3) }}{{ dict(a=0x1f).items() }}
        {{ 'a b c d' | title | truncate(5, leeway=0) | replace('', '-') }}{{ 3 is divisibleby 2 or x | default(1) }}"""


def records():
    row = {"text": "a \u00e9\n", "summary": [1, 2.5, None]}
    table = 'Title\r\n\r\n Text ;Summary\r\n"a;""b""\r\nc";1\r\n;\r\nd;e'
    turns = [{"role": "user", "content": [{"type": "text", "text": "a"}]}, {"role": "assistant", "content": "b"}]
    call = {"role": "assistant", "tool_calls": [{"type": "function", "function": {"name": "f", "arguments": {}}}]}
    pairs = [
        {"chosen": "a b", "rejected": "a c", "margin": 1},
        {"chosen": turns, "rejected": [turns[0], call]},
        {"conversations": turns[:1], "chosen": turns[1], "rejected": "c", "system": "d"},
    ]
    chats = [
        {"messages": [*turns, call, {"role": "tool", "content": "1"}], "tools": [{"name": "f"}]},
        {"conversations": [{"from": "human", "value": "a"}, {"from": "gpt", "value": "b"}]},
        {"instruction": "a", "instances": [{"input": "b", "output": "c"}]},
        {"prompt": "a", "completion": "b"},
        {"dialogue": ["a", "b"]},
    ]
    files = {
        "a.jsonl": f"{json.dumps(row)}\n\n{json.dumps(row)}",
        "a.json": json.dumps([row, row], indent=1).encode("utf-16"),
        "b.json": {"version": 1, "data": [row, row]},
        "a.csv": table.encode("utf-8-sig"),
        "a.tsv": "text\tsummary\na\tb\n",
        "a.csv.gz": gzip.compress(b"text,summary\na,b\n", mtime=0),
        "prose.txt": "a\r\n\r\nb",
        "pairs.jsonl": "\n".join(map(json.dumps, pairs)),
        "labels.jsonl": '{"label": [1, 0]}\n{"labels": "[0, 1.0]"}',
        "labels.csv": "text,label\na,0.5\nb,2",
        "chat.jsonl": "\n".join(map(json.dumps, chats)),
    }
    yield from (packed({name: value}) for name, value in files.items())


def manifest():
    fields = (CHECKPOINT / "manifest.json").read_text().rpartition('"manifest_crc32"')[0]
    yield fields
    best = {"criterion": "the lowest loss", "data": "0", "judged_step": 2, "evaluations_without_gain": 1, "value": 0.5}
    best["checkpoint"] = {"step": 1, "records": 4, "seconds": 0.1, "scores": [["loss", 0.5], ["f1", None]]}
    yield f'{fields}"best": {json.dumps(best)},'
    plan = {"ranks": 4, "node_ranks": 2, "device": "gpu", "chosen": ["zero_stage"], "zero_stage": 3}
    plan |= {"zero_shard_size": 2, "offload_optimizer": "cpu", "offload_param": "none", "recompute_layers": 1}
    yield f'{fields}"plan": {json.dumps(plan | {"activation_offloading": False})},'


def adapters():
    shapes = {"q.lora_A.weight": (1, 3), "q.lora_B.weight": (2, 1), "lm_head.weight": (2, 2)}
    weights = safetensors.torch.save({f"base_model.model.{name}": torch.ones(shape) for name, shape in shapes.items()})
    config = {"peft_type": "LORA", "r": 1, "lora_alpha": 2, "target_modules": ["q"], "modules_to_save": ["lm_head"]}
    base = {"format": 1, "digest": "0"}
    yield packed({"adapter_config.json": config, "base_model.json": base, "adapter_model.safetensors": weights})
    shapes = {"base_layer.lora_A": (4, 3), "base_layer.lora_B": (2, 4), "lora_A": (2, 1), "lora_B": (3, 2)}
    named = {f"base_model.model.a.experts.{name}.weight": torch.ones(shape) for name, shape in shapes.items()}
    config = {"peft_type": "LORA", "r": 1, "target_parameters": ["gate_up_proj", "down_proj"]}
    config |= {key: {r".*\.gate_up_proj": 2} for key in ("rank_pattern", "alpha_pattern")}
    yield packed({"adapter_config.json": config, "adapter_model.safetensors": safetensors.torch.save(named)})


def options():
    yield "srun -N2 --deepspeed=a --deepspeed-bind core --deepspeed-port=2000 --deepspeed-zero=3 x".replace(" ", "\n")
    yield "srun -vK0 --deepspeed a --deepspeed-iface=10.0.0.0/8 --deepspeed-offload=cpu : -n1 x".replace(" ", "\n")
    yield "srun bind=numa ports=2000-3000 iface=fd00::/8 suffix=-ib env=A=b pmix=yes grace=3".replace(" ", "\n")
    yield "address=3:::1port=4:2000node-ranks=5:0-2,4report-port=1:0deepspeed-zero=1:2secrets=96:" + "a" * 96


SEEDS = {
    "configuration": configuration,
    "recipe": recipes,
    "safetensors": safetensors_files,
    "pickle": pickles,
    "tokenizer": tokenizers,
    "template": templates,
    "records": records,
    "manifest": manifest,
    "adapter": adapters,
    "progress": lambda: ['{"strain_progress":1}\n["0a","text"]\n["0b","cut sh'],
    "options": options,
    "restart": lambda: [
        "srun\n-N2-3\n-n8\n-G\na100:8\n-wn[1-2]\n--exclusive\n--export=NONE\n--\nx",
        "srun\nnode n1 h1 2 8\nsignal 10\nfailed 9 rank 0\nblame n1 hung\nexplained rank 0 on h1: error",
    ],
    "stacks": lambda: [
        'Thread 1 (idle): "MainThread"\n    wait (libnccl.so)\n    barrier (a.py:3)\n        Locals:\n            i: 2',
        "thread (1): MainThread;f (a.py:1) 9\nErrors\n======\n\nDEAD\n",
        "rank 1 0 7 T\nprogram python\nframe f (x-packages/a.py:1)\nhelper thread\nframe g (b.py:2)\nrank 2 1 0 X",
    ],
    "usage": lambda: [
        "rank|0|2|n1|1|60.5|4|3.9|5|1e9|8|2e9|6e10|1e10|1e10|0|0\nrank|1|2|n2|1|60|4|1||1e9|8|||1e10|1e10|0|0\n"
        "gpu|n1|0000:c1:00.0|0|H100|1.5|6e10|8e10|2e4|\ngpu|n2|MIG-1|||||||Not Supported"
    ],
    "cpus": lambda: ["0-3,8,100-127", "0x0F,0xF000000000000000000"],
}

for reader, seeds in SEEDS.items():
    folder = Path(sys.argv[1], reader)
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds()):
        (folder / str(number)).write_bytes(as_bytes(seed))
