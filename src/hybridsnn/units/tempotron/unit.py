"""The `Tempotron` unit: its settings and training."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from hybridsnn.arrays import read_only
from hybridsnn.errors import InputError, check_choice, check_number
from hybridsnn.units.base import Task, Unit
from hybridsnn.units.tempotron.kernels import learn
from hybridsnn.units.tempotron.network import TempotronNetwork

_MOST_WEIGHT = 10  # a boosting weight can approach the number of rows
_ROWS_AT_ONCE = 256


@dataclass
class Tempotron(Unit, name="tempotron"):
    """One layer of leaky neurons, each of which learns to fire for one class and no other.

    Parameters
    ----------
    group : "auto" or int
        Neurons per class. "auto" is 40 for two classes and 12 otherwise, as in Shen et al.
    epochs : int
    learning_rate : float
        The first step for a row of weight 1. Steps fall linearly to 0 over a candidate's training.
    tau_m, tau_s : float
        The membrane and synaptic time constants, in milliseconds.
    window : float
        The milliseconds over which an encoder's spikes are spread.
    shunting : bool
        Whether learning ignores the inputs that follow a neuron's spike.
    resample : bool
        Whether rows are drawn as often as their boosting weights say, and not evenly with the
        weights in the steps, capped at 10.
    """

    group: int | Literal["auto"] = "auto"
    epochs: int = 5
    learning_rate: float = 5e-3
    tau_m: float = 15.0
    tau_s: float = 3.75
    window: float = 100.0
    shunting: bool = True
    resample: bool = False

    def __post_init__(self) -> None:
        check_number("group", self.group, whole=True, also=["auto"])
        check_number("epochs", self.epochs, whole=True)
        for name in "learning_rate", "tau_m", "tau_s", "window":
            check_number(name, getattr(self, name))
        if self.tau_m < 1.01 * self.tau_s:
            raise InputError(
                f"tau_m must be at least 1% above tau_s; got {self.tau_m}, {self.tau_s}."
            )
        for name in "shunting", "resample":
            check_choice(name, getattr(self, name), (True, False))

    def train(self, task: Task) -> TempotronNetwork:
        source, rng = task.source, np.random.default_rng(task.seed)
        group = (40 if task.n_classes == 2 else 12) if self.group == "auto" else self.group
        classes = np.arange(task.n_classes).repeat(group)
        start = rng.normal(0, 0.01, (source.layout.n_channels, len(classes))).astype(np.float32)
        if isinstance(task.start, TempotronNetwork) and task.start.weights.shape == start.shape:
            start = task.start.weights
        network = TempotronNetwork(start, task.n_classes, self.tau_m, self.tau_s, self.window)
        weights, size = network.padded_weights(), min(_ROWS_AT_ONCE, len(source))
        batches, n_steps = (
            task.batches(size, rng, self.resample),
            -(-self.epochs * len(source) // size),
        )
        for done in task.schedule(n_steps):
            rows, shares = next(batches)
            steps = self.learning_rate * (1 - done + 1 / n_steps) * shares.clip(max=_MOST_WEIGHT)
            z = read_only(source.read(rows, rng).z)
            learn(
                network.membrane, weights, z, task.labels[rows], steps, classes, bool(self.shunting)
            )
        return replace(network, weights=weights[:, : len(classes)])
