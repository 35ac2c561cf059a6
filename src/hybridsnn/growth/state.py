"""The values that pass between the growth loop, its planner and its boosting rule."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hybridsnn.arrays import F64
from hybridsnn.encoders.base import Augmentation
from hybridsnn.growth.sources import Feed, Outcome, Rows
from hybridsnn.registry import Settings
from hybridsnn.tree import Node, Tree
from hybridsnn.units.base import Network, Unit


@dataclass(frozen=True)
class Job:
    """What stays fixed while one tree grows."""

    training: Rows
    validation: Rows  # the training rows again, if none could be spared
    unit: Unit
    seed: int
    flat: bool
    early_exit: bool
    pool_size: int | None
    max_rounds: int | None
    max_ops: float  # for the nodes: the encoder's share is already taken off
    deadline: float  # on `jit.clock`
    n_workers: int

    @property
    def can_validate(self) -> bool:
        """Whether the validation rows are held out."""
        return self.validation is not self.training


@dataclass(frozen=True, eq=False)
class Grown:
    """A tree so far, or as it would be with one more node."""

    nodes: tuple[Node, ...] = ()
    outcomes: tuple[Outcome, ...] = ()  # of each node, on the validation rows
    objective: float = math.inf  # the least in a round wins
    accuracy: float = 0.0  # on the validation rows
    ops: float = 0.0

    def feed(
        self, rows: Rows, parent: int | None, augmentation: Augmentation | None = None
    ) -> Feed:
        """Return the spikes that a child of `parent` would read."""
        lineage = [] if parent is None else Tree(self.nodes).lineage(parent)
        return Feed(rows, tuple(self.nodes[index].network for index in lineage), augmentation)


class Brief(NamedTuple):
    """One place in a round's pool. The last three are as in `Task`."""

    parent: int | None
    unit: Unit
    ops: float
    effort: float
    seconds: float


class Candidate(NamedTuple):
    """How one place in the pool turned out."""

    parent: int | None
    unit: Unit
    objective: float
    accuracy: float
    ops: float


class Round(NamedTuple):
    """The record of one round."""

    candidates: tuple[Candidate, ...]
    winner: int  # index among the candidates
    accepted: bool
    effort: float
    seconds: float


class Boosting(Settings, ABC):
    """The replaceable parts of the loop: the vote, the winner, the gate and the sample weights."""

    @abstractmethod
    def assess(self, job: Job, grown: Grown, parent: int | None, network: Network) -> Grown:
        """Return the tree as it would be with this candidate, voted and judged."""

    @abstractmethod
    def admits(self, grown: Grown, proposal: Grown) -> bool:
        """Whether the round's winner joins."""

    @abstractmethod
    def reweigh(self, rows: Rows, grown: Grown, totals: F64) -> F64:
        """Return the sample weights, with mean 1, given the tree's totals (classes, rows)."""

    @abstractmethod
    def is_done(self, history: Sequence[Round]) -> bool:
        """Whether to stop, although the budgets allow another round."""
