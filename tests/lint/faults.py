"""Puts faults into a copy of the checkout, each of which a script of the lint must name."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# A file, a text in it ("" for its start), what replaces that, and what the script must then say.
Fault = tuple[str, str, str, str]

LAYERS: list[Fault] = [
    (
        "trainer/io/file.cpp",
        "",
        '#include "trainer/tokenizer/tokenizer.h"\n',
        "trainer/io/file.cpp:1: trainer/io/ may not",
    ),
    (
        "trainer/remote/url.cpp",
        "",
        "#include <trainer/data/recipe.h>\n",
        "trainer/remote/url.cpp:1: trainer/remote/ may not",
    ),
    ("spank/base/text.cpp", "", '#include "runtime/error.h"\n', "spank/base/text.cpp:1: spank/base/ may not"),
    ("runtime/job.cpp", "", '#include "spank/base/text.h"\n', "runtime/job.cpp:1: runtime/ may not"),
    (
        "runtime/device.cpp",
        "",
        '#include "../spank/base/text.h"\n',
        "runtime/device.cpp:1: name ../spank/base/text.h by",
    ),
    (
        "trainer/tokenizer/models/bpe.cpp",
        "",
        "#include <ATen/ops/cat.h>\n",
        "bpe.cpp:1: trainer/tokenizer/ must build without LibTorch",
    ),
    ("trainer/export/folder.cpp", "", '#include "trainer/zero/engine.h"\n', "includes trainer/zero/engine.h -> "),
    ("trainer/extra/extra.h", "", "#pragma once\n", "trainer/extra/ has no layer"),
    ("trainer/io/folder.h", "namespace strain {\n", "namespace strain {\nclass Job {};\n", "defines strain::Job too"),
]

MANUAL: list[Fault] = [
    ("README.md", "", "[a](docs/absent.md)\n", "README.md: there is no docs/absent.md"),
    ("docs/reference/data.md", "## Tasks", "## Jobs", "data.md has no heading #tasks"),
    ("runtime/watchdog/diagnosis.cpp", '" has died', '" is dead" // has died', "no longer says: has died"),
    ("spank/strainctl/map.cpp", '{"json"', '{"yaml"', "man/strainctl.1: the option yaml is missing"),
    ("spank/step/options.h", '{"deepspeed-map"', '{"map"', "man/spank_strain.8: there is no option deepspeed-map"),
    ("spank/step/options.cpp", '== "grace"', '== "mercy"', "man/spank_strain.8: the setting mercy is missing"),
    ("man/strain-config.5", "Ic hysteresis", "Ic inertia", "man/strain-config.5: the key hysteresis is missing"),
    ("man/strain-config.5", "Ic eps ", "Ic epsilon ", "man/strain-config.5: there is no key epsilon"),
]


def missed(script: str, faults: list[Fault]) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch)
        for folder in ("docs", "fabric", "man", "posix", "runtime", "scripts", "spank", "trainer"):
            shutil.copytree(ROOT / folder, copy / folder)
        shutil.copy(ROOT / "README.md", copy)
        for name, old, new, _ in faults:
            file = copy / name
            file.parent.mkdir(exist_ok=True)
            file.touch()
            file.write_text(file.read_text().replace(old, new, 1))
        done = subprocess.run([sys.executable, copy / script], capture_output=True, text=True, check=False)
    return [f"{script} misses: {said}" for *_, said in faults if done.returncode == 0 or said not in done.stderr]


if __name__ == "__main__":
    sys.exit("\n".join(missed("scripts/layers.py", LAYERS) + missed("scripts/manual.py", MANUAL)) or 0)
