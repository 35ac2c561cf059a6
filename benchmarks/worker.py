"""One fit, with its timings, printed as JSON. `harness.ours` starts it."""

from __future__ import annotations

import hashlib
import json
import resource
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hybridsnn import HybridSNNClassifier, SoftBoosting, load
from hybridsnn.jit import clock
from hybridsnn.units import FirstSpike


def seconds(call: Callable[[], object], budget: float = 1.0) -> float:
    """Return the median duration of a call, as the peers measure it."""
    call()
    samples, end = [], time.perf_counter() + budget
    while len(samples) < 3 or time.perf_counter() < end:
        began = time.perf_counter()
        call()
        samples.append(time.perf_counter() - began)
    return statistics.median(samples)


def speeds(model: HybridSNNClassifier, x: np.ndarray) -> dict[str, float]:
    """Time `predict`. Rows differ in cost, so each figure is a mean over many of them."""

    def per_row(batches: Sequence[np.ndarray]) -> float:
        return seconds(lambda: [model.predict(batch) for batch in batches]) / sum(map(len, batches))

    return {
        "images_per_s": 1 / per_row(np.split(x, len(x) // 1000)),
        "whole_set_per_s": 1 / per_row([x]),
        "latency_us": 1e6 * per_row(np.split(x[:2000], 2000)),
    }


def measure(
    data: str,
    copies: int = 1,
    unit: dict[str, Any] | None = None,
    boosting: dict[str, Any] | None = None,
    save: str | None = None,
    saved: str | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Fit on `copies` of the training rows and score on the test rows; or time a `saved` model."""
    with np.load(data) as archive:
        x, y, x_test, y_test = (archive[k] for k in ("x_train", "y_train", "x_test", "y_test"))
    if saved:
        return speeds(load(saved), x_test)
    # Copies of one image must not straddle the validation split.
    groups = np.tile(np.arange(len(y)), copies) if copies > 1 else None
    x, y = np.concatenate([x] * copies), np.tile(y, copies)

    began, worked = time.perf_counter(), clock()
    HybridSNNClassifier(max_rounds=2, verbose=0).fit(x[:100], y[:100]).predict(x[:1])
    start_up = time.perf_counter() - began - (clock() - worked)

    model = HybridSNNClassifier(
        FirstSpike(**unit or {}), boosting=SoftBoosting(**boosting or {}), verbose=0, **settings
    )
    began = time.perf_counter()
    model.fit(x, y, groups=groups)
    fit_seconds = time.perf_counter() - began
    if save:
        model.save(save)
    probabilities = model.predict_proba(x_test)
    right = probabilities.argmax(axis=1) == y_test
    return {
        "accuracy": 100 * right.mean(),
        "confidence": 100 * probabilities.max(axis=1).mean(),
        "log_loss": -np.log(probabilities[np.arange(len(y_test)), y_test]).mean(),
        "ops": model.cost(x_test).ops,
        "bytes": model.model_.bytes,
        "nodes": len(model.tree_.nodes),
        "depth": model.tree_.depth,
        "rounds": len(model.history_),
        "fit_s": fit_seconds,
        "start_up_s": start_up,
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "digest": hashlib.sha256(probabilities.tobytes()).hexdigest(),
    }


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], **json.loads(sys.argv[2]))))
