"""A frozen layer of LIF neurons behind a convolution with 8-bit weights.

u = leak * v + scale * (weights . input) + bias;    spike if u > threshold;    v = 0 if so, else u
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from hybridsnn.arrays import F32, F64, I8, Array, frozen_copy
from hybridsnn.registry import Stored
from hybridsnn.simd import LANES
from hybridsnn.units.conv_lif import cpu
from hybridsnn.units.conv_lif.geometry import Geometry

_MOST_FAN_IN = 2**17  # beyond it, a sum could overflow
_MOST_NEURONS = 2**24


def kernels_for(device: str) -> ModuleType:
    """Return `cpu`, or its twin for a GPU."""
    if device == "cpu":
        return cpu
    from hybridsnn.units.conv_lif import gpu

    return gpu


def to_bytes(weights: Array) -> tuple[I8, F32]:
    """Round finite weights (..., outputs) to 8 bits. Return them, and each output's scale."""
    scale = (abs(weights).reshape(-1, weights.shape[-1]).max(axis=0) / 127).clip(min=1e-30)
    return np.rint(weights / scale).astype(np.int8), scale.astype(np.float32)


@dataclass(frozen=True, eq=False)
class Layer(Stored):
    """See `Geometry` for the shapes."""

    weights: I8  # (rows, columns, depth, maps)
    scale: F32  # (maps,)
    bias: F32  # (maps,)
    height: int  # of the input, like the next
    width: int
    padding: int
    pool: int
    leak: float
    threshold: float = 1.0

    def __post_init__(self) -> None:
        weights = frozen_copy("weights", self.weights, np.int8, (-1, -1, -1, -1))
        maps = weights.shape[3:]
        self._set(
            weights=weights,
            scale=frozen_copy("scale", self.scale, np.float32, maps),
            bias=frozen_copy("bias", self.bias, np.float32, maps),
        )
        g = self.geometry
        if not weights.size or g.maps % LANES or weights.min() < -127 or g.fan_in > _MOST_FAN_IN:
            raise ValueError(f"Weights of shape {weights.shape} do not make a layer.")
        fits = g.pool in (1, 2) and 0 <= g.padding < min(g.rows, g.columns)
        if not (fits and min(g.height, g.width, *g.output) > 0 and g.neurons <= _MOST_NEURONS):
            raise ValueError("The filters do not suit the input.")
        if not (0 <= self.leak <= 1 and 0 < self.threshold < math.inf):
            raise ValueError("The leak must be from 0 to 1, and the threshold above 0.")

    @cached_property
    def geometry(self) -> Geometry:
        """The shapes."""
        rows, columns, depth, maps = self.weights.shape
        sizes = self.height, self.width, depth, rows, columns, self.padding, maps, self.pool
        return Geometry(*map(int, sizes))

    @cached_property
    def fan_out(self) -> F64:
        """The non-zero synapses that each input reaches, as (height * width * depth,)."""
        g = self.geometry

        def reached(side: int, size: int, outputs: int) -> F64:
            places = np.subtract.outer(np.arange(side) + g.padding, np.arange(size))
            return ((places >= 0) & (places < outputs * g.pool)).astype(float)

        down, across = (
            reached(g.height, g.rows, g.output[0]),
            reached(g.width, g.columns, g.output[1]),
        )
        synapses = np.count_nonzero(self.weights, axis=3)
        return np.asarray(
            np.einsum("yr,xc,rcd->yxd", down, across, synapses, optimize=True)
        ).ravel()

    @cached_property
    def _placed(self) -> dict[str, Any]:
        return {}

    def fire(self, x: Any, steps: int, device: str) -> Any:
        """Return spike counts (rows, steps, height, width, maps) for int8 input of that form.

        An input that is the same at every step may have a single step.
        """
        g, kernels = self.geometry, kernels_for(device)
        if x.shape[1] not in (1, steps) or tuple(x.shape[2:]) != g[:3]:
            raise ValueError(f"The layer takes {(steps, *g[:3])}, not {tuple(x.shape[1:])}.")
        if device not in self._placed:
            neuron = float(self.leak), float(self.threshold)
            self._placed[device] = kernels.place(g, self.weights, self.scale, self.bias, *neuron)
        return kernels.fire(self._placed[device], x, steps)
