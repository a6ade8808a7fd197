"""Draws the benchmark's plots from its JSON. It needs Matplotlib.

usage: plots.py RESULTS.json FOLDER
"""

import json
import sys
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

STYLES: dict[str, dict[str, Any]] = {
    "stfd": {"color": "#c62828", "marker": "o", "markersize": 4, "zorder": 3},
    "hand-built graph": {"color": "#444444", "marker": "s", "fillstyle": "none", "linestyle": "--"},
    "plain streams": {"color": "#2e7d32", "marker": "^"},
    "CUDASTF, cached graph": {"color": "#1565c0", "marker": "v"},
    "CUDASTF, streams": {"color": "#64b5f6", "marker": "d"},
}


def draw_efficiency(curves: list[dict[str, Any]]) -> Any:
    patterns = list(dict.fromkeys(curve["plot"] for curve in curves))
    figure, grid = plt.subplots(2, 3, figsize=(10, 5.6), sharex=True, sharey=True)
    axes = dict(zip(patterns, grid.flat, strict=False))
    for pattern, plot in axes.items():
        plot.set(title=pattern, xscale="log", ylim=(0, 105))
        plot.xaxis.set_major_formatter("{x:g}")
        plot.axhline(50, color="#bbbbbb", linewidth=0.8)
    for curve in curves:
        lengths, shares = zip(*curve["points"], strict=True)
        percent = [100 * share for share in shares]
        axes[curve["plot"]].plot(lengths, percent, label=curve["name"], **STYLES[curve["name"]])
    figure.supxlabel("Length of a task, µs")
    figure.supylabel("Efficiency, %")
    figure.legend(*grid.flat[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return figure


def draw_comparison(rows: list[dict[str, Any]]) -> Any:
    """The rows whose peer is a CUDA graph in the client's own process."""
    peers = ("hand-built graph", "patched by hand", "MPS")
    gains = {
        f"{row['name']} ({row['peer']})": (row["peer_figure"] / row["figure"])
        ** (1 if row["unit"] == "us" else -1)
        for row in rows
        if row["peer"] in peers and row["figure"] and row["peer_figure"]
    }
    figure, plot = plt.subplots(figsize=(9, 0.8 + 0.24 * len(gains)))
    colours = ["#2e7d32" if gain >= 1 else "#c62828" for gain in gains.values()]
    bars = plot.barh(list(gains), [gain - 1 for gain in gains.values()], left=1, color=colours)
    plot.bar_label(bars, [f"{gain:.2f}" for gain in gains.values()], padding=3)
    plot.set(xscale="log", xlim=(0.18, 25), xlabel="stfd's speed, with the peer's as 1")
    plot.set_xticks([0.5, 1, 2, 5, 10], ["0.5", "1", "2", "5", "10"])
    plot.axvline(1, color="#444444", linewidth=0.8)
    plot.minorticks_off()
    plot.invert_yaxis()
    return figure


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    results = json.loads(Path(sys.argv[1]).read_text())
    plt.rcParams.update(
        {"svg.fonttype": "none", "svg.hashsalt": "stfd", "figure.constrained_layout.use": True}
    )
    figures = {
        "efficiency": draw_efficiency(results["curves"]),
        "comparison": draw_comparison(results["rows"]),
    }
    for name, figure in figures.items():
        figure.savefig(Path(sys.argv[2], f"{name}.svg"), metadata={"Date": None})


if __name__ == "__main__":
    main()
