"""The experiments of Shen et al. (2021) on M-HybridSNN."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from hybridsnn.arrays import Array
from hybridsnn.cost import CHIPS, PAPER_SECONDS, Cost
from hybridsnn.estimators import HybridSNNClassifier
from hybridsnn.reproduce import figures
from hybridsnn.reproduce.lab import Lab, Record
from hybridsnn.reproduce.results import Result, row

Pair = tuple[int, int]

# Test accuracy of one network and of the tree, and the tree's depth; then their means.
COMPLEX_PAIRS = {
    (4, 9): (98.14, 98.29, 4),
    (5, 8): (98.24, 99.20, 3),
    (3, 8): (98.84, 98.69, 3),
    (3, 5): (98.37, 98.79, 4),
    (2, 3): (98.92, 99.41, 3),
    (7, 9): (98.13, 98.48, 3),
}
_COMPLEX_MEANS = 98.44, 98.81, 3.33
_SIMPLE_PAIRS = {
    (0, 1): (99.81, 99.91, 2),
    (1, 2): (99.59, 99.59, 3),
    (3, 4): (99.70, 99.80, 2),
    (5, 6): (98.65, 99.30, 3),
    (7, 8): (99.10, 99.55, 3),
    (8, 9): (98.84, 98.94, 2),
}
_SIMPLE_MEANS = 99.28, 99.52, 2.50

# The paper trains a lone network five times as long as a tree's learner.
_ALONE: dict[str, Any] = {"max_rounds": 1, "unit__epochs": 30}
_ENHANCED_PAIRS = (2, 3), (5, 8), (0, 1), (1, 2)
_PRUNED_WEIGHTS = 1_110_688


def versus(pair: Sequence[int]) -> str:
    """Name a task of two digits."""
    return f"{pair[0]} v {pair[1]}"


def by_round(run: Record, part: str) -> figures.Curve:
    """Return the rounds in which nodes joined, and the "train" or "test" accuracy after each."""
    return run["joined"], run[f"staged_{part}"]


def score_enhancement(lab: Lab) -> Result:
    """The four divisors of the vote, on four pairs."""

    def tree(divisor: str, **changes: Any) -> dict[str, Any]:
        return {"boosting__enhancement": divisor, "pool_size": 2, **changes}

    cases = {
        "One network": (_ALONE, (98.920, 98.242, 99.811, 99.585)),
        "es = 1": (tree("none"), (99.168, 99.089, 99.905, 99.631)),
        "es = e*ln10": (tree("e*ln10"), (99.461, 99.089, 99.905, 99.631)),
        "es = ln10/m": (tree("ln10/m"), (99.070, 98.875, 99.905, 99.539)),
        "es = e*ln10/m, half the epochs": (
            tree("e*ln10/m", unit__epochs=3),
            (99.265, 99.196, 99.905, 99.631),
        ),
        "es = e*ln10/m": (tree("e*ln10/m"), (99.412, 99.196, 99.905, 99.585)),
    }
    means, singles = [], []
    for name, (changes, published) in cases.items():
        scores = [lab.runs("m-hybrid", pair, **changes)[0]["test"] for pair in _ENHANCED_PAIRS]
        means.append(row(f"{name}: mean", fmean(published), [fmean(scores)]))
        for pair, figure, score in zip(_ENHANCED_PAIRS, published, scores, strict=True):
            singles.append(row(f"{name}: {versus(pair)}", figure, [score]))
    return Result(means + singles, "The pool is capped at two candidates.")


def _pairs(lab: Lab, published: Mapping[Pair, Sequence[float]], means: Sequence[float]) -> Result:
    columns = [
        ("one network", "test", "%", [lab.runs("m-hybrid", pair, **_ALONE) for pair in published]),
        (
            "M-HybridSNN",
            "test",
            "%",
            trees := [lab.runs("m-hybrid", pair, seeds=3) for pair in published],
        ),
        ("depth", "depth", "", trees),
    ]
    rows = [
        row(
            f"Mean, {name}",
            mean,
            (fmean(run[key] for run in seed) for seed in zip(*runs, strict=True)),
            unit,
        )
        for (name, key, unit, runs), mean in zip(columns, means, strict=True)
    ]
    for place, (pair, own) in enumerate(published.items()):
        for (name, key, unit, runs), figure in zip(columns, own, strict=True):
            rows.append(
                row(f"{versus(pair)}, {name}", figure, (run[key] for run in runs[place]), unit)
            )
    return Result(rows)


def complex_pairs(lab: Lab) -> Result:
    """One Mostafa network against M-HybridSNN on the six hard pairs."""
    return _pairs(lab, COMPLEX_PAIRS, _COMPLEX_MEANS)


def simple_pairs(lab: Lab) -> Result:
    """One Mostafa network against M-HybridSNN on six easy pairs."""
    return _pairs(lab, _SIMPLE_PAIRS, _SIMPLE_MEANS)


def ten_classes(lab: Lab) -> Result:
    """M-HybridSNN on all ten digits, against single networks and flat boosting."""
    trees = lab.runs("m-hybrid", seeds=3)
    rows = [
        row("M-HybridSNN", 97.84, (run["test"] for run in trees)),
        row("M-HybridSNN: depth", 2, (run["depth"] for run in trees), ""),
    ]
    controls = {
        "784-800-10": (96.46, _ALONE),
        "784-800-800-10": (97.09, _ALONE | {"unit__hidden_layers": 2}),
        "784-8000-10, of the tree's cost": (None, {"max_rounds": 1, "unit__neurons": 8000}),
        "Flat boosting": (None, {"topology": "flat"}),
    }
    for name, (published, changes) in controls.items():
        rows.append(row(name, published, (run["test"] for run in lab.runs("m-hybrid", **changes))))
    lines = {part: by_round(trees[0], part) for part in ("test", "train")}
    note = "The tree's nodes and the 8000-neuron network train for 6 epochs, the other two for 30."
    return Result(rows, note, figures.curves({"M-HybridSNN, ten digits": lines}))


def energy(lab: Lab) -> Result:
    """Energy per decision of M-HybridSNN, by the paper's formula and from counted operations."""
    (run,) = lab.runs("m-hybrid")
    cost = Cost(**{key: value for key, value in run["cost"].items() if key != "ops"})
    rows = [row("Paper's formula: operations", 6.47e6, [cost.dense_weights], "")]
    for hardware, joules in ("gpu", 1.16e-4), ("cpu", 2.78e-4), ("truenorth", 8.09e-5):
        rows.append(row(f"Paper's formula: {hardware}", joules, [cost.paper_energy(hardware)], "J"))
    rows.append(
        row("Paper's formula: truenorth", 1.618e-5, [cost.paper_energy() / PAPER_SECONDS], "W")
    )
    rows.append(row("Counted: operations", None, [cost.ops], ""))
    rows += [row(f"Counted: {chip}", None, [cost.energy(chip)], "J") for chip in CHIPS]
    return Result(rows, "Energies are estimates.")


def _prunings(model: HybridSNNClassifier, X: Array, y: Array) -> Record:
    ways = {"budget": model.prune(max_parameters=_PRUNED_WEIGHTS), "rule": model.prune(n_nodes=3)}
    return {way: [100 * own.score(X, y), own.model_.parameters] for way, own in ways.items()}


def pruned(lab: Lab) -> Result:
    """A tree of 569-neuron nodes, pruned to the paper's number of weights, and by its rule."""
    changes: dict[str, Any] = {"unit__neurons": 569, "unit__reference": False}
    runs, rows = lab.runs("m-hybrid", seeds=3, probe=_prunings, **changes), []
    for way, name in ("budget", "Pruned to the budget"), ("rule", "The three largest votes"):
        rows.append(row(name, 97.24, (run[way][0] for run in runs)))
        rows.append(row(f"{name}: weights", _PRUNED_WEIGHTS, (run[way][1] for run in runs), ""))
    rows.append(row("Before pruning", None, (run["test"] for run in runs)))
    return Result(rows, "No reference spike, as the paper's count of weights has none.")
