"""Checks the structure of the C++ sources.

It fails on an #include that goes against the layers or that brings LibTorch where it must not be, and on a type that
two headers define.
"""

import functools
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# The top layer comes first. A folder may include its own files and those of lower layers, but not its neighbours'.
LAYERS = [
    "trainer/cli",
    "trainer/export trainer/run",
    "trainer/selftest",
    "trainer/checkpoint",
    "trainer/pretrained",
    "trainer/tasks",
    "trainer/generate trainer/memory",
    "trainer/report trainer/zero",
    "trainer/config trainer/models",
    "trainer/data trainer/remote trainer/ops",
    "trainer/chat trainer/metrics",
    "trainer/kernels trainer/formats trainer/tokenizer",
    "trainer/io",
    "runtime",
    "fabric",
    "posix",
]
# The plugin builds without the trainer, and shares only the two lowest layers with it.
PLUGIN_LAYERS = [
    "spank/plugin spank/strainctl",
    "spank/usage",
    "spank/restart",
    "spank/ending",
    "spank/watch",
    "spank/step",
    "spank/node",
    "spank/placement",
    "spank/base",
    "fabric",
    "posix",
]
DEPTHS = [
    {folder: depth for depth, layer in enumerate(layers) for folder in layer.split()}
    for layers in (LAYERS, PLUGIN_LAYERS)
]

# Only these folders of trainer/ may use LibTorch.
WITH_LIBTORCH = {
    f"trainer/{name}"
    for name in (
        "checkpoint",
        "cli",
        "generate",
        "memory",
        "models",
        "ops",
        "pretrained",
        "run",
        "selftest",
        "tasks",
        "zero",
    )
}
LIBTORCH = ("ATen/", "c10/", "torch/")


def folder_of(name: str) -> str:
    return "/".join(name.split("/")[: 2 if name.startswith(("spank/", "trainer/")) else 1])


@functools.cache
def includes(name: str) -> list[tuple[int, str, bool]]:
    """Returns the line number and the header of each #include, and whether the header is ours."""
    found = []
    for number, line in enumerate((ROOT / name).read_text().splitlines(), 1):
        if match := re.match(r'\s*#\s*include\s*(["<])([^">]+)', line):
            found.append((number, match[2], match[1] == '"' or (ROOT / match[2]).is_file()))
    return found


def way_to_libtorch(header: str, seen: set[str]) -> list[str]:
    if header.startswith(LIBTORCH):
        return [header]
    if header not in seen and (ROOT / header).is_file():
        seen.add(header)
        for _, inner, _ in includes(header):
            if way := way_to_libtorch(inner, seen):
                return [header, *way]
    return []


def may_include(folder: str, other: str) -> bool:
    return other == folder or any(folder in depth and depth.get(other, -1) > depth[folder] for depth in DEPTHS)


def faults_of(name: str) -> Iterator[str]:
    folder = folder_of(name)
    if not any(folder in depth for depth in DEPTHS):
        yield f"{name}: {folder}/ has no layer; give it one in scripts/layers.py"
        return
    for number, header, ours in includes(name):
        if ours and (".." in header or not (ROOT / header).is_file()):
            yield f"{name}:{number}: name {header} by its path from the top of the checkout"
        elif ours and not may_include(folder, folder_of(header)):
            yield f"{name}:{number}: {folder}/ may not include {header}, which is not in a lower layer"
        elif folder not in WITH_LIBTORCH and (way := way_to_libtorch(header, set())):
            yield f"{name}:{number}: {folder}/ must build without LibTorch, and includes {' -> '.join(way)}"


def types_of(header: str) -> Iterator[str]:
    """Yields the qualified name of each type that the header defines outside a class."""
    namespaces: list[str] = []
    for line in (ROOT / header).read_text().splitlines():
        if opened := re.match(r"namespace ([\w:]+) \{$", line):
            namespaces.append(opened[1])
        elif line.startswith("}  // namespace "):
            namespaces.pop()
        elif defined := re.match(r"(?:class|struct|enum class|enum) (\w+)(?: final)? (?:: .*)?\{", line):
            yield "::".join([*namespaces, defined[1]])


def types_defined_twice(headers: list[str]) -> Iterator[str]:
    """No compiler sees this fault unless one file includes both headers, and the linker then mixes up the types."""
    first: dict[str, str] = {}
    for header in headers:
        for name in types_of(header):
            if first.setdefault(name, header) != header:
                yield f"{header}: {first[name]} defines {name} too; rename one of the two"


def faults() -> Iterator[str]:
    names = [
        str(file.relative_to(ROOT))
        for top in ("fabric", "posix", "runtime", "spank", "trainer")
        for file in sorted((ROOT / top).rglob("*"))
        if file.suffix in (".h", ".c", ".cpp", ".cu", ".cuh")
    ]
    for name in names:
        yield from faults_of(name)
    yield from types_defined_twice([name for name in names if name.endswith(".h")])


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or 0)
