"""Prepares a fair comparison: checks that both trainers do the same work, and finds the peer's fastest setting."""

import itertools
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from results import has_bf16_instructions
from trainers import SETTINGS, WARM_UP_STEPS, Job, Run, Setting, run_quickly
from workloads import Model, Workload, real_text

LOSS_TOLERANCE = 0.02  # transformers may round the loss itself to bf16, whose values are up to 0.8% apart
SAMPLE_STEPS = 3
TRIAL_STEPS = 2
BATCHES = ("padded", "masked", "split")
COMPILED = ("no", "layers", "model")
# Without bf16 instructions, torch emulates bf16 products at a fraction of fp32's speed.
PRECISIONS = ("bf16", "fp32") if has_bf16_instructions() else ("fp32",)
CANDIDATES = [SETTINGS[f"zero{name}-{PRECISIONS[0]}"] for name in ("0", "1", "2", "2-offload", "3")]
# Stage 0 in bf16 takes a hidden optimizer step as it starts, so its later losses are not quite comparable.
COMPARED = SETTINGS[f"zero2-{PRECISIONS[0]}"]
# The only other one for a CPU, batched_mm, copies an expert's matrices for each token, which would take 10 GB a layer.
EXPERTS_IMPLEMENTATIONS = ("eager", "grouped_mm")


@dataclass(frozen=True)
class Choices:
    """What the search may try. Where there is only one choice, nothing is timed."""

    setting: Setting | None  # fixes the stage, the offload and the precision
    batches: Sequence[str]
    compiled: Sequence[str]
    steps: int  # of a timed run, with its warm-up


def sample(model: Model) -> Workload:
    """Returns a workload of a few very short steps."""
    # DPO leaves out a pair whose prompt fills the length.
    return replace(real_text(model, SAMPLE_STEPS, micro_batch_size=1), max_tokens=64 if model.task == "dpo" else 32)


def peer_run(setting: Setting, workload: Workload, steps: int, dropout: bool = False) -> Run:
    return run_quickly(Job(workload.model.peer, setting, workload, steps, dropout))


def compare(title: str, theirs: Run, setting: Setting, workload: Workload) -> None:
    """Runs the same steps in strain, without dropout, and exits unless the losses and token counts agree."""
    ours = run_quickly(Job("strain", setting, workload, len(theirs.metrics), dropout=False))
    peer = workload.model.peer
    # DPO's first loss is log 2, whatever the model computes, and its next ones follow the adapter's random start.
    for key in ("logps/chosen", "logps/rejected") if workload.model.task == "dpo" else ("loss",):
        found, expected = (" ".join(f"{line[key]:.4f}" for line in run.metrics) for run in (ours, theirs))
        print(f"  {key} without dropout, {title}: strain {found}, {peer} {expected}", flush=True)
        for mine, other in zip(ours.metrics, theirs.metrics, strict=True):
            if mine["tokens"] != other["tokens"] or not abs(mine[key] / other[key] - 1) <= LOSS_TOLERANCE:
                sys.exit(f"The two are not doing the same work:\nstrain {mine}\n{peer} {other}")


def fastest(peer: str, title: str, settings: Sequence[Setting], seconds_of: Callable[[Setting], float]) -> Setting:
    """Prints the time of each setting, and returns the fastest."""
    if len(settings) == 1:
        return settings[0]
    seconds = {setting: seconds_of(setting) for setting in settings}
    times = ", ".join(f"{setting.name_for(peer)} {took:.2f} s" for setting, took in seconds.items())
    print(f"  {peer}, {title}: {times}", flush=True)
    return min(seconds, key=seconds.__getitem__)


def best_step_seconds(run: Run) -> float:
    return min(late["time"] - early["time"] for early, late in itertools.pairwise(run.metrics))


def fastest_stage(model: Model, chosen: Setting | None) -> Setting:
    """Stages differ in their work per parameter, so short records compare them best and with the least noise.

    This also warms the page cache and compiles DeepSpeed's operators.
    """
    short = sample(model)
    settings = [COMPARED] if chosen or model.peer == "TRL" else CANDIDATES
    runs = {setting: peer_run(setting, short, SAMPLE_STEPS) for setting in settings}
    compare(f"{SAMPLE_STEPS} short steps", runs[COMPARED], COMPARED, short)
    return chosen or fastest(model.peer, "a short step", settings, lambda setting: best_step_seconds(runs[setting]))


def possible_batches(workload: Workload, wanted: Sequence[str]) -> list[str]:
    """Full-length records have no padding to save, and TRL's DPOTrainer always pads."""
    if not workload.is_ragged or workload.model.task == "dpo":
        return ["padded"]
    # T5's position bias is as large as the mask, so its attention is not split.
    is_t5 = workload.model.task == "summarization"
    return list(dict.fromkeys("masked" if is_t5 and each == "split" else each for each in wanted))


def fastest_on(name: str, workload: Workload, setting: Setting, choices: Choices) -> Setting:
    """Chooses the precision with the way to run experts, then the form of the batches, and then what to compile."""
    model = workload.model
    batches = possible_batches(workload, choices.batches)
    # Real text needs different padding in every step, so its first steps do not show which setting is the fastest.
    steps = choices.steps if workload.is_ragged else WARM_UP_STEPS + TRIAL_STEPS

    @cache
    def seconds_of(each: Setting) -> float:
        return peer_run(each, workload, steps, dropout=True).figures()["step_seconds"]

    setting = replace(setting, batches=batches[-1])
    precisions = [setting.precision] if choices.setting else PRECISIONS
    ways = itertools.product(precisions, EXPERTS_IMPLEMENTATIONS if model.has_experts else ("",))
    title = f"a step of {name}"
    setting = fastest(model.peer, title, [replace(setting, precision=p, experts=e) for p, e in ways], seconds_of)
    setting = fastest(model.peer, title, [replace(setting, batches=each) for each in batches], seconds_of)
    return fastest(model.peer, title, [replace(setting, compiled=each) for each in choices.compiled], seconds_of)


def prepare(model: Model, workloads: dict[str, Workload], ours: Setting, choices: Choices) -> dict[str, Setting]:
    """Returns the peer's fastest setting for each workload."""
    stage = fastest_stage(model, choices.setting)
    found = {name: fastest_on(name, workload, stage, choices) for name, workload in workloads.items()}
    for name, workload in workloads.items():
        # Without dropout, the model would have to be compiled a second time.
        compare(f"step 1 of {name}", peer_run(replace(found[name], compiled="no"), workload, 1), ours, workload)
    return found
