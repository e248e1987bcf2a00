"""Renders a suite of templates with transformers: oracle.py SUITE [ARGUMENT...] > JSON

The answer has a list of "variables", and "templates", each with a "name", a "source" and a result for each set of
variables. A result is null where transformers raises an error. Otherwise it has the "text", and the byte offsets
of the generation blocks in "marks".
"""

import datetime
import importlib.metadata
import json
import sys
import unicodedata
import warnings
from pathlib import Path

import conversations
import random_templates
from transformers.utils import chat_template_utils


class FixedDate(datetime.datetime):
    @classmethod
    def now(cls):
        return cls(2025, 3, 9, 14, 5, 7)


def render(source, variables):
    try:
        template = chat_template_utils._compile_jinja_template(source)
        with template.environment.activate_tracker(blocks := [], spans := []):
            for block in template.generate(**variables):
                blocks.append(block)  # the tracker reads the list while it grows
        text = "".join(blocks)
        text.encode()
    except Exception:
        return None
    return {"text": text, "marks": [len(text[:place].encode()) for span in spans for place in span]}


def trl():
    folder = Path(importlib.metadata.distribution("trl").locate_file("trl/chat_templates"))
    return {file.name: file.read_text() for file in sorted(folder.glob("*.jinja"))}, conversations.variable_sets()


def examples():
    lines = Path(__file__).with_name("examples.txt").read_text().splitlines()
    sources = {f"line {number}": line.replace("⏎", "\n") for number, line in enumerate(lines, 1)}
    return {name: line for name, line in sources.items() if line and line[0] != "#"}, [random_templates.VARIABLES]


def generated(seed, count):
    generator = random_templates.TemplateGenerator(int(seed))
    kinds = [generator.expressions] * 8 + [generator.scopes, generator.spaces]
    return {str(number): kinds[number % 10]() for number in range(int(count))}, [random_templates.VARIABLES]


def characters():
    """Covers the case, classes and repr of the characters that both this Python and Unicode 14 have."""
    codes = [code for code in range(0x1F200) if unicodedata.category(chr(code)) not in ("Cn", "Cs", "Co")]
    codes = [code for code in codes if unicodedata.category(chr(code)) != "Lo" or code < 0x400 or code % 50 == 0]
    parts = "c.upper(), c.lower(), (c ~ 'A').title(), ('aΣ' ~ c ~ 'b').lower(), c.islower(), c.isupper(), c.isalpha()"
    source = (
        "{% for c in text %}{{ ["
        + parts
        + ", c.isalnum(), c.isspace(), c.splitlines(), c | tojson(true)] }}{% endfor %}"
    )
    return {"all": source}, [{"text": "".join(map(chr, codes[at : at + 4]))} for at in range(0, len(codes), 4)]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    chat_template_utils.datetime = FixedDate
    sources, variable_sets = globals()[sys.argv[1]](*sys.argv[2:])
    templates = [
        {"name": name, "source": source, "results": [render(source, each) for each in variable_sets]}
        for name, source in sources.items()
    ]
    json.dump({"variables": variable_sets, "templates": templates}, sys.stdout)
