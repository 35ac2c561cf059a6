"""A trained layer of first-spike neurons."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from hybridsnn.arrays import F32, I32, I64, Array, frozen_copy, read_only
from hybridsnn.registry import Stored, pack_sparse, unpack_sparse
from hybridsnn.simd import LANES
from hybridsnn.spikes import Signal
from hybridsnn.units.first_spike.kernels import Synapses, fire_in_order, fire_late

NO_SLOPES = np.empty((0, 0), np.float32)
_MOST_INPUTS = 2**26


def find_runs(fields: I32) -> tuple[I32, I32]:
    """Return `runs` and `first_runs` of `Synapses` for fields (n_fields, inputs in each)."""
    inputs, slots = fields.ravel(), np.arange(fields.size)
    breaks = (np.diff(inputs, prepend=-2) != 1) | (slots % fields.shape[1] == 0)
    since_break = slots - np.maximum.accumulate(np.where(breaks, slots, 0))
    starts = np.flatnonzero(since_break % LANES == 0)
    runs = np.stack([inputs[starts], np.diff(starts, append=fields.size), starts], axis=1)
    first_runs = np.searchsorted(starts, np.arange(len(fields) + 1) * fields.shape[1])
    return runs.astype(np.int32), first_runs.astype(np.int32)


@dataclass(frozen=True, eq=False)
class Layer(Stored):
    """Fields of inputs, each read by its own group of neurons. A dense layer has one field."""

    n_inputs: int
    fields: I32  # (n_fields, inputs in each)
    weights: F32  # (fields.size, neurons per field), so that a spike reads one row
    reference_weights: F32  # (neurons,)
    reference: float  # z of the spike that every neuron receives
    deadline: float  # a neuron that has not fired before this z stays silent; may be inf

    def __post_init__(self) -> None:
        fields = frozen_copy("fields", self.fields, np.int32, (-1, -1))
        if not (fields.size and 0 <= fields.min() <= fields.max() < self.n_inputs <= _MOST_INPUTS):
            raise ValueError("A field reads an input that does not exist.")
        weights = frozen_copy("weights", self.weights, np.float32, (fields.size, -1))
        if weights.shape[1] % LANES or not weights.size:
            raise ValueError(f"A field needs a multiple of {LANES} neurons.")
        if not 0 < self.reference < self.deadline:
            raise ValueError("The reference spike must come before the deadline.")
        shape = (len(fields) * weights.shape[1],)
        references = frozen_copy("reference_weights", self.reference_weights, np.float32, shape)
        self._set(fields=fields, weights=weights, reference_weights=references)

    @cached_property
    def synapses(self) -> Synapses:
        """The layer as kernels take it."""
        return Synapses(
            *find_runs(self.fields),
            self.weights,
            self.reference_weights,
            np.float32(self.reference),
            np.float32(self.deadline),
        )

    @cached_property
    def can_fire_early(self) -> bool:
        """Whether some input could make a neuron fire before the reference spike."""
        excitation = self.weights.clip(min=0).reshape(*self.fields.shape, -1).sum(axis=1)
        return bool(excitation.max() >= 1)

    @cached_property
    def fan_out(self) -> I64:
        """The number of non-zero synapses that each input reaches."""
        per_slot = np.count_nonzero(self.weights, axis=1)
        return np.bincount(self.fields.ravel(), per_slot, self.n_inputs).astype(np.int64)

    @cached_property
    def n_referenced(self) -> int:
        """The number of synapses of the reference spike."""
        return int(np.count_nonzero(self.reference_weights))

    @cached_property
    def n_neurons(self) -> int:
        """The number of neurons that have any synapse."""
        fed = self.weights.reshape(*self.fields.shape, -1).any(axis=1).ravel()
        return int((fed | (self.reference_weights != 0)).sum())

    @property
    def parameters(self) -> int:
        """The number of non-zero synapses."""
        return int(self.fan_out.sum()) + self.n_referenced

    def fire(self, spikes: Signal) -> F32:
        """Return z of each neuron's spike, as (rows, neurons)."""
        if spikes.z.shape[1] != self.n_inputs:
            raise ValueError(f"The layer has {self.n_inputs} inputs, not {spikes.z.shape[1]}.")
        z_out = np.empty((len(spikes.z), len(self.reference_weights)), np.float32)
        needs_order = self.can_fire_early or spikes.layout.latest > self.reference
        kernel = fire_in_order if needs_order else fire_late
        kernel(self.synapses, read_only(spikes.z), z_out, NO_SLOPES)
        return z_out

    def synaptic_ops(self, spikes: Signal) -> I64:
        """Count, for each row, the spikes that reach a non-zero synapse, the reference included."""
        ops: I64 = (spikes.z < self.deadline) @ self.fan_out + self.n_referenced
        return ops

    def to_arrays(self) -> dict[str, Array]:
        arrays = super().to_arrays()
        return pack_sparse("weights", arrays.pop("weights")) | arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], **parts: Any) -> Self:
        return super().from_arrays(arrays, weights=unpack_sparse("weights", arrays))
