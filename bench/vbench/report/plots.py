"""Plots queries per second against recall, with one panel per data set and metric."""

from pathlib import Path

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from vbench import K
from vbench.measure.curves import TARGET_RECALLS
from vbench.measure.results import Case

COLORS = {
    "hnsw_ps": "#0072b2",
    "vamana_ps": "#cc79a7",
    "etar_scan": "#e69f00",
    "pgvector": "#d55e00",
    "hnswlib": "#009e73",
    "faiss": "#888888",
}
LINE_STYLES = {"vector": "o-", "real[]": "s--", "halfvec": "^-.", "bit": "o-", "sparsevec": "o-", None: ".:"}


def _draw_panel(axes: Axes, case: Case) -> None:
    for entry in case.entries:
        if entry.curve:
            recalls, speeds = [p.recall for p in entry.curve], [p.qps for p in entry.curve]
            label = entry.label if entry.column_type else f"{entry.label} (no database)"
            axes.plot(
                recalls, speeds, LINE_STYLES[entry.column_type], color=COLORS.get(entry.system), ms=4, label=label
            )
    for target in TARGET_RECALLS:
        axes.axvline(target, color="black", linewidth=0.6, alpha=0.5)
    axes.set_title(case.title, parse_math=False)
    axes.set(xlabel=f"recall@{K}", ylabel="queries per second", yscale="log")
    axes.set_xlim(right=1)
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.25)


def draw_recall_curves(cases: list[Case], path: Path) -> None:
    column_count = min(len(cases), 2)
    row_count = -(-len(cases) // column_count)
    figure = Figure(figsize=(6 * column_count, 3.8 * row_count + 0.6), layout="constrained")
    lines: dict[object, Artist] = {}
    for number, case in enumerate(cases, 1):
        axes = figure.add_subplot(row_count, column_count, number)
        _draw_panel(axes, case)
        lines |= {line.get_label(): line for line in axes.get_legend_handles_labels()[0]}
    figure.legend(handles=list(lines.values()), loc="outside lower center", ncols=3 * column_count, frameon=False)
    figure.savefig(path, dpi=110)
