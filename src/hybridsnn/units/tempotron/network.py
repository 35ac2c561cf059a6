"""A trained layer of tempotrons, with an equal group of neurons for each class."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hybridsnn.arrays import F32, I64, aligned_zeros, frozen_copy, read_only
from hybridsnn.cost import Counts
from hybridsnn.spikes import WINDOW_END, Layout, Signal, Spikes
from hybridsnn.units.base import Network, Response
from hybridsnn.units.tempotron.kernels import TILE, Membrane, membrane, respond


@dataclass(frozen=True, eq=False)
class TempotronNetwork(Network, name="tempotron"):
    """The group with the most firing neurons wins; of equals, that with the higher mean peak."""

    weights: F32  # (inputs, neurons); a class's neurons are side by side
    n_classes: int
    tau_m: float  # milliseconds, like the next two
    tau_s: float
    window: float  # how long the encoders' window, z = 1 to 5, lasts

    def __post_init__(self) -> None:
        weights = frozen_copy("weights", self.weights, np.float32, (-1, -1))
        if not weights.size or self.n_classes < 1 or weights.shape[1] % self.n_classes:
            raise ValueError("The neurons do not form an equal group for each class.")
        if not (0 < self.tau_s < self.tau_m < math.inf and 0 < self.window < math.inf):
            raise ValueError("The time constants must satisfy tau_m > tau_s > 0.")
        self._set(weights=weights)

    @cached_property
    def membrane(self) -> Membrane:
        """The constants, as kernels take them."""
        return membrane(self.tau_m, self.tau_s, self.window / math.log(WINDOW_END))

    def padded_weights(self) -> F32:
        """Return a copy of the weights, filled up to whole vectors with idle neurons."""
        n_inputs, n_neurons = self.weights.shape
        padded: F32 = aligned_zeros((n_inputs, -(-n_neurons // TILE) * TILE))
        padded[:, :n_neurons] = self.weights
        return padded

    @cached_property
    def _padded(self) -> F32:
        return self.padded_weights()

    @cached_property
    def _fan_out(self) -> I64:
        return np.asarray(np.count_nonzero(self.weights, axis=1))

    def run(self, spikes: Signal) -> Response:
        n_inputs, n_neurons = self.weights.shape
        if spikes.z.shape[1] != n_inputs:
            raise ValueError(f"The layer has {n_inputs} inputs, not {spikes.z.shape[1]}.")
        z, peaks = np.empty((2, len(spikes), n_neurons), np.float32)
        respond(self.membrane, self._padded, read_only(spikes.z), z, peaks)
        groups = len(z), self.n_classes, n_neurons // self.n_classes
        mean_peaks = peaks.reshape(groups).mean(axis=2)
        # The second term is below 1, so it only breaks ties.
        scores = (z < np.inf).reshape(groups).sum(axis=2) + mean_peaks / (1 + mean_peaks)
        layout = Layout(1, 1, n_neurons, latest=math.inf)
        return Response(scores.astype(np.float32), Spikes(z, layout))

    def count(self, spikes: Signal, response: Response) -> Counts:
        return Counts(
            synaptic_ops=spikes.fired @ self._fan_out,
            neuron_updates=spikes.fired.sum(axis=1) * self.weights.shape[1],
            spikes=response.spikes.fired.sum(axis=1),
        )

    @property
    def worst_case(self) -> Counts:
        return Counts(
            self.parameters, neuron_updates=self.weights.size, spikes=self.weights.shape[1]
        )

    @property
    def parameters(self) -> int:
        return int(self._fan_out.sum())

    def __str__(self) -> str:
        return f"{self.weights.shape[1]} tempotrons"
