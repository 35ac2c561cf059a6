"""`predict`, `evaluate` and `inspect`: the commands that run without scikit-learn."""

from __future__ import annotations

import csv
import sys
from pathlib import Path

from hybridsnn.cli.summary import measure, show
from hybridsnn.cli.text import cell
from hybridsnn.datasets import load_data
from hybridsnn.modelfile import load_model


def predict(path: Path, source: str, with_probabilities: bool, n_jobs: int | None) -> None:
    """Write a CSV row for each sample."""
    model, _ = load_model(path)
    trace = model.trace(load_data(source, verbose=True).held_out.x, n_jobs)
    classes = model.classes.tolist()
    header, cells = ["prediction"], [cell(label) for label in classes]
    columns = [[cells[leader] for leader in trace.leaders.tolist()]]
    if with_probabilities:
        header += [cell(f"probability_{label}") for label in classes]
        columns += [[f"{p:.6g}" for p in own.tolist()] for own in model.probabilities(trace).T]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(zip(*columns, strict=True))


def evaluate(path: Path, source: str, n_jobs: int | None, as_json: bool) -> None:
    """Print accuracy and cost."""
    model, _ = load_model(path)
    figures = measure(model, load_data(source, verbose=True).held_out, source, n_jobs)
    show(model, figures, as_json, with_tree=False)


def inspect(path: Path, as_json: bool) -> None:
    """Print the model's description and tree."""
    show(load_model(path)[0], {}, as_json)
