#!/usr/bin/env python3
"""Sends a run of `strain train --report_to wandb` to Weights & Biases, through wandb's import of TensorBoard events.

It needs the packages wandb and tensorboard. If you run it again, it sends only the steps that the server lacks.
"""

from __future__ import annotations

import argparse
import glob
import json
import os
import select
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

FORMAT = 1
POLL_SECONDS = 2


def read_report(folder: Path) -> dict[str, Any]:
    file = folder / "report.json"
    report: dict[str, Any] = json.loads(file.read_text("utf-8")) if file.exists() else {}
    if "wandb" not in report:
        raise ValueError(f"{folder}: it holds no run of strain train --report_to wandb. Give that run's --output_dir")
    if report["format"] != FORMAT:
        raise ValueError(f"{file}: its format is {report['format']}, not {FORMAT}. Use the strain that wrote it")
    return report


def read_config(folder: Path) -> dict[str, Any]:
    """Returns the inputs and settings of the run's latest start."""
    try:
        start = json.loads((folder / "runs.jsonl").read_text("utf-8").splitlines()[-1])
        return {**start["inputs"], **start["settings"]}
    except (OSError, IndexError, KeyError, ValueError):
        return {}


def start_run(folder: Path, report: dict[str, Any], imported: str) -> Any:
    """Starts the wandb run. wandb uploads the events that this process then writes to the folder `imported`."""
    # wandb would import these to patch their writers too, which costs seconds and hundreds of megabytes.
    sys.modules.update(dict.fromkeys(["torch", "tensorflow", "tensorboardX"]))  # type: ignore[arg-type]
    import wandb
    from wandb.integration.tensorboard import patch

    patch(root_logdir=imported, save=False)
    run = wandb.init(
        id=os.environ.get("WANDB_RUN_ID") or report["id"],
        resume="allow",
        dir=os.environ.get("WANDB_DIR") or folder,
        config=read_config(folder),
        # wandb's metadata and system metrics would describe this process, not the training, so they are off.
        settings=wandb.Settings(console="off", save_code=False, x_disable_meta=True, x_disable_stats=True),
        **{key: report["wandb"][key] or None for key in ("project", "entity", "group", "name")},
    )
    if run.offline:
        # The new offline folder gets every step. Older ones are removed, or `wandb sync` would send steps twice.
        own = Path(run.dir).parent
        for other in own.parent.glob(f"offline-run-*-{glob.escape(run.id)}"):
            if other != own:
                shutil.rmtree(other, ignore_errors=True)
    return run


def has_input_ended() -> bool:
    ready, _, _ = select.select([sys.stdin], [], [], POLL_SECONDS)
    return bool(ready) and not os.read(sys.stdin.fileno(), 4096)


def read_events(file: Path, follow: bool) -> Iterator[Any]:
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    loader = LegacyEventFileLoader(str(file))
    is_last = False
    while not is_last:
        is_last = not follow or has_input_ended()
        yield from (event for event in loader.Load() if event.HasField("summary"))


def send(folder: Path, follow: bool) -> None:
    report = read_report(folder)
    events = folder / report["wandb"]["events"]
    files = sorted(events.glob(f"events.out.tfevents.*.{report['id']}"))
    if not files:
        raise ValueError(f"{events}: the run's event file is gone. Put it back")

    from tensorboard.summary.writer import event_file_writer

    with tempfile.TemporaryDirectory() as imported, start_run(folder, report, imported) as run:
        if run.offline:
            # `wandb sync` 0.32 crashes on an offline run that holds imported events, so the values are logged directly.
            run.define_metric("*", step_metric="global_step")
            for event in read_events(files[-1], follow):
                run.log({"global_step": event.step, **{each.tag: each.simple_value for each in event.summary.value}})
            return
        sent_step = run.summary.get("global_step", -1)
        writer = event_file_writer.EventFileWriter(imported, flush_secs=POLL_SECONDS)
        for event in read_events(files[-1], follow):
            if event.step > sent_step:
                writer.add_event(event)
        writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(prog="strain-wandb", description=__doc__)
    parser.add_argument("output_dir", type=Path, help="the run's --output_dir")
    parser.add_argument("--follow", action="store_true", help="keep sending until standard input ends")
    arguments = parser.parse_args()
    try:
        send(arguments.output_dir, arguments.follow)
    except ImportError as error:
        sys.exit(f"strain-wandb: {sys.executable}: {error}. Run `pip install wandb tensorboard`.")
    except Exception as error:  # wandb's exceptions have no common base class.
        sys.exit(f"strain-wandb: {' '.join(str(error).split()).rstrip('.')}.")


if __name__ == "__main__":
    main()
