"""A frozen convolution with ReLU and max pooling, which encoders run without PyTorch."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hybridsnn import simd
from hybridsnn.arrays import F32, U8, aligned_zeros, frozen_copy, read_only
from hybridsnn.jit import kernel, subroutine
from hybridsnn.registry import Stored
from hybridsnn.simd import LANES, Vector, if_less, load, multiply_add, store
from hybridsnn.spikes import TOP_LEVEL


@subroutine
def _convolve_tile(zero: Vector, x: F32, filters: F32, first: int, pool: int, out: F32) -> None:
    """Raise one image's `out` to the sums of some maps. Four places share each load of weights."""
    (n_rows, run, n_maps), depth = filters.shape, x.shape[2]
    height, width, line = out.shape[0] * pool, out.shape[1] * pool, x.shape[1] * depth
    flat, places = x.reshape(x.size), np.empty((2, 4), np.uint64)
    y = z = 0
    for _ in range(0, height * width, 4):
        for k in range(4):
            places[0, k] = y * line + z * depth
            places[1, k] = (y // pool * out.shape[1] + z // pool) * n_maps + first
            if z + 1 < width:
                z += 1
            elif y + 1 < height:
                y, z = y + 1, 0
        a = b = c = d = load(filters, (n_rows - 1) * run * n_maps + first, zero)
        at_a, at_b, at_c, at_d = places[0, 0], places[0, 1], places[0, 2], places[0, 3]
        for row in range(n_rows - 1):
            for k in range(run):
                w, at = (
                    load(filters, (row * run + k) * n_maps + first, zero),
                    np.uint64(row * line + k),
                )
                a, b = multiply_add(w, flat[at_a + at], a), multiply_add(w, flat[at_b + at], b)
                c, d = multiply_add(w, flat[at_c + at], c), multiply_add(w, flat[at_d + at], d)
        for target, sums in (
            (places[1, 0], a),
            (places[1, 1], b),
            (places[1, 2], c),
            (places[1, 3], d),
        ):
            best = load(out, target, zero)
            store(out, target, if_less(best, sums, sums, best))


@kernel
def _convolve(x: F32, filters: F32, pool: int, out: F32) -> None:
    """`filters` are (rows + 1, columns * depth, maps); the extra row starts with the bias."""
    for row in range(len(x)):
        for first in range(0, out.shape[3] - LANES, 2 * LANES):
            _convolve_tile(simd.zeros(32), x[row], filters, first, pool, out[row])
        if out.shape[3] % (2 * LANES):
            _convolve_tile(simd.zeros(16), x[row], filters, out.shape[3] - LANES, pool, out[row])


def as_fractions(levels: U8) -> F32:
    """Return planes of levels as values from 0 to 1, with the channels last."""
    fractions: F32 = np.divide(levels.transpose(0, 2, 3, 1), np.float32(TOP_LEVEL), order="C")
    return fractions


@dataclass(frozen=True, eq=False)
class Convolution(Stored):
    """It has no padding. Places that fill no pooling square are left out."""

    filters: F32  # (rows, columns, depth, maps)
    bias: F32  # (maps,)
    pool: int

    def __post_init__(self) -> None:
        filters = frozen_copy("filters", self.filters, np.float32, (-1, -1, -1, -1))
        if not (filters.size and self.pool >= 1):
            raise ValueError("A convolution needs filters, and a pool of at least 1.")
        bias = frozen_copy("bias", self.bias, np.float32, filters.shape[3:])
        self._set(filters=filters, bias=bias, pool=int(self.pool))

    def output_shape(self, shape: tuple[int, ...]) -> tuple[int, int, int]:
        """Return (height, width, maps) for an input of (height, width, depth)."""
        rows, columns, depth, maps = self.filters.shape
        height, width = (shape[0] - rows + 1) // self.pool, (shape[1] - columns + 1) // self.pool
        if min(height, width) < 1 or shape[2] != depth:
            raise ValueError("The filters do not suit the images.")
        return height, width, maps

    @property
    def parameters(self) -> int:
        """The number of non-zero weights."""
        return int(np.count_nonzero(self.filters) + np.count_nonzero(self.bias))

    def macs(self, shape: tuple[int, ...]) -> int:
        """Return the multiply-accumulates for one input of this shape."""
        height, width, _ = self.output_shape(shape)
        return height * width * self.pool**2 * self.filters.size

    @cached_property
    def _packed(self) -> F32:
        rows, columns, depth, maps = self.filters.shape
        packed: F32 = aligned_zeros((rows + 1, columns * depth, -(-maps // LANES) * LANES))
        packed[:-1, :, :maps], packed[-1, 0, :maps] = (
            self.filters.reshape(rows, -1, maps),
            self.bias,
        )
        return packed

    def __call__(self, x: F32) -> F32:
        """Map (rows, height, width, depth) to (rows, *output_shape)."""
        height, width, maps = self.output_shape(x.shape[1:])
        out = np.zeros((len(x), height, width, self._packed.shape[2]), np.float32)
        _convolve(read_only(x), self._packed, self.pool, out)
        return out[..., :maps]
