"""The `LIF` unit: its settings, and the schedule on which a candidate trains."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from hybridsnn.errors import check_choice, check_number
from hybridsnn.spikes import Currents, Trains
from hybridsnn.units.base import Task, Unit
from hybridsnn.units.lif.learner import Learner
from hybridsnn.units.lif.network import MOST_STEADY_STEPS, NEURONS_PER_TILE, LIFNetwork, stimulus

_WARM_UP = 0.05
_USUAL_RATE = 0.15  # spikes per neuron and step


@dataclass
class LIF(Unit, name="lif"):
    """A dense layer of leaky integrate-and-fire neurons that share a learned leak.

    Parameters
    ----------
    neurons : "auto" or int
        Rounded up to a multiple of 32. "auto" is 128, or 256 from 10,000 rows.
    recurrent : "auto" or bool
        Whether the layer hears its own spikes of the step before. "auto" does for series.
    steps : int
        For how many steps an image or a table's row is held as a current.
    epochs : "auto" or int
        "auto" falls with the number of rows, from 150 to 5.
    batch : "auto" or int
    learning_rate : float
        Peak step of Adam, relative to the scale of each weight.
    """

    reads_time: ClassVar[bool] = True

    neurons: int | Literal["auto"] = "auto"
    recurrent: bool | Literal["auto"] = "auto"
    steps: int = 8
    epochs: int | Literal["auto"] = "auto"
    batch: int | Literal["auto"] = "auto"
    learning_rate: float = 0.06

    def __post_init__(self) -> None:
        check_number("neurons", self.neurons, at_most=8192, whole=True, also=["auto"])
        check_choice("recurrent", self.recurrent, ("auto", True, False))
        check_number("steps", self.steps, at_most=MOST_STEADY_STEPS, whole=True)
        for name in "epochs", "batch":
            check_number(name, getattr(self, name), whole=True, also=["auto"])
        check_number("learning_rate", self.learning_rate, at_most=1)

    def _neurons(self, task: Task, events: float, steps: int, recurrent: bool) -> int:
        if self.neurons != "auto":
            return -(-self.neurons // NEURONS_PER_TILE) * NEURONS_PER_TILE
        n = 128 if len(task.source) < 10_000 else 256
        while (
            n > NEURONS_PER_TILE
            and n * (events + _USUAL_RATE * steps * (n * recurrent + task.n_classes))
            > 0.8 * task.most_ops
        ):
            n -= NEURONS_PER_TILE
        return n

    def train(self, task: Task) -> LIFNetwork:
        source, rng, n_rows = task.source, np.random.default_rng(task.seed), len(task.source)
        spikes = source.read(rng.permutation(n_rows)[:128])
        sample, steady = stimulus(spikes), not isinstance(spikes, Trains)
        steps = self.steps if steady else sample.shape[1]
        recurrent = not (steady or source.networks) if self.recurrent == "auto" else self.recurrent
        n = self._neurons(task, np.count_nonzero(sample) / len(sample), steps, recurrent)
        learner = Learner(sample, steady, steps, n, recurrent, task.n_classes, rng)

        epochs = np.clip(3000 / math.sqrt(n_rows), 5, 150) if self.epochs == "auto" else self.epochs
        batch = (
            4 * round(np.clip(math.sqrt(n_rows) / 6, 2, 16)) if self.batch == "auto" else self.batch
        )
        batches = task.batches(batch, rng, resample=True)
        for done in task.schedule(math.ceil(epochs * n_rows / batch)):
            rows, _ = next(batches)
            rate = self.learning_rate * min(done / _WARM_UP, (1.001 - done) / (1 - _WARM_UP))
            learner.learn(stimulus(source.read(rows, rng)), task.labels[rows], rate)
        weights, bias, readout, offsets, leak = learner.values
        currents = steady or isinstance(spikes, Currents)
        return LIFNetwork(
            weights,
            bias,
            readout,
            offsets,
            float(leak[0]),
            sample.shape[2],
            steady,
            currents,
            steps,
        )
