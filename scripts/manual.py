"""Checks the documents against the source: their links, the messages that they quote, and the names in the man pages.

The flags of strain(1) are compared with the option table itself, in tests/unit/config.
"""

import re
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SOURCE_FOLDERS = ("fabric", "posix", "runtime", "spank", "trainer")

# Comments and character literals are matched only so that a quotation mark in them does not open a string.
TOKEN = re.compile(r"""//.*|'(?:\\.|[^'\\])'|((?:R"\(.*?\)"\s*|"(?:\\.|[^"\\\n])*"\s*)+)""")
PIECE = re.compile(r'R"\((.*?)\)"|"((?:\\.|[^"\\])*)"')


def text_of(pattern: str) -> str:
    return "\n".join(file.read_text() for file in sorted(ROOT.glob(pattern)))


def strings(source: str) -> list[str]:
    """Returns the string literals of C++ source, with adjacent ones joined as the compiler joins them."""
    runs = filter(None, TOKEN.findall(source))
    return ["".join(raw + plain.replace('\\"', '"') for raw, plain in PIECE.findall(run)) for run in runs]


def prose(page: Path) -> str:
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def broken_links() -> Iterator[str]:
    for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]):
        for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / path if path else page
            if not target.exists():
                yield f"{page.relative_to(ROOT)}: there is no {path}"
            elif anchor and anchor not in anchors(target):
                yield f"{page.relative_to(ROOT)}: {target.name} has no heading #{anchor}"


def lost_messages() -> Iterator[str]:
    """Reports messages that the troubleshooting page quotes but the source no longer has.

    A message is a code span in a table's first column. One source file must have all the pieces between its ellipses.
    """
    files = chain.from_iterable(ROOT.glob(f"{top}/**/*.cpp") for top in SOURCE_FOLDERS)
    literals = ["\n".join(strings(file.read_text())) for file in files]
    cells = re.findall(r"(?m)^\| (`[^|]*)", text_of("docs/troubleshooting.md"))
    if not cells:
        yield "docs/troubleshooting.md: found no table of messages"
    for message in re.findall("`([^`]+)`", " ".join(cells)):
        if not any(all(piece.strip() in text for piece in message.split("…")) for text in literals):
            yield f"docs/troubleshooting.md: the source no longer says: {message}"


def compare(page: str, kind: str, in_page: Iterable[str], in_source: Iterable[str]) -> Iterator[str]:
    described, real = set(in_page), set(in_source)
    if not real:
        yield f"{page}: found no {kind} in the source"
    yield from (f"{page}: the {kind} {name} is missing" for name in sorted(real - described))
    yield from (f"{page}: there is no {kind} {name}" for name in sorted(described - real))


def wrong_launch_options() -> Iterator[str]:
    spec, item = r'\{"([\w-]+)", "[^"]*", OptionSpec::', r"(?m)^\.It Fl -([\w-]+)"
    page = "man/strainctl.1"
    options = re.findall(spec, text_of("spank/strainctl/*.cpp"))
    yield from compare(page, "option", re.findall(item, text_of(page)), options)

    page = "man/spank_strain.8"
    options = re.findall(spec, text_of("spank/step/options.h"))
    yield from compare(page, "option", re.findall(item, text_of(page)), options)
    reader = text_of("spank/step/options.cpp").partition("void apply_setting")[2].partition("\n}")[0]
    settings = re.findall(r'name == "(\w+)"', reader)
    yield from compare(page, "setting", re.findall(r"(?m)^\.It Cm (\w+) Ns =", text_of(page)), settings)


def key_parts(words: Iterable[str]) -> set[str]:
    return {part for word in words if re.fullmatch(r"[a-z.][a-z\d_.]*", word) for part in word.split(".") if part}


def wrong_configuration_keys() -> Iterator[str]:
    """Compares the dot-separated parts of the keys, because the source assembles keys from such parts."""
    page = "man/strain-config.5"
    described = key_parts(" ".join(re.findall(r"\bIc (.*?)(?: Ta |$)", text_of(page), re.MULTILINE)).split())
    readers = text_of("trainer/config/resolve*.cpp")
    read = key_parts(strings(" , ".join(re.findall(r"\b(?:read|param|required|text_of)\([^)]*", readers))))
    # The page also names keys that have no effect or are refused, and families of them, such as stage3_.
    known = key_parts(" ".join(strings(readers + text_of("trainer/config/key_report.cpp"))).split())
    families = {part for part in described if part.endswith("_") and any(key.startswith(part) for key in known)}
    yield from compare(page, "key", described - families, read | (described & known))


if __name__ == "__main__":
    faults = chain(broken_links(), lost_messages(), wrong_launch_options(), wrong_configuration_keys())
    sys.exit("\n".join(faults) or 0)
