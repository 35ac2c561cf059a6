"""`predict`, `evaluate`, `inspect` and `prune`: the commands that run without scikit-learn."""

from __future__ import annotations

import csv
import sys
from pathlib import Path
from typing import Any

from hybridsnn import pruning
from hybridsnn.cli.summary import count, measure, show, show_energy
from hybridsnn.cli.text import cell
from hybridsnn.datasets import load_data
from hybridsnn.modelfile import check_output, load_model, save_model


def predict(
    path: Path, source: str, with_probabilities: bool, n_jobs: int | None, device: str
) -> None:
    """Write a CSV row for each sample."""
    model, _ = load_model(path)
    trace = model.trace(load_data(source, verbose=True).held_out.x, n_jobs, device=device)
    classes = model.classes.tolist()
    header, cells = ["prediction"], [cell(label) for label in classes]
    columns = [[cells[leader] for leader in trace.leaders.tolist()]]
    if with_probabilities:
        header += [cell(f"probability_{label}") for label in classes]
        columns += [[f"{p:.6g}" for p in own.tolist()] for own in model.probabilities(trace).T]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(zip(*columns, strict=True))


def evaluate(
    path: Path, source: str, with_energy: bool, n_jobs: int | None, device: str, as_json: bool
) -> None:
    """Print accuracy and cost."""
    model, _ = load_model(path)
    figures = measure(model, load_data(source, verbose=True).held_out, source, n_jobs, device)
    show(model, figures, as_json, with_tree=False)
    if with_energy and not as_json:
        show_energy(figures)


def inspect(path: Path, as_json: bool) -> None:
    """Print the model's description and tree."""
    show(load_model(path)[0], {}, as_json)


def prune(
    path: Path, output: Path, limits: dict[str, Any], source: str | None, as_json: bool
) -> None:
    """Save a model with fewer nodes, and describe it."""
    model, parameters = load_model(path)
    check_output(output)
    rows = load_data(source, verbose=True).held_out if source else None
    pruned = pruning.prune(model, X=rows.x if rows else None, **limits)
    figures = {}
    if source and rows:
        figures = (
            count(pruned, rows.x, None)[1]
            if rows.y is None
            else measure(pruned, rows, source, None)
        )
    save_model(output, pruned, parameters)
    show(pruned, figures, as_json)
