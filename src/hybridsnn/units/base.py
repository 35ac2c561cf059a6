"""What growth asks of a learner: settings (`Unit`) that train on a `Task` and give a `Network`."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from hybridsnn.arrays import F32, F64, I64
from hybridsnn.cost import Counts
from hybridsnn.jit import clock
from hybridsnn.registry import Settings, Stored
from hybridsnn.spikes import Layout, Spikes


class Source(Protocol):
    """The spikes that a candidate learns from: the encoded input, or an earlier node's."""

    @property
    def layout(self) -> Layout:
        """The layout of the spikes."""

    @property
    def effort(self) -> float:
        """Nominal seconds that reading one row takes."""

    @property
    def chunk(self) -> int:
        """How many rows can be read at once without leaving the cache."""

    def __len__(self) -> int: ...

    def read(self, rows: I64, rng: np.random.Generator | None = None) -> Spikes:
        """Return the spikes of these rows; with `rng`, of freshly augmented copies."""


class Response(NamedTuple):
    """What a network makes of some rows."""

    scores: F32  # (rows, classes); higher is likelier
    spikes: Spikes  # what its children read


class Network(Stored, ABC):
    """A trained learner. It has no state, and a row's response does not depend on its batch."""

    @abstractmethod
    def run(self, spikes: Spikes) -> Response:
        """Respond to the spikes."""

    @abstractmethod
    def count(self, spikes: Spikes, response: Response) -> Counts:
        """Return the work that each row took in `run`."""

    @property
    @abstractmethod
    def worst_case(self) -> Counts:
        """The most work that one row can take."""

    @property
    @abstractmethod
    def parameters(self) -> int:
        """The number of non-zero weights."""

    @property
    def dense_weights(self) -> int:
        """The number of weights, zero or not and without biases, as Shen et al. count them."""
        return self.parameters

    def effort(self, spikes: Spikes) -> float:
        """Return the nominal seconds that `run` takes for a row like these; see `Task.effort`."""
        return 1e-10 * self.parameters

    def __str__(self) -> str:
        return self.name or type(self).__name__


@dataclass(frozen=True, eq=False)
class Task:
    """One candidate's assignment. A unit that ignores the budgets still works, but unplanned."""

    source: Source
    labels: I64  # from 0, for each row of the source
    n_classes: int
    weights: F64  # boosting weights, with mean 1
    seed: int
    ops: float  # mean operations per decision to aim for
    effort: float  # work to spend, in nominal seconds: a count, which does not read the clock
    seconds: float = math.inf  # real time allowed
    start: Network | None = None  # weights to start from, where their shape fits
    report: Callable[[float], None] = lambda _: None  # takes the share done; raises to cancel

    def schedule(self, n_steps: int) -> Iterator[float]:
        """Yield the share of training done, from above 0 to 1, once for each step.

        If time runs short the share follows the clock, so a schedule built on it still completes.
        """
        began = clock()
        for step in range(1, n_steps + 1):
            done = min(max(step / n_steps, (clock() - began) / self.seconds), 1.0)
            self.report(done)
            yield done
            if done == 1:
                return

    def batches(
        self, size: int, rng: np.random.Generator, resample: bool
    ) -> Iterator[tuple[I64, F64]]:
        """Yield `size` shuffled rows at a time for ever, with the weights to give their losses.

        With `resample`, each row comes as often as its weight says, and those weights are 1.
        """
        ones = np.ones(len(self.weights))
        ends, left = (
            (np.cumsum(self.weights), ones) if resample else (np.cumsum(ones), self.weights)
        )
        waiting = np.empty(0, np.int64)
        while True:
            while len(waiting) < size:
                # Evenly spaced picks give every row its due, where independent ones would not.
                copies = np.diff(np.floor(ends + rng.random()), prepend=0).astype(np.int64)
                epoch = rng.permutation(np.repeat(np.arange(len(ends)), copies))
                waiting = np.concatenate([waiting, epoch])
            yield waiting[:size], left[waiting[:size]]
            waiting = waiting[size:]


class Unit(Settings, ABC):
    """Settings of a learner."""

    @abstractmethod
    def train(self, task: Task) -> Network:
        """Return a trained network. The same task must give the same network."""

    def variants(self, layout: Layout) -> Sequence[Unit]:
        """Return the settings worth a place in the pool, most promising first."""
        return [self]
