"""Computes expected results with apply_chat_template: oracle.py COMMAND < JSON > JSON"""

import datetime
import importlib.metadata
import json
import re
import sys
from pathlib import Path

TEMPLATES = Path(importlib.metadata.distribution("trl").locate_file("trl/chat_templates"))
TODAY = datetime.datetime(2025, 1, 31)


def template_folder(_):
    return str(TEMPLATES)


def apply(tokenizer, record, template=None):
    """Returns the ids, and the mask if the template marks answers. Returns None if the template raises an error."""
    asks = record["messages"][-1]["role"] == "user"
    settings = {"tools": record.get("tools"), "chat_template": template, "strftime_now": TODAY.strftime}
    settings |= {"add_generation_prompt": asks, **record.get("chat_template_kwargs", {})}
    marks = "endgeneration" in (template or tokenizer.chat_template) and not asks
    try:
        found = tokenizer.apply_chat_template(record["messages"], return_assistant_tokens_mask=marks, **settings)
    except Exception:
        return None
    return {"ids": found["input_ids"], "mask": found.get("assistant_masks")}


def with_folders(question):
    """Returns each record's result with each folder's tokenizer."""
    from transformers import AutoTokenizer

    tokenizers = map(AutoTokenizer.from_pretrained, question["folders"])
    return [[apply(tokenizer, record) for record in question["records"]] for tokenizer in tokenizers]


def with_trl_templates(question):
    """Returns each record's result with each of TRL's templates, keyed by the template's path.

    The tokenizer is saved in the folder `into`. With `adds_tags`, the templates' tags are single tokens, as they are
    in the real models.
    """
    from transformers import AutoTokenizer

    sources = {str(file): file.read_text() for file in sorted(TEMPLATES.glob("*.jinja"))}
    tokenizer = AutoTokenizer.from_pretrained(question["tokenizer"], bos_token="<s>", eos_token="</s>")
    if question["adds_tags"]:
        tags = re.findall(r"<[^<>\s'\"{}\\]+>|\[/?[A-Z_]+\]", "".join(sources.values()))
        tokenizer.add_tokens(sorted(set(tags)))
    tokenizer.save_pretrained(question["into"])
    return {
        file: {name: apply(tokenizer, record, source) for name, record in question["records"].items()}
        for file, source in sources.items()
    }


if __name__ == "__main__":
    json.dump(globals()[sys.argv[1]](json.load(sys.stdin)), sys.stdout)
