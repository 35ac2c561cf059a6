"""The experiments of Xu et al. (2020) on Deep CovDenseSNN, and ours on its defaults."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from statistics import fmean

import numpy as np
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

from hybridsnn.arrays import I64, Array
from hybridsnn.encoders import CNNEncoder
from hybridsnn.encoders.cnn import CNNCode
from hybridsnn.estimators import CovDenseSNNClassifier, HybridSNNClassifier
from hybridsnn.recipes import recipe
from hybridsnn.reproduce import figures, stdp_figures
from hybridsnn.reproduce.lab import Lab
from hybridsnn.reproduce.results import Result, Row, row
from hybridsnn.reproduce.subsets import (
    SETS,
    UNSEEN,
    Labelled,
    Size,
    balanced,
    label,
    repeat,
    scores,
)
from hybridsnn.units import STDP

_SIZES = (500, 100), (1000, 200), (5000, 1000), (10_000, 2000), (40_000, 8000)
_MODELS = {"s1c1": "S1C1-SNN", "csnn": "CSNN", "covdense": "CovDenseSNN"}

# Trained on basic; tested on each set.
_TABLE_1: dict[Size, tuple[float | None, ...]] = {
    (500, 100): (76.0, 12.3, 11.2),
    (1000, 200): (79.0, None, None),
    (2500, 500): (82.0, 13.4, 12.6),
    (5000, 1000): (88.0, 14.8, 13.2),
    (10_000, 2000): (90.4, 15.7, 15.2),
    (40_000, 8000): (90.6, None, None),
}
# By training set, size, test set and model.
_TABLE_2 = np.reshape(
    [
        [75.0, 81.0, 82.0, 30.0, 27.0, 11.0, 19.0, 38.0, 9.3],
        [78.5, 87.0, 85.5, 29.0, 26.0, 12.5, 14.5, 23.5, 12.2],
        [77.3, 84.7, 86.2, 32.4, 23.5, 14.6, 15.6, 25.9, 12.3],
        [77.4, 86.1, 91.4, 31.3, 22.3, 16.2, 12.3, 24.0, 13.4],
        [76.0, 83.8, 92.2, 29.2, 34.7, 33.3, 14.3, 24.4, 25.6],
        [45.0, 43.0, 52.0, 28.0, 60.0, 26.0, 15.0, 64.0, 30.0],
        [58.0, 47.0, 52.6, 34.0, 33.5, 31.0, 15.5, 38.5, 37.5],
        [64.5, 52.2, 52.7, 25.6, 39.8, 33.3, 12.2, 40.6, 44.8],
        [60.2, 52.9, 52.4, 19.8, 41.8, 48.1, 10.8, 39.9, 44.9],
        [59.2, 52.6, 53.5, 20.2, 39.6, 52.2, 11.3, 41.6, 59.6],
        [21.0, 9.0, 12.0, 20.0, 44.0, 20.0, 20.0, 62.0, 40.4],
        [19.0, 24.0, 11.5, 21.0, 34.5, 33.2, 15.5, 42.5, 43.6],
        [10.9, 27.3, 17.5, 14.8, 29.4, 39.2, 12.2, 39.0, 47.3],
        [11.4, 23.3, 45.6, 15.4, 27.2, 49.0, 12.4, 39.2, 52.1],
        [9.8, 21.5, 61.3, 13.1, 26.3, 60.5, 11.6, 37.0, 66.4],
    ],
    (len(SETS), len(_SIZES), len(SETS), len(_MODELS)),
)
_TABLE_3 = [
    ("s1c1", (500, 100), 78.0),
    ("csnn", (10_000, 2000), 87.0),
    ("un-stdp", (40_000, 8000), 90.6),
    ("covdense", (500, 100), 82.0),
    ("covdense", (2000, 1000), 88.0),
    ("covdense", (10_000, 2000), 91.4),
]


def _published(trained_on: str, size: Size, tested_on: str, model: str = "covdense") -> float:
    sets = list(SETS)
    return float(
        _TABLE_2[
            sets.index(trained_on),
            _SIZES.index(size),
            sets.index(tested_on),
            list(_MODELS).index(model),
        ]
    )


def _runs(lab: Lab, name: str, trained_on: str, size: Size) -> dict[str, list[float]]:
    return repeat(lab, name, recipe(name), trained_on, size)


def _sized(size: Size) -> str:
    return f"{size[0]}/{size[1]}"


def un_stdp(lab: Lab) -> Result:
    """Diehl and Cook's network on pixels, trained on clean digits."""
    rows = [
        row(
            f"{_sized(size)}, tested on {label(test)}",
            figure,
            _runs(lab, "un-stdp", "basic", size)[test],
        )
        for size, published in _TABLE_1.items()
        for test, figure in zip(SETS, published, strict=True)
    ]
    ours, size = CovDenseSNNClassifier(STDP(), encoder="level", augment=False), _SIZES[-1]
    runs = repeat(lab, "pixels", ours, "basic", size)["basic"]
    return Result(
        [
            *rows,
            row(
                f"{_sized(size)}, tested on basic, with `STDP()`'s defaults",
                _TABLE_1[size][0],
                runs,
            ),
        ]
    )


def noise(lab: Lab) -> Result:
    """Three models on all nine pairs of training and test set."""
    rows = [
        row(
            f"{label(train)} to {label(test)}, {_sized(size)}, {_MODELS[model]}",
            _published(train, size, test, model),
            _runs(lab, model, train, size)[test],
        )
        for train, size, test, model in product(SETS, _SIZES, SETS, _MODELS)
    ]
    return Result(rows, "S1C1-SNN is a reconstruction: its constants are not published.")


def clean(lab: Lab) -> Result:
    """The four models on clean digits, and accuracy against the number of training rows."""
    names = _MODELS | {"un-stdp": "Un-stdp"}
    rows = [
        row(f"{names[model]}, {_sized(size)}", published, _runs(lab, model, "basic", size)["basic"])
        for model, size, published in _TABLE_3
    ]
    sizes, lines = [size[0] for size in _SIZES], {}
    for model in "covdense", "un-stdp":
        lines[names[model]] = (
            sizes,
            [fmean(_runs(lab, model, "basic", size)["basic"]) for size in _SIZES],
        )
    lines["CovDenseSNN, published"] = sizes, [_published("basic", size, "basic") for size in _SIZES]
    lines["Un-stdp, published"] = sizes, [_TABLE_1[size][0] or 0 for size in _SIZES]
    return Result(
        rows, "The table's three other rows quote other papers.", figures.learning_curves(lines)
    )


@dataclass
class _OneCNN(CNNEncoder):
    """Trains once, so that the controls get the very same features."""

    def fit(self, X: Array, labels: I64, rows: I64, seed: int) -> CNNCode:
        if not hasattr(self, "code"):
            self.code, self.head = self.fit_with_head(X, labels, rows, seed)
        return self.code


def _with_controls(
    model: HybridSNNClassifier, train: Labelled, tests: Mapping[str, Labelled]
) -> dict[str, float]:
    """Add the accuracies of the CNN itself, of random weights, and of as many k-means."""
    assert isinstance(model.encoder, CNNEncoder)
    assert isinstance(model.unit, STDP)
    cnn = _OneCNN(**model.encoder.get_params())
    unlearning = clone(model).set_params(encoder=cnn, unit=replace(model.unit, learning_rate=0))
    figures = scores(model.set_params(encoder=cnn), train, tests)
    figures |= {
        f"{k}: frozen random weights": v for k, v in scores(unlearning, train, tests).items()
    }

    def features(x: Array) -> Array:
        return np.asarray(normalize(cnn.code.prepare(x).reshape(len(x), -1).astype(np.float32)))

    n_neurons = model.model_.levels(train[0][:1]).shape[1]
    means = KMeans(
        min(n_neurons, len(train[0])), init="random", n_init=1, max_iter=30, random_state=0
    )
    members = np.zeros((means.n_clusters, len(model.classes_)))
    np.add.at(members, (means.fit_predict(features(train[0])), train[1]), 1)
    for name, (x, y) in tests.items():
        figures[f"{name}: k-means"] = 100 * np.mean(
            members.argmax(axis=1)[means.predict(features(x))] == y
        )
        own = cnn.head.classify(cnn.code.maps(cnn.code.pixels.levels(x)))
        figures[f"{name}: the CNN itself"] = 100 * np.mean(own == y)
    return figures


def _controlled(
    lab: Lab, name: str, model: HybridSNNClassifier, data: str, size: Size
) -> list[Row]:
    runs, title = (
        repeat(lab, name, model, data, size, _with_controls),
        f"{label(data)}, {_sized(size)}",
    )
    return [
        row(key.replace(data, title, 1), _published(data, size, data) if key == data else None, own)
        for key, own in runs.items()
        if key.split(":")[0] == data
    ]


def defaults(lab: Lab) -> Result:
    """`CovDenseSNNClassifier` as it comes, beside controls that share its CNN."""
    model = CovDenseSNNClassifier(STDP(), encoder=CNNEncoder())
    cases = [("basic", size) for size in _SIZES[:2]] + list(product(SETS, _SIZES[3:]))
    return Result([own for case in cases for own in _controlled(lab, "defaults", model, *case)])


def controls(lab: Lab) -> Result:
    """The paper's own network beside the same controls."""
    cases = product(SETS, _SIZES[3:4])
    return Result(
        [own for case in cases for own in _controlled(lab, "controls", recipe("covdense"), *case)]
    )


def robust(lab: Lab) -> Result:
    """Trained on clean digits with synthetic noise and clutter, and tested on noisy ones."""
    size, rows = _SIZES[3], []
    plain = CovDenseSNNClassifier(STDP(), encoder=CNNEncoder())
    noisy = CovDenseSNNClassifier(STDP(), encoder=CNNEncoder(augment="noise"))
    for name, runs in (
        ("With noise", repeat(lab, "robust", noisy, "basic", size)),
        ("Without", repeat(lab, "defaults", plain, "basic", size, _with_controls)),
    ):
        rows += [
            row(f"{name}, tested on {label(test)}", None, runs[test]) for test in (*SETS, UNSEEN)
        ]
    return Result(
        rows, f"Not the paper's protocol. {_sized(size)} rows; training never saw stripes."
    )


def pictures(lab: Lab) -> Result:
    """Samples of the three sets, an input raster, the STDP window and learned receptive fields."""
    rng = np.random.default_rng(0)
    x, y = balanced(lab.data("mnist").train, 100 if lab.quick else 5000, rng)
    model = lab.shrunk(recipe("un-stdp", random_state=0, n_jobs=lab.n_jobs, verbose=0)).fit(x, y)
    samples = {label(name): lab.data(own).train.x[:8] for name, own in SETS.items()}
    accuracy = 100 * model.score(*balanced(lab.data("mnist").held_out, 1000, rng))
    figure = stdp_figures.overview(samples, model.tree_.nodes[0].network)
    return Result(
        [row("The drawn network, 5000/1000", _TABLE_1[5000, 1000][0], [accuracy])], "", figure
    )
