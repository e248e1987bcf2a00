"""Prepares a fair comparison: checks that both trainers do the same work, and finds DeepSpeed's fastest setting."""

import itertools
import sys
from dataclasses import replace

from results import has_bf16_instructions
from trainers import SETTINGS, Job, Run, Setting, run_quickly
from workloads import Model, Workload, full_length, real_text

LOSS_TOLERANCE = 0.02  # transformers may round the loss itself to bf16, whose values are up to 0.8% apart
SAMPLE_STEPS = 3
# Without bf16 instructions, torch emulates bf16 products at a fraction of fp32's speed.
PRECISIONS = ("bf16", "fp32") if has_bf16_instructions() else ("fp32",)
CANDIDATES = [SETTINGS[f"zero{name}-{PRECISIONS[0]}"] for name in ("0", "1", "2", "2-offload", "3")]
# Stage 0 in bf16 takes a hidden optimizer step as it starts, so its later losses are not quite comparable.
COMPARED = SETTINGS[f"zero2-{PRECISIONS[0]}"]
# The only other one for a CPU, batched_mm, copies an expert's matrices for each token, which would take 10 GB a layer.
EXPERTS_IMPLEMENTATIONS = ("eager", "grouped_mm")


def sample(model: Model) -> Workload:
    """Returns a workload of a few very short steps."""
    return replace(real_text(model, SAMPLE_STEPS, micro_batch_size=1), max_tokens=32)


def peer_run(setting: Setting, workload: Workload, steps: int) -> Run:
    return run_quickly(Job("DeepSpeed", setting, workload, steps, dropout=False))


def compare(title: str, theirs: Run, setting: Setting, workload: Workload) -> None:
    """Runs the same steps in strain, without dropout, and exits unless the losses and token counts agree."""
    ours = run_quickly(Job("strain", setting, workload, len(theirs.metrics), dropout=False))
    losses = (" ".join(f"{line['loss']:.4f}" for line in run.metrics) for run in (ours, theirs))
    print("  loss without dropout, {}: strain {}, DeepSpeed {}".format(title, *losses), flush=True)
    for mine, other in zip(ours.metrics, theirs.metrics, strict=True):
        if mine["tokens"] != other["tokens"] or not abs(mine["loss"] / other["loss"] - 1) <= LOSS_TOLERANCE:
            sys.exit(f"The two are not doing the same work:\nstrain    {mine}\nDeepSpeed {other}")


def fastest(title: str, seconds: dict[Setting, float]) -> Setting:
    """Prints the time of each setting, and returns the fastest."""
    print(
        f"  DeepSpeed, {title}:", ", ".join(f"{each.name} {took:.2f} s" for each, took in seconds.items()), flush=True
    )
    return min(seconds, key=seconds.__getitem__)


def best_step_seconds(run: Run) -> float:
    return min(late["time"] - early["time"] for early, late in itertools.pairwise(run.metrics))


def prepare(model: Model, workloads: dict[str, Workload], ours: Setting, theirs: Setting | None) -> Setting:
    """Returns DeepSpeed's fastest setting, or `theirs` if that is given.

    It also warms the page cache and compiles DeepSpeed's operators. Stages differ in their work per parameter, so short
    records compare them best and with the least noise. Precisions and implementations of experts differ in their
    GEMMs, so they are compared on records of full length.
    """
    short = sample(model)
    runs = {setting: peer_run(setting, short, SAMPLE_STEPS) for setting in ([COMPARED] if theirs else CANDIDATES)}
    compare(f"{SAMPLE_STEPS} short steps", runs[COMPARED], COMPARED, short)
    first_steps = {}
    if theirs is None:
        theirs = fastest("a short step", {setting: best_step_seconds(run) for setting, run in runs.items()})
        ways = itertools.product(PRECISIONS, EXPERTS_IMPLEMENTATIONS if model.has_experts else ("",))
        settings = [replace(theirs, precision=precision, experts=experts) for precision, experts in ways]
        runs = {setting: peer_run(setting, full_length(model, 1), 1) for setting in settings}
        theirs = fastest("a full step", {setting: run.metrics[0]["step_seconds"] for setting, run in runs.items()})
        first_steps["full"] = runs[theirs]
    for name, workload in workloads.items():
        compare(f"step 1 of {name}", first_steps.get(name) or peer_run(theirs, workload, 1), ours, workload)
    return theirs
