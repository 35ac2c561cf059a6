"""The `FirstSpike` unit: its settings, and the schedule on which a candidate trains."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from hybridsnn.arrays import F64
from hybridsnn.errors import InputError, check_choice, check_number
from hybridsnn.spikes import Layout
from hybridsnn.threads import chunk_rows
from hybridsnn.units.base import Task, Unit
from hybridsnn.units.first_spike.learner import Learner
from hybridsnn.units.first_spike.network import FirstSpikeNetwork
from hybridsnn.units.first_spike.wiring import Wiring, wire

_SURPLUS = 3.5  # a candidate starts with this many times the operations that pruning leaves
_WARM_UP = 0.1  # shares of training, as is the next
_PRUNE_FROM, _PRUNE_TO = 0.1, 0.65
_PRUNINGS = 12
_FEWEST_CHUNKS = 32  # the learning rate changes between chunks
_LOCAL_FIELD = 0.4


@dataclass
class FirstSpike(Unit, name="first-spike"):
    """A layer of neurons that fire at most once, read out by how early they fire.

    Parameters
    ----------
    neurons : "auto" or int
        Hidden neurons per node, rounded to 16 per field. "auto" follows the round's operations.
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
        if self.field != "auto":
            return [self]
        if max(layout.height, layout.width) > 3:
            return [replace(self, field=_LOCAL_FIELD), replace(self, field=1.0)]
        return [self, replace(self, weight_decay=min(8 * self.weight_decay, 1))]

    def train(self, task: Task) -> FirstSpikeNetwork:
        source, rng = task.source, np.random.default_rng(task.seed)
        if not math.isfinite(source.layout.latest):
            raise InputError("FirstSpike needs input spikes that end by a known time.")
        chunk = chunk_rows(2 * source.layout.n_channels)
        sample = source.read(rng.choice(len(source), min(len(source), max(chunk, 256)), False))
        rates = sample.fired.mean(axis=0)
        wiring = wire(
            source.layout,
            rates,
            task.n_classes,
            ops=_SURPLUS * task.ops,
            share=_LOCAL_FIELD if self.field == "auto" else self.field,
            neurons=None if self.neurons == "auto" else self.neurons,
        )
        batch, n_rows = self._pace(task, wiring, rates)
        chunk = batch * max(1, min(chunk, n_rows // _FEWEST_CHUNKS) // batch)
        learner = Learner(wiring, sample, task.n_classes, batch, self.weight_decay, rng)

        draws, prunings, surplus = task.draw_rows(chunk, rng), 0, 0.0
        for done in task.schedule(max(_FEWEST_CHUNKS, n_rows // chunk)):
            rows = next(draws)
            rate = self.learning_rate * min(done / _WARM_UP, (1.001 - done) / (1 - _WARM_UP))
            learner.learn(source.read(rows, rng), task.labels[rows], rate)
            # Pruning goes on to the end, as the firing rates drift after the cubic schedule.
            due = int(_PRUNINGS * done)
            if self.prune and due > prunings and done > _PRUNE_FROM:
                surplus = surplus or max(learner.ops() - task.ops, 1)
                left = max(0.0, (_PRUNE_TO - done) / (_PRUNE_TO - _PRUNE_FROM))
                learner.prune(task.ops * (1.03 if done > 0.8 else 1) + surplus * left**3)
                prunings = due
        return learner.freeze()

    def _pace(self, task: Task, wiring: Wiring, rates: F64) -> tuple[int, int]:
        """Return the batch size, and the number of rows to present."""
        n_fields, width = len(wiring.fields), wiring.width
        events = rates[wiring.fields].sum()
        # Nominal nanoseconds, fitted to timings so that a round's candidates finish together.
        per_step = 0.35 * width * (wiring.fields.size + n_fields * task.n_classes)
        per_row = (
            1e9 * task.source.effort
            + 100
            + 0.2 * wiring.fields.size
            + events * (0.6 + 0.028 * width)
            + n_fields * width * (0.15 + 0.02 * task.n_classes)
        )
        if self.epochs == "auto":
            rough = 1e9 * task.effort / (per_row + per_step / 128)
        else:
            rough = self.epochs * len(task.source)
        batch = min(max(2 ** round(math.log2(max(rough, 1) / 5000)), 32), 256)
        if self.epochs == "auto":
            return batch, int(1e9 * task.effort / (per_row + per_step / batch))
        return batch, int(rough)
