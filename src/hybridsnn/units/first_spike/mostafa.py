"""The `Mostafa` unit: first-spike networks trained as in Mostafa (2017), on the same kernels."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from hybridsnn.arrays import F64, I64
from hybridsnn.errors import check_choice, check_number
from hybridsnn.units.base import Task, Unit
from hybridsnn.units.first_spike.spiking_network import MostafaNetwork
from hybridsnn.units.first_spike.stage import Stage, add_loss_gradients

_WARM_UP = 0.05
_RECHECKED = 0.1  # the chance that a row is shown although it was skipped last time
_OUTPUT_RATE = 0.1  # of the hidden layers' learning rate


@dataclass
class Mostafa(Unit, name="mostafa"):
    """A dense network of first-spike neurons with a spiking output layer and no deadline.

    Parameters
    ----------
    neurons : int
        In each hidden layer.
    hidden_layers : int
    epochs : int
    batch : int
    learning_rate : float
        Peak step of Adam, relative to the largest starting weight; a tenth of it for the outputs.
    weight_sum_cost : float
        Factor of the sum over neurons of max(0, 1 - their weights' sum), which keeps them firing.
    l2 : float
        Factor of the sum of squared weights.
    max_gradient : float
        The most that a layer's gradient norm, divided by its number of inputs, may be.
    reference : bool
        Whether each neuron also has a synapse from a spike at t = 0, which acts as a bias.
    resample : bool
        Whether rows are drawn as often as their boosting weights say, and not evenly with the
        weights in the loss. The expected gradient is the same.
    least_weight : float
        A floor under the boosting weights, whose mean is 1. Late rounds leave most rows next to no
        weight, and a short training then never learns them. The paper has no floor: 0.
    skip_below : float
        A row whose weight times error is at most this gives no gradient, and is then shown only one
        time in ten. The paper skips nothing: 0.
    """

    neurons: int = 800
    hidden_layers: int = 1
    epochs: int = 6
    batch: int = 64
    learning_rate: float = 0.6
    weight_sum_cost: float = 100.0
    l2: float = 0.0
    max_gradient: float = 10.0
    reference: bool = True
    resample: bool = True
    least_weight: float = 0.5
    skip_below: float = 0.01

    def __post_init__(self) -> None:
        for name in "neurons", "hidden_layers", "epochs", "batch":
            check_number(name, getattr(self, name), whole=True)
        for name in "learning_rate", "max_gradient":
            check_number(name, getattr(self, name))
        for name in "weight_sum_cost", "l2", "least_weight", "skip_below":
            check_number(name, getattr(self, name), also=[0])
        for name in "reference", "resample":
            check_choice(name, getattr(self, name), (True, False))

    def train(self, task: Task) -> MostafaNetwork:
        source, rng = task.source, np.random.default_rng(task.seed)
        sizes = source.layout.n_channels, *[self.neurons] * self.hidden_layers, task.n_classes
        fired = source.read(np.linspace(0, len(source) - 1, 200, dtype=np.int64)).fired
        stages = [Stage(sizes[0], sizes[1], self.reference, rng, max(fired.mean(), 1 / sizes[0]))]
        stages += [Stage(*shape, self.reference, rng) for shape in pairwise(sizes[1:])]
        if isinstance(task.start, MostafaNetwork):
            _inherit(stages, task.start)
        batch = min(self.batch, len(source))
        floored = task.weights.clip(min=self.least_weight)
        batches = replace(task, weights=floored / floored.mean()).batches(batch, rng, self.resample)
        settled, n_steps = np.zeros(len(source), np.bool_), 0
        waiting: list[tuple[I64, F64]] = []
        for done in task.schedule(self.epochs * len(source) // batch):
            rows, weights = next(batches)
            shown = ~settled[rows] | (rng.random(batch) < _RECHECKED)
            waiting.append((rows[shown], weights[shown]))
            if sum(len(part) for part, _ in waiting) < 0.75 * batch and done < 1:
                continue
            rows, weights = map(np.concatenate, zip(*waiting, strict=True))
            waiting, n_steps = [], n_steps + 1
            if not rows.size:
                break
            settled[rows] = add_loss_gradients(
                stages, source.read(rows, rng), task.labels[rows], weights, self.skip_below
            )
            rate = self.learning_rate * min(done / _WARM_UP, (1.01 - done) / (1 - _WARM_UP))
            for stage in stages:
                stage.regularise(self.weight_sum_cost, self.l2, self.max_gradient)
                stage.step(rate * (_OUTPUT_RATE if stage is stages[-1] else 1), n_steps)
        return MostafaNetwork(tuple(stage.freeze() for stage in stages), task.n_classes)


def _inherit(stages: list[Stage], start: MostafaNetwork) -> None:
    if [s.synapses.weights.shape for s in stages] == [
        layer.weights.shape for layer in start.layers
    ]:
        for stage, layer in zip(stages, start.layers, strict=True):
            stage.start_from(np.vstack([layer.weights, layer.reference_weights]))
