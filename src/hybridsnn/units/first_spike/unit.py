"""The `FirstSpike` unit: its settings, and the schedule on which a candidate trains."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from hybridsnn.arrays import F64
from hybridsnn.errors import InputError, check_choice, check_number
from hybridsnn.spikes import Layout
from hybridsnn.units.base import Task, Unit
from hybridsnn.units.first_spike.effort import training_effort
from hybridsnn.units.first_spike.learner import Learner
from hybridsnn.units.first_spike.network import FirstSpikeNetwork
from hybridsnn.units.first_spike.wiring import Wiring, wire

_SURPLUS = 3.5  # a candidate starts with this many times the operations that pruning leaves
_WARM_UP = 0.1  # shares of training, as is the next
_PRUNE_FROM, _PRUNE_TO = 0.1, 0.65
_CHECKS, _CHECKS_PER_PRUNING = 36, 3
_MOST_FOR_REFERENCE = 0.3  # of the operations: its synapses, one per neuron, are never pruned
_USUAL_STEPS = 5000
_LOCAL_SHARE, _LOCAL_INPUTS = 0.4, 220


def _local_field(layout: Layout) -> float:
    """Return the share of a side that a local field spans: less where places hold many channels."""
    side = math.sqrt(_LOCAL_INPUTS / layout.depth)
    return min(_LOCAL_SHARE, side / max(layout.height, layout.width))


def _allowed_ops(done: float, dense: float, goal: float) -> float:
    """Fall from `dense` to `goal` along a cubic. After that, only correct a drift in firing."""
    left = min((_PRUNE_TO - done) / (_PRUNE_TO - _PRUNE_FROM), 1)
    return goal + max(dense - goal, 0) * left**3 if left > 0 else goal * (1.03 if done > 0.8 else 1)


@dataclass
class FirstSpike(Unit, name="first-spike"):
    """A layer of neurons that fire at most once, read out by how early they fire.

    Parameters
    ----------
    neurons : "auto" or int
        Hidden neurons per node, rounded to 16 per field. "auto" follows the round's operations.
        With a number, pruning stops at 1 / 3.5 of the operations, even if the round asks for less.
    field : "auto" or float
        The share of each side of an image that one neuron sees; 1 is all of it. With "auto", local
        and whole-image candidates compete.
    epochs : "auto" or int
        Passes over the training rows for each candidate. "auto" follows the round's effort.
    learning_rate : float
        Peak step of Adam, relative to the scale of each weight.
    weight_decay : float
        Shrinking of the weights per step, relative to the learning rate.
    prune : bool
        Whether to remove synapses during training, down to the round's operations.
    """

    neurons: int | Literal["auto"] = "auto"
    field: float | Literal["auto"] = "auto"
    epochs: int | Literal["auto"] = "auto"
    learning_rate: float = 0.08
    weight_decay: float = 0.004
    prune: bool = True

    def __post_init__(self) -> None:
        check_number("neurons", self.neurons, at_most=65536, whole=True, also=["auto"])
        check_number("field", self.field, at_most=1, also=["auto"])
        check_number("epochs", self.epochs, whole=True, also=["auto"])
        check_number("learning_rate", self.learning_rate, at_most=1)
        check_number("weight_decay", self.weight_decay, at_most=1)
        check_choice("prune", self.prune, (True, False))

    def variants(self, layout: Layout) -> list[FirstSpike]:
        if max(layout.height, layout.width) > 3 and self.field == "auto":
            return [replace(self, field=_local_field(layout)), replace(self, field=1.0)]
        if layout.n_channels == layout.depth and self.epochs == "auto":
            # For noisy labels, which a long training would learn by heart.
            return [self, replace(self, epochs=15, weight_decay=min(8 * self.weight_decay, 1))]
        return [self]

    def train(self, task: Task) -> FirstSpikeNetwork:
        source, rng = task.source, np.random.default_rng(task.seed)
        if not math.isfinite(source.layout.latest):
            raise InputError("FirstSpike needs input spikes that end by a known time.")
        chunk = source.chunk // 2
        sample = source.read(rng.choice(len(source), min(len(source), max(chunk, 256)), False))
        rates = sample.fired.mean(axis=0)
        wiring = wire(
            source.layout,
            rates,
            task.n_classes,
            ops=_SURPLUS * task.ops,
            share=_local_field(source.layout) if self.field == "auto" else self.field,
            most_neurons=_MOST_FOR_REFERENCE * task.ops,
            neurons=None if self.neurons == "auto" else self.neurons,
        )
        batch, n_rows = self._pace(task, wiring, rates)
        chunk = batch * max(1, min(chunk, n_rows // _CHECKS) // batch)
        learner = Learner(wiring, sample, task.n_classes, batch, self.weight_decay, rng)

        draws, checks = task.batches(chunk, rng, resample=True), 0
        dense = learner.ops()
        goal = task.ops if self.neurons == "auto" else max(task.ops, dense / _SURPLUS)
        for done in task.schedule(max(_CHECKS, n_rows // chunk)):
            rows, _ = next(draws)
            rate = self.learning_rate * min(done / _WARM_UP, (1.001 - done) / (1 - _WARM_UP))
            learner.learn(source.read(rows, rng), task.labels[rows], rate)
            due = int(_CHECKS * done)
            if self.prune and due > checks:
                learner.note_sensitivity()
                if due // _CHECKS_PER_PRUNING > checks // _CHECKS_PER_PRUNING:
                    learner.prune(_allowed_ops(done, dense, goal))
                checks = due
        return learner.freeze()

    def _pace(self, task: Task, wiring: Wiring, rates: F64) -> tuple[int, int]:
        """Return the batch size, and the number of rows to present."""

        def affordable(batch: int) -> int:
            if self.epochs != "auto":
                return self.epochs * len(task.source)
            own = training_effort(wiring.fields, wiring.width, rates, task.n_classes, batch)
            return int(task.effort / (task.source.effort + own))

        batch = min(max(2 ** round(math.log2(1 + affordable(128) / _USUAL_STEPS)), 32), 256)
        return batch, affordable(batch)
