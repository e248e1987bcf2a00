"""Reads a run's logs with TensorBoard and Python's csv module. Usage: oracle.py COMMAND ARGUMENT..."""

import csv
import json
import sys


def scalars(*folders):
    """Prints each folder's TensorBoard runs as JSON, with the steps and values of each tag."""
    from tensorboard.backend.event_processing.event_multiplexer import EventMultiplexer

    found = []
    for folder in folders:
        runs = EventMultiplexer(purge_orphaned_data=False).AddRunsFromDirectory(folder).Reload()
        found.append(
            {
                run: {tag: [[each.step, str(each.value)] for each in runs.Scalars(run, tag)] for tag in tags["scalars"]}
                for run, tags in runs.Runs().items()
            }
        )
    json.dump(found, sys.stdout)


def column(file, name):
    with open(file, newline="") as lines:
        print(*(f"{row['step']}:{row[name]}" for row in csv.DictReader(lines, strict=True)), end="")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
