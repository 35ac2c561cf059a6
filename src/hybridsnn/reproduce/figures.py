"""The experiments' pictures, as PNG bytes."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence

import numpy as np

from hybridsnn.errors import needs_extra
from hybridsnn.reproduce.lab import Record

with needs_extra("plot", "Reproducing the papers' figures"):
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

__all__ = ["Curve", "Figure", "curves", "learning_curves", "png", "pools", "subtrees"]

Curve = tuple[Sequence[float], Sequence[float]]


def png(figure: Figure) -> bytes:
    """Return the figure as the contents of a file."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=90, metadata={"Software": None})
    return buffer.getvalue()


def curves(panels: Mapping[str, Mapping[str, Curve]], x_label: str = "Round") -> bytes:
    """Draw accuracy curves, a panel for each title. Curves named "... train" are dashed."""
    figure = Figure((5.2 * len(panels), 3.8), layout="constrained")
    for place, (title, lines) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), place)
        for label, (x, y) in lines.items():
            style = "--" if label.endswith("train") else "-"
            axes.step(x, y, style, where="post", marker="." if len(x) < 80 else "", label=label)
        axes.set(title=title, xlabel=x_label, ylabel="Accuracy, %")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend(fontsize="small")
    return png(figure)


def learning_curves(lines: Mapping[str, Curve]) -> bytes:
    """Draw accuracy against training rows. A curve "NAME, published" is NAME's, dashed."""
    figure = Figure((6, 4), layout="constrained")
    axes, names = figure.add_subplot(), list(lines)
    for label, (x, y) in lines.items():
        name = label.removesuffix(", published")
        axes.semilogx(x, y, f"C{names.index(name)}.{'-' if name == label else '--'}", label=label)
    axes.set(xlabel="Training rows", ylabel="Accuracy, %")
    axes.legend(fontsize="small")
    return png(figure)


def pools(record: Record) -> bytes:
    """Draw each round's candidates by source, with their weighted errors."""
    figure = Figure((7, 4.2), layout="constrained")
    axes = figure.add_subplot()
    for number, past in enumerate(record["rounds"], 1):
        for place, (source, error) in enumerate(zip(past["sources"], past["errors"], strict=True)):
            box = {"boxstyle": "round", "fc": "gold" if place == past["winner"] else "whitesmoke"}
            level = 0 if source is None else source + 1
            axes.text(
                number,
                level,
                f"{error:.3f}" if error < 1 else "chance",
                ha="center",
                va="center",
                size=8,
                bbox=box,
            )
    n_rounds = len(record["rounds"])
    sources = ["input", *(f"round {number}" for number in record["joined"])][:n_rounds]
    axes.set_yticks(range(len(sources)), sources)
    axes.set(
        xlim=(0.4, n_rounds + 0.6), ylim=(-0.6, len(sources) - 0.4), xticks=range(1, n_rounds + 1)
    )
    axes.set(
        title="Weighted error of each candidate; winners in gold", xlabel="Round", ylabel="Source"
    )
    return png(figure)


def subtrees(record: Record, most: int = 14) -> bytes:
    """Draw the deepest subtrees, with each node labelled by the round in which it joined."""
    parents: list[int | None] = record["parents"]
    roots: list[int] = []
    depths: list[int] = []
    for node, parent in enumerate(parents):
        roots.append(node if parent is None else roots[parent])
        depths.append(1 if parent is None else depths[parent] + 1)
    deepest_first = dict.fromkeys(roots[node] for node in np.argsort(depths, kind="stable")[::-1])
    waiting, column = sorted(list(deepest_first)[:most], reverse=True), 0
    figure = Figure((11, 1.2 + 0.55 * max(depths)), layout="constrained")
    axes, columns = figure.add_subplot(), {}
    while waiting:
        node = waiting.pop()
        columns[node] = column
        if (above := parents[node]) is not None:
            axes.plot([columns[above], column], [depths[above], depths[node]], color="grey")
        box = {"boxstyle": "circle", "fc": "white"}
        axes.text(
            column, depths[node], record["joined"][node], ha="center", va="center", size=7, bbox=box
        )
        children = [child for child, parent in enumerate(parents) if parent == node]
        waiting += reversed(children)
        column += not children
    axes.set(xlim=(-1, column), ylim=(max(depths) + 0.6, 0.4), xticks=[], ylabel="Depth")
    axes.set(
        yticks=range(1, max(depths) + 1), title="The deepest subtrees, with the round of each node"
    )
    return png(figure)
