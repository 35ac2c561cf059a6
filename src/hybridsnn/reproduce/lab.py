"""Running one recipe on MNIST, and keeping its record so that it is never run twice."""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Callable, Sequence
from functools import cached_property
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

_QUICK_ROWS, _QUICK_ROUNDS, _QUICK_NEURONS = 600, 3, 64


class Lab:
    """Where experiments get their runs. Records are kept in `folder/runs`."""

    QUICK_NOTE = (
        f"A smoke run, not comparable with the paper: one seed, {_QUICK_ROWS} rows, at most "
        f"{_QUICK_ROUNDS} rounds and {_QUICK_NEURONS} hidden neurons."
    )

    def __init__(
        self, folder: Path, quick: bool = False, n_jobs: int | None = None, verbose: bool = True
    ) -> None:
        self.folder, self.quick, self.say = folder, quick, Progress(verbose)
        self._n_jobs, self._verbose = n_jobs, verbose

    @cached_property
    def _data(self) -> Data:
        return load_data("mnist", self._verbose)

    def runs(
        self,
        name: str,
        digits: Sequence[int] = range(10),
        seeds: int = 1,
        probe: Probe | None = None,
        **changes: Any,
    ) -> list[Record]:
        """Return a record for each seed of the recipe `name`, with `changes`, on some digits."""
        estimators = [recipe(name, random_state=seed, **changes) for seed in range(seeds)]
        return [
            self._run(name, e, list(digits), probe) for e in estimators[: 1 if self.quick else None]
        ]

    def _run(
        self, name: str, model: HybridSNNClassifier, digits: list[int], probe: Probe | None
    ) -> Record:
        if self.quick:
            model.set_params(max_rounds=min(model.max_rounds or 1, _QUICK_ROUNDS), unit__epochs=1)
            if "unit__neurons" in model.get_params():
                model.set_params(unit__neurons=_QUICK_NEURONS)
        settings = {key: repr(value) for key, value in model.get_params(deep=False).items()}
        key = json.dumps([__version__, settings, digits, self.quick, probe and probe.__name__])
        task = "all" if len(digits) == 10 else "v".join(map(str, digits))
        stem = (
            f"{name}-{task}-seed{model.random_state}-{hashlib.sha256(key.encode()).hexdigest()[:8]}"
        )
        path = self.folder / "runs" / f"{stem}.json"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            check_writable(path)
            self.say(f"run {stem}")
            model.set_params(n_jobs=self._n_jobs, verbose="auto" if self._verbose else 0)
            train, test = (
                self._rows(split, digits) for split in (self._data.train, self._data.held_out)
            )
            record = {"settings": settings} | _measure(model, train, test)
            write_atomically(
                path, json.dumps(record | (probe(model, *test) if probe else {})).encode()
            )
        kept: Record = json.loads(path.read_bytes())
        return kept

    def _rows(self, split: Split, digits: list[int]) -> tuple[Array, Array]:
        assert split.y is not None
        rows = np.flatnonzero(np.isin(split.y, digits))[: _QUICK_ROWS if self.quick else None]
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
