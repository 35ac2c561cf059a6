"""A trained dense LIF layer, with a readout of its firing rates that does not spike."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hybridsnn.arrays import F32, I8, I64, frozen_copy, read_only
from hybridsnn.cost import Counts
from hybridsnn.spikes import ENDED, Layout, Signal, Trains
from hybridsnn.units.base import Network, Response
from hybridsnn.units.lif.kernels import Parameters, respond

NEURONS_PER_TILE = 32
MOST_STEADY_STEPS = 1000


def stimulus(spikes: Signal) -> I8:
    """Return (rows, steps, channels); for input without time, one step of half its levels."""
    if isinstance(spikes, Trains):
        return read_only(spikes.values)
    return read_only((spikes.levels >> 1).view(np.int8)[:, np.newaxis])


@dataclass(frozen=True, eq=False)
class LIFNetwork(Network, name="lif"):
    """The first five fields are as in `kernels.Parameters`. Children read the layer's spikes."""

    weights: F32
    bias: F32
    readout: F32
    offsets: F32
    leak: float
    n_inputs: int
    steady: bool  # whether the input has no time, and is held for `steps` steps
    currents: bool  # whether the input multiplies the weights, and is not a count of spikes
    steps: int  # for input with time, the longest in training, which only `worst_case` reads

    def __post_init__(self) -> None:
        weights = frozen_copy("weights", self.weights, np.float32, (-1, -1))
        n = weights.shape[1]
        if (
            not n
            or n % NEURONS_PER_TILE
            or self.n_inputs < 1
            or len(weights) - self.n_inputs not in (0, n)
        ):
            raise ValueError(f"Weights of shape {weights.shape} do not make a layer.")
        if (
            not 0 <= self.leak <= 1
            or self.steps < 1
            or (self.steady and self.steps > MOST_STEADY_STEPS)
        ):
            raise ValueError("The leak must be from 0 to 1, and the number of steps usable.")
        readout = frozen_copy("readout", self.readout, np.float32, (-1, n))
        self._set(
            weights=weights,
            bias=frozen_copy("bias", self.bias, np.float32, (n,)),
            readout=readout,
            offsets=frozen_copy("offsets", self.offsets, np.float32, (len(readout),)),
        )

    @cached_property
    def _parameters(self) -> Parameters:
        leak = read_only(np.array([self.leak], np.float32))
        return Parameters(self.weights, self.bias, self.readout, self.offsets, leak)

    def run(self, spikes: Signal) -> Response:
        x, n = stimulus(spikes), len(self.bias)
        if x.shape[2] != self.n_inputs or isinstance(spikes, Trains) == self.steady:
            raise ValueError("The input is not of the kind that the layer was trained on.")
        trains = np.full((len(x), self.steps if self.steady else x.shape[1], n), ENDED, np.int8)
        scores = np.empty((len(x), len(self.offsets)), np.float32)
        respond(self._parameters, x, bool(self.steady), trains, scores)
        return Response(scores, Trains(trains, Layout(1, 1, n)))

    @cached_property
    def _fan_outs(self) -> tuple[I64, I64, I64]:
        """The synapses of each input, and of each neuron to the layer and to the readout."""
        own = np.zeros(self.n_inputs + len(self.bias), np.int64)
        own[: len(self.weights)] = np.count_nonzero(self.weights, axis=1)
        return own[: self.n_inputs], own[self.n_inputs :], np.count_nonzero(self.readout, axis=0)

    def _counts(self, inputs: I64, fired: I64, last: I64, lengths: I64) -> Counts:
        """From each input's events, each neuron's spikes, those of the last step, and the steps."""
        forward, recurrent, outward = self._fan_outs
        fed, ops = inputs @ forward, (fired - last) @ recurrent + fired @ outward
        updates = lengths * (len(self.bias) + len(self.offsets))
        return Counts(
            ops + fed * (not self.currents), fed * self.currents, updates, fired.sum(axis=-1)
        )

    def count(self, spikes: Signal, response: Response) -> Counts:
        x, trains = stimulus(spikes), response.spikes.values
        lengths = (trains[:, :, 0] != ENDED).sum(axis=1)
        inputs = np.where(x == ENDED, 0, x != 0 if self.currents else abs(x)).sum(axis=1)
        last = trains[np.arange(len(x)), lengths - 1] > 0
        return self._counts(inputs, (trains > 0).sum(axis=1), last, lengths)

    @cached_property
    def worst_case(self) -> Counts:
        inputs, ones = (
            np.full(self.n_inputs, 1 if self.steady else self.steps),
            np.ones(len(self.bias), np.int64),
        )
        return Counts(
            *map(int, self._counts(inputs, self.steps * ones, ones, np.array(self.steps)))
        )

    @property
    def parameters(self) -> int:
        arrays = self.weights, self.bias, self.readout, self.offsets
        return sum(int(np.count_nonzero(own)) for own in arrays)

    @property
    def dense_weights(self) -> int:
        return self.weights.size + self.readout.size

    def __str__(self) -> str:
        kind = "recurrent LIF" if len(self.weights) > self.n_inputs else "LIF"
        return f"{len(self.bias):,} {kind} neurons, leak {self.leak:.2f}"
