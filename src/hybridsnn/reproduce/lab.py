"""Running a recipe, and keeping its record so that it is never run twice."""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from hybridsnn import __version__
from hybridsnn.arrays import Array
from hybridsnn.datasets import load_data
from hybridsnn.estimators import HybridSNNClassifier
from hybridsnn.files import check_writable, write_atomically
from hybridsnn.progress import Progress
from hybridsnn.readers import Data, Split
from hybridsnn.recipes import recipe

Record: TypeAlias = dict[str, Any]
# Further measurements of a fitted model on the test rows.
Probe: TypeAlias = Callable[[HybridSNNClassifier, Array, Array], Record]

_QUICK_ROWS, _QUICK_ROUNDS = 600, 3
_QUICK = {"unit__epochs": 1, "unit__neurons": 64, "encoder__epochs": 1}


class Lab:
    """Where experiments get their runs. Records are kept in `folder/runs`."""

    QUICK_NOTE = (
        f"A smoke run, not comparable with the paper: one seed, at most {_QUICK_ROWS} rows and "
        f"{_QUICK_ROUNDS} rounds, one epoch, and small networks."
    )

    def __init__(
        self, folder: Path, quick: bool = False, n_jobs: int | None = None, verbose: bool = True
    ) -> None:
        self.folder, self.quick, self.say = folder, quick, Progress(verbose)
        self.n_jobs, self._verbose = n_jobs, verbose
        self.data: Callable[[str], Data] = cache(partial(load_data, verbose=verbose))

    def shrunk(self, model: HybridSNNClassifier) -> HybridSNNClassifier:
        """Return the estimator, made small if this is a quick run."""
        if self.quick:
            known = model.get_params()
            model.set_params(max_rounds=min(model.max_rounds or 1, _QUICK_ROUNDS))
            model.set_params(**{name: value for name, value in _QUICK.items() if name in known})
        return model

    def kept(
        self, stem: str, model: HybridSNNClassifier, task: list[Any], measure: Callable[[], Record]
    ) -> Record:
        """Return the record of these settings on this task, measuring it unless it was saved."""
        parameters = model.get_params(deep=False)
        settings = {key: repr(value) for key, value in parameters.items() if key != "device"}
        key = json.dumps([__version__, settings, *task])
        stem += f"-{hashlib.sha256(key.encode()).hexdigest()[:8]}"
        path = self.folder / "runs" / f"{stem}.json"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            check_writable(path)
            self.say(f"run {stem}")
            write_atomically(path, json.dumps({"settings": settings} | measure()).encode())
        record: Record = json.loads(path.read_bytes())
        return record

    def runs(
        self,
        name: str,
        digits: Sequence[int] = range(10),
        seeds: int = 1,
        probe: Probe | None = None,
        data: str = "mnist",
        rows: int | None = None,
        **changes: Any,
    ) -> list[Record]:
        """Return a record for each seed of the recipe `name`, with `changes`, on some classes."""
        rows, classes = _QUICK_ROWS if self.quick else rows, list(digits)

        def measure(model: HybridSNNClassifier) -> Record:
            model.set_params(n_jobs=self.n_jobs, verbose="auto" if self._verbose else 0)
            splits = self.data(data).train, self.data(data).held_out
            train, test = (_rows(split, classes, rows) for split in splits)
            return _measure(model, train, test) | (probe(model, *test) if probe else {})

        task = [
            classes,
            self.quick,
            probe and probe.__name__,
            *([] if data == "mnist" else [data, rows]),
        ]
        stem = f"{name}-{'all' if len(classes) == 10 else 'v'.join(map(str, classes))}"
        models = [self.shrunk(recipe(name, random_state=seed, **changes)) for seed in range(seeds)]
        return [
            self.kept(f"{stem}-seed{model.random_state}", model, task, partial(measure, model))
            for model in models[: 1 if self.quick else None]
        ]


def _rows(split: Split, classes: list[int], most: int | None) -> tuple[Array, Array]:
    assert split.y is not None
    rows = np.flatnonzero(np.isin(split.y, classes))[:most]
    return split.x[rows], split.y[rows]


def _measure(
    model: HybridSNNClassifier, train: tuple[Array, Array], test: tuple[Array, Array]
) -> Record:
    began = time.perf_counter()
    model.fit(*train)
    fit_seconds = time.perf_counter() - began
    joined = [number for number, past in enumerate(model.history_, 1) if past.accepted]
    record: Record = {
        "fit_seconds": round(fit_seconds, 1),
        "n_jobs": model.n_jobs,
        "depth": model.tree_.depth,
        "cost": model.cost(test[0]).as_dict(),
        "parents": [node.parent for node in model.tree_.nodes],
        "votes": [round(node.weight, 4) for node in model.tree_.nodes],
        "joined": joined[: len(model.tree_.nodes)],
        "rounds": [
            {
                "sources": [tried.parent for tried in past.candidates],
                "errors": [round(min(tried.objective, 1), 5) for tried in past.candidates],
                "winner": past.winner,
                "accepted": past.accepted,
                "validation": round(100 * past.candidates[past.winner].accuracy, 3),
            }
            for past in model.history_
        ],
    }
    for name, (X, y) in ("train", train), ("test", test):
        staged = [round(100 * float((labels == y).mean()), 3) for labels in model.staged_predict(X)]
        record |= {name: staged[-1], f"staged_{name}": staged}
    return record
