"""Planning each round within the budgets: who is in the pool, how large, and for how long."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hybridsnn.encoders.base import Augmentation
from hybridsnn.errors import InputError
from hybridsnn.growth.sources import Feed
from hybridsnn.growth.state import Brief, Grown, Job, Round
from hybridsnn.jit import clock
from hybridsnn.units.base import Unit

LEAST_OPS = 32
_MOST_FIRST_OPS = 40_000
_LAST_TO_GROW = 4  # later nodes are like this one
_USUAL_ROUNDS = 3  # a time budget is first shared out among this many
_THINNEST_SHARE = 0.3  # of its usual effort: below this, fewer rounds do better
_HOPELESS_SHARE = 0.1
_FIRST_NODE_TRIES = 4
_FULL_AUGMENTATION_EPOCHS = 30


class Planner:
    """Node m aims for m^1.8 times the operations of the first, and gets m^0.6 times its effort."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._raw = Feed(job.training)
        sample = self._raw.read(np.arange(0, len(self._raw), max(1, len(self._raw) // 257)))
        n_spikes = float(sample.fired.sum(axis=1).mean())
        self.first_ops = min(
            16 * n_spikes + 40 * job.training.n_classes, _MOST_FIRST_OPS, 0.6 * job.max_ops
        )
        self.row_effort = self._raw.effort + 1e-9 * (700 + 0.35 * self.first_ops)
        n_rows = len(job.training)
        self._first_effort = self.row_effort * n_rows * min(max(6000 / math.sqrt(n_rows), 8), 150)
        self._variants = job.unit.variants(sample.layout)
        self.pace = 1.0  # real seconds per nominal one, as last measured
        self.at_once = job.n_workers  # candidates that train side by side

    def means(self) -> dict[str, Any]:
        """Return what each `Task` may use of the machine."""
        return {}

    def time_left(self) -> float:
        """Return the seconds that training may still take."""
        finishing = self.pace * (0.02 + 2.5 * self.row_effort * len(self._job.validation))
        return 0.98 * (self._job.deadline - clock()) - finishing

    def epochs(self, effort: float) -> float:
        """Return roughly how many passes over the training rows `effort` buys."""
        return effort / self.row_effort / len(self._job.training)

    def temper(self, augmentation: Augmentation | None, effort: float) -> Augmentation | None:
        """Weaken augmentation for a short training, which has too little time to learn from it."""
        factor = math.sqrt(self.epochs(effort) / _FULL_AUGMENTATION_EPOCHS)
        return augmentation and augmentation.scaled(min(factor, 1))

    def next_round(self, grown: Grown, history: Sequence[Round]) -> list[Brief]:
        """Return the round's pool, or nothing if a budget is used up."""
        job = self._job
        rounds_left = (job.max_rounds or math.inf) - len(history)
        if grown.nodes and rounds_left < 1:
            return []
        if not grown.nodes and len(history) == _FIRST_NODE_TRIES:
            raise InputError(self._why_no_node(history))
        if (
            grown.nodes
            and all(tried.ops > job.max_ops for tried in history[-1].candidates)
            and grown.nodes[0].hard
        ):
            return []
        return self._briefs(grown, history, rounds_left)

    def _briefs(self, grown: Grown, history: Sequence[Round], rounds_left: float) -> list[Brief]:
        job, number = self._job, len(grown.nodes) + 1
        if history:
            waves = math.ceil(len(history[-1].candidates) / job.n_workers)
            self.pace = history[-1].seconds / (history[-1].effort * waves)
        pool = self._pool(grown, history)
        n_planned = int(max(1, min(_USUAL_ROUNDS - len(grown.nodes), rounds_left)))
        efforts = [
            self._first_effort * min(m, _LAST_TO_GROW) ** 0.6
            for m in range(number, number + n_planned)
        ]
        seconds = self.time_left()
        if grown.nodes:  # The sample weights need a pass over the training rows first.
            seconds -= self.pace * self.row_effort * len(job.training) * number / job.n_workers
        affordable = seconds / self.pace
        if sum(efforts) * math.ceil(len(pool) / job.n_workers) > affordable:
            pool = pool[: job.n_workers]
            while len(efforts) > 1 and affordable < _THINNEST_SHARE * sum(efforts):
                efforts.pop()
            if grown.nodes and affordable < _HOPELESS_SHARE * efforts[0]:
                return []
        seconds = max(seconds, 0.02) / math.ceil(len(pool) / job.n_workers)
        # The last planned round asks for a little too much, and lets the clock end it on time.
        share = min(max(affordable, 0.02) / sum(efforts) * (1.2 if len(efforts) == 1 else 1), 1)
        ops = self._ops(grown, history, is_last=len(efforts) == 1)
        if ops < LEAST_OPS and grown.nodes:
            return []
        return [Brief(parent, unit, ops, share * efforts[0], seconds) for parent, unit in pool]

    def _ops(self, grown: Grown, history: Sequence[Round], is_last: bool) -> float:
        job = self._job
        if not grown.nodes:  # Any history is of first nodes that came out too costly.
            ops = min(2 * self.first_ops, 0.9 * job.max_ops) if is_last else self.first_ops
            return ops * 0.6 ** len(history)
        usual = self.first_ops * min(len(grown.nodes) + 1, _LAST_TO_GROW) ** 1.8
        return min(usual, self.room(grown))

    def room(self, grown: Grown) -> float:
        """Return the most operations that a further node may take."""
        job = self._job
        if not grown.nodes:
            return job.max_ops
        if job.early_exit and not grown.nodes[0].hard:  # Hard votes are charged in full.
            # A node can be ten times the spare budget if few rows reach it.
            return 10 * (job.max_ops - grown.nodes[0].ops)
        return 0.85 * (job.max_ops - grown.ops)

    def _pool(self, grown: Grown, history: Sequence[Round]) -> list[tuple[int | None, Unit]]:
        """Return the (parent, unit) pairs, most promising first."""
        job = self._job
        tried = sorted(history[0].candidates, key=lambda past: past.objective) if history else []
        variants = [past.unit for past in tried]
        variants += [unit for unit in self._variants if unit not in variants]
        raw: list[tuple[int | None, Unit]] = [(None, unit) for unit in variants]
        parents = [] if job.flat else range(len(grown.nodes))
        children: list[tuple[int | None, Unit]] = [(p, variants[0]) for p in reversed(parents)]
        # A large node is a better base for a child than the small first one.
        if len(children) > 1 and job.pool_size != 1:
            return (children[:1] + raw[:1] + children[1:] + raw[1:])[: job.pool_size]
        return (raw[:1] + children + raw[1:])[: job.pool_size]

    def _why_no_node(self, history: Sequence[Round]) -> str:
        least = min(past.ops for tried in history for past in tried.candidates)
        if math.isfinite(self._job.max_ops):
            return f"max_ops is too low for this unit, whose smallest node took {least:,.0f}."
        return "No candidate did better than chance."
