"""Makes the benchmark's mixture of experts: a small Qwen3-30B-A3B with random weights."""

import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path

import package_descriptions

# Every width is a quarter of the original's, and the experts are as many. The vocabulary is so small that the head's
# share of the arithmetic stays about the original's.
SHAPE = {
    "hidden_size": 512,
    "moe_intermediate_size": 192,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "norm_topk_prob": True,
    "num_attention_heads": 8,
    "num_key_value_heads": 1,
    "head_dim": 128,
    "num_hidden_layers": 4,
    "vocab_size": 4096,
    "output_router_logits": True,  # so that transformers adds the balancing loss, as strain's sft does
}
END = "<|endoftext|>"


@cache
def folder() -> Path:
    """Writes the model, with a tokenizer that is trained on the benchmark's text. It lasts as long as this process."""
    import tokenizers
    import torch
    import transformers

    path = Path(tempfile.mkdtemp(prefix="strain-bench-"))
    atexit.register(shutil.rmtree, path)
    bpe = tokenizers.ByteLevelBPETokenizer()
    texts = (record["text"] for record in package_descriptions.split()[0])
    bpe.train_from_iterator(texts, vocab_size=SHAPE["vocab_size"], special_tokens=[END], show_progress=False)
    bpe.save(str(path / "tokenizer.json"))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(path / "tokenizer.json"), eos_token=END)
    tokenizer.save_pretrained(path)

    torch.set_num_threads(1)  # the peer's ranks are forked from this process, which OpenMP's threads would not survive
    torch.manual_seed(1)
    transformers.logging.disable_progress_bar()
    config = transformers.AutoConfig.for_model("qwen3_moe", eos_token_id=tokenizer.eos_token_id, **SHAPE)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(path)
    return path
