"""The default trained node: one layer of first-spike neurons and a non-spiking readout."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from hybridsnn.arrays import F32, I64, Array, frozen_copy
from hybridsnn.cost import Counts
from hybridsnn.registry import nested, pack_sparse, part, unpack_sparse
from hybridsnn.spikes import WINDOW_END, Layout, Signal, Spikes
from hybridsnn.units.base import Network, Response
from hybridsnn.units.first_spike.effort import forward_effort
from hybridsnn.units.first_spike.layer import Layer
from hybridsnn.units.first_spike.readout import read_out, retime

MOST_HALVINGS = 16


@dataclass(frozen=True, eq=False)
class FirstSpikeNetwork(Network, name="first-spike"):
    """Scores classes by how far before the deadline each hidden neuron fires."""

    layer: Layer
    readout: F32  # (classes, neurons)
    bias: F32  # (classes,)
    field_rows: int  # the fields form a grid with this many rows
    halvings: int  # children's time constant is this layer's, halved this many times

    def __post_init__(self) -> None:
        shape = (-1, len(self.layer.reference_weights))
        readout = frozen_copy("readout", self.readout, np.float32, shape)
        bias = frozen_copy("bias", self.bias, np.float32, (len(readout),))
        if self.field_rows < 1 or len(self.layer.fields) % self.field_rows:
            raise ValueError(f"The fields do not form a grid of {self.field_rows} rows.")
        if not 0 <= self.halvings <= MOST_HALVINGS or not math.isfinite(self.layer.deadline):
            raise ValueError("The readout needs a finite deadline and a usable time constant.")
        self._set(readout=readout, bias=bias, halvings=int(self.halvings))

    @cached_property
    def _layout(self) -> Layout:
        field_columns = len(self.layer.fields) // self.field_rows
        return Layout(self.field_rows, field_columns, self.layer.weights.shape[1])

    @cached_property
    def _readout_fan_out(self) -> I64:
        return np.asarray(np.count_nonzero(self.readout, axis=0))

    def run(self, spikes: Signal) -> Response:
        z, deadline = self.layer.fire(spikes), self.layer.deadline
        scores = np.empty((len(z), len(self.bias)), np.float32)
        read_out(z, deadline, self.readout, self.bias, scores)
        retime(z, deadline, self.halvings, WINDOW_END)
        return Response(scores, Spikes(z, self._layout))

    def count(self, spikes: Signal, response: Response) -> Counts:
        fired = response.spikes.fired
        ops = self.layer.synaptic_ops(spikes) + fired @ self._readout_fan_out
        return Counts(
            synaptic_ops=ops,
            timed_ops=ops,
            neuron_updates=self.layer.n_neurons + len(self.bias),
            spikes=fired.sum(axis=1) + 1,
        )

    def effort(self, spikes: Signal) -> float:
        rates, width = spikes.fired.mean(axis=0), self.layer.weights.shape[1]
        return forward_effort(self.layer.fields, width, rates, len(self.bias))

    @property
    def worst_case(self) -> Counts:
        ops, n_neurons = self.parameters - len(self.bias), self.layer.n_neurons
        return Counts(
            synaptic_ops=ops,
            timed_ops=ops,
            neuron_updates=n_neurons + len(self.bias),
            spikes=n_neurons + 1,
        )

    @property
    def parameters(self) -> int:
        return self.layer.parameters + int(self._readout_fan_out.sum()) + len(self.bias)

    @property
    def dense_weights(self) -> int:
        return self.layer.weights.size + self.readout.size

    def __str__(self) -> str:
        layout = self._layout
        fields = f" in {layout.height}x{layout.width} fields" if len(self.layer.fields) > 1 else ""
        return f"{self.layer.n_neurons:,} first-spike neurons{fields}"

    def to_arrays(self) -> dict[str, Array]:
        arrays = super().to_arrays() | nested("layer", self.layer.to_arrays())
        return pack_sparse("readout", arrays.pop("readout")) | arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], **parts: Any) -> Self:
        layer = Layer.from_arrays(part("layer", arrays))
        return super().from_arrays(arrays, layer=layer, readout=unpack_sparse("readout", arrays))
