"""Training a pool of candidates side by side."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
from joblib import Parallel, delayed

from hybridsnn.units.base import Network, Task, Unit

R = TypeVar("R")
_SECONDS_BETWEEN_NEWS = 5.0


class _CancelledError(Exception):
    """Ends a candidate's training once nobody waits for it."""


def draw_seed(seed: int, *place: int) -> int:
    """Return a seed that depends on a candidate's place, and not on the order of training."""
    return int(np.random.SeedSequence([seed, *place]).generate_state(1)[0])


def train_pool(
    entries: Sequence[tuple[Unit, Task]],
    judge: Callable[[int, Network], R],
    n_workers: int,
    on_progress: Callable[[float], None],
) -> list[R]:
    """Train each unit on its task, and return `judge(index, network)` for each."""
    cancelled, done = threading.Event(), [0.0] * len(entries)
    last_news = time.monotonic()

    def run(index: int, unit: Unit, task: Task) -> R:
        def report(share: float) -> None:
            nonlocal last_news
            if cancelled.is_set():
                raise _CancelledError
            done[index] = share
            if time.monotonic() - last_news > _SECONDS_BETWEEN_NEWS:
                last_news = time.monotonic()
                on_progress(sum(done) / len(done))

        return judge(index, unit.train(replace(task, report=report)))

    try:
        parallel = Parallel(min(n_workers, len(entries)), require="sharedmem")
        return list(parallel(delayed(run)(index, *entry) for index, entry in enumerate(entries)))
    finally:
        cancelled.set()
