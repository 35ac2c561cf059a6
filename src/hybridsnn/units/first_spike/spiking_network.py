"""Mostafa's trained network: first-spike layers all the way, with the earliest output winning."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from hybridsnn.arrays import F32, Array
from hybridsnn.cost import Counts
from hybridsnn.registry import unpack_layers
from hybridsnn.spikes import Layout, Signal, Spikes
from hybridsnn.units.base import Network, Response
from hybridsnn.units.first_spike.layer import Layer

SILENT_OUTPUT = 1e5  # the z that stands for silence in scores and in the loss


def live_spikes(z: F32, size: int) -> Spikes:
    """Return a layer's spikes without the unused neurons that fill its last vector."""
    return Spikes(z[:, :size], Layout(1, 1, size, latest=math.inf))


@dataclass(frozen=True, eq=False)
class MostafaNetwork(Network, name="mostafa"):
    """A class scores -z of its output spike. Children read the last hidden layer."""

    layers: tuple[Layer, ...]
    n_classes: int

    def __post_init__(self) -> None:
        room = [len(layer.reference_weights) for layer in self.layers]
        if len(room) < 2 or not all(0 < n <= r for n, r in zip(self._sizes, room, strict=True)):
            raise ValueError("The layers do not fit together.")

    @cached_property
    def _sizes(self) -> list[int]:
        return [*(layer.n_inputs for layer in self.layers[1:]), self.n_classes]

    def _fire(self, spikes: Signal, stop: int | None = None) -> list[Signal]:
        """Return `spikes`, then those of each layer before `stop`."""
        stages = [spikes]
        for layer, size in zip(self.layers[:stop], self._sizes[:stop], strict=True):
            stages.append(live_spikes(layer.fire(stages[-1]), size))
        return stages

    def run(self, spikes: Signal) -> Response:
        *_, hidden, output = self._fire(spikes)
        return Response(-np.minimum(output.z, SILENT_OUTPUT), hidden)

    def count(self, spikes: Signal, response: Response) -> Counts:
        stages = [*self._fire(spikes, stop=len(self.layers) - 2), response.spikes]
        ops = sum(layer.synaptic_ops(s) for layer, s in zip(self.layers, stages, strict=True))
        n_spikes = (response.scores > -SILENT_OUTPUT).sum(axis=1) + self._n_references
        n_spikes += sum(hidden.fired.sum(axis=1) for hidden in stages[1:])
        return Counts(ops, 0, sum(self._sizes), n_spikes, ops)

    @property
    def _n_references(self) -> int:
        return sum(layer.n_referenced > 0 for layer in self.layers)

    @property
    def worst_case(self) -> Counts:
        n_neurons = sum(self._sizes)
        return Counts(
            self.parameters, 0, n_neurons, n_neurons + self._n_references, self.parameters
        )

    @property
    def parameters(self) -> int:
        return sum(layer.parameters for layer in self.layers)

    @property
    def dense_weights(self) -> int:
        return sum(a.n_inputs * size for a, size in zip(self.layers, self._sizes, strict=True))

    def __str__(self) -> str:
        return f"Mostafa network {'-'.join(map(str, [self.layers[0].n_inputs, *self._sizes]))}"

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], **parts: Any) -> Self:
        return super().from_arrays(arrays, layers=unpack_layers(Layer, arrays))
