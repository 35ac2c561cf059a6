"""The protocol of Xu et al. (2020): repeated trainings on balanced subsets of three digit sets."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import clone

from hybridsnn.arrays import Array
from hybridsnn.datasets import backgrounds, title
from hybridsnn.estimators import HybridSNNClassifier
from hybridsnn.readers import Split
from hybridsnn.reproduce.lab import Lab

Size: TypeAlias = tuple[int, int]  # training and test rows
Labelled: TypeAlias = tuple[Array, Array]
# Fits the estimator, and returns accuracies in percent by name.
Trial: TypeAlias = Callable[
    [HybridSNNClassifier, Labelled, Mapping[str, Labelled]], dict[str, float]
]

SETS = {"basic": "mnist", "bg": "mnist-bg", "bg-rand": "mnist-bg-rand"}
UNSEEN = "stripes"
_LARGE = 10_000  # from this many rows, three repetitions do for ten
_QUICK_SIZE = 100, 50


def label(name: str) -> str:
    """Return the paper's name for a set, marked if ours is regenerated."""
    return title(SETS[name]).replace(SETS[name], name) if name in SETS else name


def balanced(split: Split, size: int, rng: np.random.Generator) -> Labelled:
    """Return `size` random rows, equally many of each class as far as they go."""
    assert split.y is not None
    order, classes = rng.permutation(len(split.y)), np.unique(split.y)
    rows = np.concatenate([order[split.y[order] == c][: size // len(classes)] for c in classes])
    rows = rng.permutation(rows)
    return split.x[rows], split.y[rows]


def scores(
    model: HybridSNNClassifier, train: Labelled, tests: Mapping[str, Labelled]
) -> dict[str, float]:
    """The usual trial: the accuracy on each test set."""
    model.fit(*train)
    return {name: 100 * model.score(*test) for name, test in tests.items()}


def repeat(
    lab: Lab,
    name: str,
    model: HybridSNNClassifier,
    trained_on: str,
    size: Size,
    trial: Trial = scores,
) -> dict[str, list[float]]:
    """Return each repetition's accuracies. Repetitions run side by side, in processes."""
    n_runs = 1 if lab.quick else 3 if size[0] >= _LARGE else 10
    size, model = _QUICK_SIZE if lab.quick else size, lab.shrunk(clone(model))

    def job(seed: int) -> Any:
        rng = np.random.default_rng([seed, *size])
        train = balanced(lab.data(SETS[trained_on]).train, size[0], rng)
        tests = {key: balanced(lab.data(own).held_out, size[1], rng) for key, own in SETS.items()}
        x, y = tests["basic"]
        tests[UNSEEN] = np.maximum(x, backgrounds.stripes(len(x), x.shape[1], rng)), y
        return delayed(trial)(
            clone(model).set_params(random_state=seed, n_jobs=1, verbose=0), train, tests
        )

    def measure() -> dict[str, list[float]]:
        runs = Parallel(1 if lab.quick else lab.n_jobs or -1)(map(job, range(n_runs)))
        return {key: [round(run[key], 2) for run in runs] for key in runs[0]}

    stem = f"{name}-{trained_on}-{size[0]}"
    return lab.kept(stem, model, [size, trial.__name__, *map(label, SETS)], measure)
