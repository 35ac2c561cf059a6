"""The experiments of Shen et al. (2021) on T-HybridSNN."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import Any

from hybridsnn.arrays import Array
from hybridsnn.estimators import HybridSNNClassifier
from hybridsnn.reproduce import figures
from hybridsnn.reproduce.lab import Lab, Record
from hybridsnn.reproduce.mostafa_trees import COMPLEX_PAIRS, by_round, versus
from hybridsnn.reproduce.results import Result, row

_PAIRS = (4, 9), (5, 8)
_LONG: dict[str, Any] = {"max_rounds": 200, "pool_size": 3}
_UNGATED: dict[str, Any] = {"boosting__gate": "off", "validation_fraction": 0}
_CAPPED = "The pool is capped at the raw input and the two newest nodes."
_NODES_KEPT = 1, 2, 3, 5, 10, 15, 20, 22, 24, 26, 28, 30, 40, 60, 100, 150, 200, 300, 400, 500


def _alone(lab: Lab, digits: Sequence[int], epochs: int) -> Record:
    """Train one layer. A tree that inherits weights trains for an epoch in each of its rounds."""
    return lab.runs("t-hybrid", digits, max_rounds=1, unit__epochs=epochs, **_UNGATED)[0]


def pools(lab: Lab) -> Result:
    """The pool of each round, and its winner."""
    (run,) = lab.runs("t-hybrid", (4, 9), max_rounds=8, **_UNGATED)
    n_trained = sum(len(past["errors"]) for past in run["rounds"])
    rows = [row("Candidates trained in 8 rounds", None, [n_trained], "")]
    return Result(
        rows, "The paper's figure is a sketch; this is a run on 4 v 9.", figures.pools(run)
    )


def warm_start(lab: Lab) -> Result:
    """200 rounds on two pairs, with and without inherited weights."""
    rows, panels = [], {}
    for pair in _PAIRS:
        lines: dict[str, figures.Curve] = {}
        for label, inherits, to_95 in ("warm", True, 23), ("cold", False, 165):
            (run,) = lab.runs("t-hybrid", pair, inherit_weights=inherits, **_LONG, **_UNGATED)
            name = f"{versus(pair)}, {label} start"
            reached = [r for r, a in zip(*by_round(run, "test"), strict=True) if a >= 95]
            if pair == (4, 9):
                rows.append(
                    row(f"{name}: round that reaches 95% (0: none)", to_95, reached[:1] or [0], "")
                )
            rows.append(row(f"{name}: last round", None, [run["test"]]))
            lines |= {f"{label}, {part}": by_round(run, part) for part in ("test", "train")}
        panels[versus(pair)] = lines
    note = f"{_CAPPED} Warm and cold candidates alike train for one epoch."
    return Result(rows, note, figures.curves(panels))


def subtrees(lab: Lab) -> Result:
    """The shape of the tree after 200 rounds on 4 v 9."""
    (run,) = lab.runs("t-hybrid", (4, 9), **_LONG, **_UNGATED)
    return Result([row("Depth", 6, [run["depth"]], "")], _CAPPED, figures.subtrees(run))


def against_adaboost(lab: Lab) -> Result:
    """T-HybridSNN against T-AdaBoost on two pairs, with the validation gate."""
    rows, panels = [], {}
    for pair, accuracy, n_nodes, control in ((4, 9), 95.73, 30, 94.02), ((5, 8), 96.68, 47, None):
        trees, flat = (
            lab.runs(name, pair, seeds=3, **_LONG) for name in ("t-hybrid", "t-adaboost")
        )
        name = versus(pair)
        rows += [
            row(f"{name}, T-HybridSNN", accuracy, (run["test"] for run in trees)),
            row(f"{name}, T-AdaBoost", control, (run["test"] for run in flat)),
            row(f"{name}, one layer for 200 epochs", None, [_alone(lab, pair, 200)["test"]]),
            row(f"{name}, T-HybridSNN: nodes", n_nodes, (len(run["votes"]) for run in trees), ""),
        ]
        panels[name] = {
            "T-HybridSNN": by_round(trees[0], "test"),
            "T-AdaBoost": by_round(flat[0], "test"),
        }
    return Result(rows, _CAPPED, figures.curves(panels))


def ten_classes(lab: Lab) -> Result:
    """T-HybridSNN on all ten digits, for 30 rounds."""
    runs, alone = lab.runs("t-hybrid", seeds=3, **_UNGATED), _alone(lab, range(10), 30)
    rows = [
        row("One layer for 30 epochs, train", 83.58, [alone["train"]]),
        row("One layer for 30 epochs", 83.3, [alone["test"]]),
        row("T-HybridSNN, train", 85.07, (run["train"] for run in runs)),
        row("T-HybridSNN", 84.51, (run["test"] for run in runs)),
    ]
    lines = {part: by_round(runs[0], part) for part in ("test", "train")}
    return Result(rows, "No validation gate.", figures.curves({"T-HybridSNN, ten digits": lines}))


def _pruning_curve(model: HybridSNNClassifier, X: Array, y: Array) -> Record:
    return {"pruned": [100 * model.prune(n_nodes).score(X, y) for n_nodes in _NODES_KEPT]}


def pruned(lab: Lab) -> Result:
    """Accuracy on 4 v 9 against the number of nodes kept, after 500 rounds."""
    changes: dict[str, Any] = _LONG | {"max_rounds": 500} | _UNGATED
    (run,) = lab.runs("t-hybrid", (4, 9), probe=_pruning_curve, **changes)
    curve = dict(zip(_NODES_KEPT, run["pruned"], strict=True))
    rows = [row(f"The {n} largest votes", None, [curve[n]]) for n in (1, 10, 30, 100, 500)]
    panels: dict[str, dict[str, figures.Curve]] = {
        "4 v 9": {"test": (_NODES_KEPT, run["pruned"])},
        "Up to 30 nodes": {"test": (_NODES_KEPT[:12], run["pruned"][:12])},
    }
    return Result(rows, _CAPPED, figures.curves(panels, "Nodes kept"))


def screening(lab: Lab) -> Result:
    """One layer of tempotrons on each of the 45 pairs of digits, hardest first."""
    scores = {pair: _alone(lab, pair, 5)["test"] for pair in combinations(range(10), 2)}
    ranked = sorted(scores, key=scores.__getitem__)
    n_shared = len(set(ranked[:6]) & set(COMPLEX_PAIRS))
    rows = [row("The paper's complex pairs among the six hardest", 6, [n_shared], "")]
    return Result(
        rows + [row(versus(pair), None, [scores[pair]]) for pair in ranked], "Five epochs each."
    )
