"""Draws the results of `./dev bench train --json FILE` as an SVG.

If several files have the same workload, the last one is used. The adapters, whose peer is TRL, are left out.
"""

import argparse
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

import results
from results import Row

# The background is transparent, so these colours must stand out from both white and black.
INK = "#808891"
COLOURS = {"strain": "#2f81f7", "DeepSpeed": "#d9822b"}
STYLE: Any = {
    "font.size": 10,
    "svg.fonttype": "none",
    "svg.hashsalt": "strain",
    **dict.fromkeys(("text.color", "axes.edgecolor", "ytick.color"), INK),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "axes.spines.bottom", "ytick.left"), False),
}
MODELS = {"t5": "T5-small", "bert": "BERT-base", "gpt2": "GPT-2", "llama": "SmolLM2-135M", "moe": "Small Qwen3-MoE"}
WORKLOADS = {"full": "full length", "text": "real text"}
BAR = 0.38

Pairs = dict[str, dict[str, Row]]


def read_pairs(files: list[Path]) -> Pairs:
    pairs: Pairs = {}
    for file in files:
        found: Pairs = {}
        for row in results.load(file):
            if row.headline and row.model in MODELS:
                found.setdefault(f"{MODELS[row.model]}, {WORKLOADS[row.workload]}", {})[row.trainer] = row
        pairs |= {title: pair for title, pair in found.items() if pair.keys() == COLOURS.keys()}
    return pairs


def draw(axes: Any, pairs: Pairs, title: str, figure: str, unit: float) -> None:
    values = {trainer: [pair[trainer].median(figure) / unit for pair in pairs.values()] for trainer in COLOURS}
    for side, (trainer, colour) in enumerate(COLOURS.items()):
        places = [place + (side - 0.5) * BAR for place in range(len(pairs))]
        bars = axes.barh(places, values[trainer], BAR, color=colour, label=trainer)
        pairs_of_values = zip(values[trainer], values["strain"], strict=True)
        labels = [f"{value:.1f}" + f"  ({value / ours:.1f}x)" * side for value, ours in pairs_of_values]
        axes.bar_label(bars, labels, padding=3, fontsize=9)
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
    axes.set_xlim(0, 1.35 * max(map(max, values.values())))
    axes.set_xticks([])
    axes.set_yticks(range(len(pairs)), pairs)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev python bench/plot.py", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    flags = parser.parse_args()
    try:
        pairs = read_pairs(flags.files)
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"these are not results of ./dev bench train: {error}")
    if not pairs:
        parser.error("no workload in these files has runs of both strain and DeepSpeed")
    with rc_context(STYLE):
        picture = Figure(figsize=(8.5, 0.8 + 0.45 * len(pairs)), layout="constrained")
        time, memory = picture.subplots(1, 2, sharey=True)
        draw(time, pairs, "Seconds a step", "step_seconds", 1)
        draw(memory, pairs, "Peak GiB a rank", "peak_mib", 1024)
        time.set_ylim(len(pairs) - 0.5, -0.5)
        picture.legend(*time.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
        picture.savefig(flags.output, transparent=True, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
