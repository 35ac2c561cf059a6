"""The values that pass between the growth loop, its planner and its boosting rule."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hybridsnn.arrays import F64
from hybridsnn.encoders.base import Augmentation
from hybridsnn.growth.sources import Feed, Outcome, Rows
from hybridsnn.registry import Settings
from hybridsnn.spikes import Signal
from hybridsnn.tree import Node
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
    inherit_weights: bool
    cache_bytes: float
    max_rounds: int | None
    max_ops: float  # for the nodes: the encoder's share is already taken off
    deadline: float  # on `jit.clock`
    n_workers: int
    unlabelled: Rows | None = None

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
    memory: F64 | None = None  # whatever the rule keeps about the training rows
    cache: Mapping[tuple[Rows, int | None], Signal] = field(default_factory=dict)

    def feed(
        self, rows: Rows, parent: int | None, augmentation: Augmentation | None = None
    ) -> Feed:
        """Return the spikes that a child of `parent` would read."""
        networks: list[Network] = []
        while parent is not None and (rows, parent) not in self.cache:
            networks.insert(0, self.nodes[parent].network)
            parent = self.nodes[parent].parent
        return Feed(rows, tuple(networks), augmentation, self.cache.get((rows, parent)))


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

    def most_rounds(self, asked: int | None, can_validate: bool) -> int | None:
        """Return the limit on rounds, given the user's."""
        return asked

    @abstractmethod
    def assess(
        self, job: Job, grown: Grown, parent: int | None, network: Network, n_jobs: int
    ) -> Grown:
        """Return the tree as it would be with this candidate, voted and judged."""

    @abstractmethod
    def admits(self, job: Job, grown: Grown, proposal: Grown) -> bool:
        """Whether the round's winner joins."""

    @abstractmethod
    def reweigh(self, job: Job, grown: Grown) -> tuple[F64, Grown]:
        """Once a node has joined, return the sample weights (mean 1) and the state to keep."""

    def is_done(self, history: Sequence[Round]) -> bool:
        """Whether to stop, although the budgets allow another round."""
        return False

    def finish(self, job: Job, grown: Grown) -> Grown:
        """Return the tree to keep."""
        return grown
