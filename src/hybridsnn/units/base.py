"""What growth asks of a learner: settings (`Unit`) that train on a `Task` and give a `Network`."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from hybridsnn.arrays import F32, F64, I64, copies
from hybridsnn.cost import Counts
from hybridsnn.jit import shares_done
from hybridsnn.registry import Settings, Stored
from hybridsnn.spikes import Layout, Signal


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

    @property
    def networks(self) -> Sequence[Network]:
        """The line of ancestors that the encoder's output passes through, eldest first."""

    @property
    def augmentation(self) -> Any:
        """The encoder's augmentation that `read` applies, or None."""

    def __len__(self) -> int: ...

    def encoded(self) -> Signal:
        """Return the encoder's output for every row, for a unit that does the rest on a GPU."""

    def read(self, rows: I64, rng: np.random.Generator | None = None) -> Signal:
        """Return the spikes of these rows; with `rng`, of freshly augmented copies."""


class Response(NamedTuple):
    """What a network makes of some rows."""

    scores: F32  # (rows, classes); higher is likelier
    spikes: Signal  # what its children read
    layers: Sequence[Any] = ()  # whatever else `count` needs of the run


class Network(Stored, ABC):
    """A trained learner. It has no state, and a row's response does not depend on its batch."""

    runs_on_gpu: ClassVar[bool] = False

    @abstractmethod
    def run(self, spikes: Signal) -> Response:
        """Respond to the spikes."""

    @abstractmethod
    def count(self, spikes: Signal, response: Response) -> Counts:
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

    def effort(self, spikes: Signal) -> float:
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
    device: str = "cpu"
    n_jobs: int = 1  # threads that it may use; they must not change the result
    fill: bool = False  # whether to use all of `seconds`, and not only keep within them
    most_ops: float = math.inf  # beyond this, `max_ops` will refuse the node
    unlabelled: Source | None = None  # further rows, for a unit that learns without labels

    def schedule(self, n_steps: int) -> Iterator[float]:
        """Yield the share of training done, from above 0 to 1, once for each step.

        If time runs short the share follows the clock, so a schedule built on it still completes.
        """
        for done in shares_done(max(n_steps, 1), self.seconds):
            self.report(done)
            yield done

    def batches(
        self, size: int, rng: np.random.Generator, resample: bool
    ) -> Iterator[tuple[I64, F64]]:
        """Yield `size` shuffled rows at a time for ever, with the weights to give their losses.

        With `resample`, each row comes as often as its weight says, and those weights are 1.
        """
        ones = np.ones(len(self.weights))
        shares, left = (self.weights, ones) if resample else (ones, self.weights)
        waiting = np.empty(0, np.int64)
        while True:
            while len(waiting) < size:
                # Evenly spaced picks give every row its due, where independent ones would not.
                epoch = rng.permutation(
                    np.repeat(np.arange(len(ones)), copies(shares, rng.random()))
                )
                waiting = np.concatenate([waiting, epoch])
            yield waiting[:size], left[waiting[:size]]
            waiting = waiting[size:]


class Rung(NamedTuple):
    """One round of a unit's own plan."""

    share: float  # of the whole effort
    children: bool  # whether children join the pool, ahead of candidates on the input


class Ladder(NamedTuple):
    """The plan of a unit whose candidates are costly, and each take the whole machine."""

    rungs: Sequence[Rung]
    effort: float  # of all the rungs, unless `max_time` sets it
    row_effort: float  # for the smallest network to learn from one row


class Unit(Settings, ABC):
    """Settings of a learner."""

    runs_on_gpu: ClassVar[bool] = False
    reads_time: ClassVar[bool] = False  # whether it follows `Trains` step by step
    image_encoder: ClassVar[str] = "image"  # what `encoder="auto"` means for images

    @abstractmethod
    def train(self, task: Task) -> Network:
        """Return a trained network. The same task must give the same network."""

    def variants(self, layout: Layout) -> Sequence[Unit]:
        """Return the settings worth a place in the pool, most promising first."""
        return [self]

    def ladder(self, source: Source, device: str, seconds: float, rounds: float) -> Ladder | None:
        """Return its own plan within these budgets, or None for the planner's."""
        return None
