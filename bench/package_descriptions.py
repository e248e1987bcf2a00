"""Makes a summarization data set from the installed Debian packages, so that nothing has to be downloaded.

A record's text is a package's long description, and its summary is the synopsis. The script writes train.jsonl and
validation.jsonl into a folder.
"""

import argparse
import hashlib
import json
import subprocess
from pathlib import Path

MIN_WORDS = 20
VALIDATION_RECORDS = 48

Record = dict[str, str]


def scrambled(text: str) -> bytes:
    """Returns a sort key that shuffles in the same way on every machine."""
    return hashlib.sha256(text.encode()).digest()


def records_by_source_package() -> list[list[Record]]:
    """Groups the records by source package, because descriptions within one often differ by only a sentence."""
    listing = subprocess.check_output(
        ["dpkg-query", "--show", "--showformat=${source:Package}\n${Description}\f"], encoding="utf-8", errors="replace"
    )
    summaries: dict[str, dict[str, str]] = {}
    for entry in listing.split("\f")[:-1]:
        source, synopsis, *lines = entry.split("\n")
        words = [word for line in lines if line != " ." for word in line.split()]
        if len(words) >= MIN_WORDS:
            summaries.setdefault(source, {})[" ".join(words)] = synopsis
    return [
        [{"text": text, "summary": summary} for text, summary in summaries[source].items()]
        for source in sorted(summaries, key=scrambled)
    ]


def split() -> tuple[list[Record], list[Record]]:
    """Returns the training records and the validation records. No source package is in both."""
    groups = records_by_source_package()
    held_out = min(VALIDATION_RECORDS, len(groups) // 4)
    train = [record for group in groups[held_out:] for record in group]
    return sorted(train, key=lambda record: scrambled(record["text"])), [group[0] for group in groups[:held_out]]


def write_records(file: Path, records: list[Record]) -> None:
    file.write_text("".join(json.dumps(record) + "\n" for record in records))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    train, validation = split()
    write_records(folder / "train.jsonl", train)
    write_records(folder / "validation.jsonl", validation)
    print(f"{len(train)} package descriptions to train on, {len(validation)} held out")


if __name__ == "__main__":
    main()
