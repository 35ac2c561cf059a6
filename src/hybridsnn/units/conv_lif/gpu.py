"""A frozen layer on a GPU: 8-bit matrix products, with the neurons and the time loop fused in.

It has the functions of `cpu`, and gives the same spikes.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from hybridsnn.arrays import F32, F64, I8, Array
from hybridsnn.devices import advice_if_out_of_memory
from hybridsnn.units.conv_lif.geometry import Geometry

_MOST_OFFSET = 2**30  # The kernel counts in 32 bits.
_ADVICE = "Free some of it"


class Synapses(NamedTuple):
    """A layer as the kernel takes it."""

    geometry: Geometry
    weights: Tensor  # (maps, fan_in)
    scale: Tensor
    bias: Tensor
    leak: float
    threshold: float


class Tiling(NamedTuple):
    """One program's share of a layer."""

    places: int
    maps: int
    inputs: int  # per product
    steps: int  # that share each load of weights
    warps: int
    stages: int


@triton.jit(do_not_specialize=["n_cells", "height", "padding", "out_height", "out_width"])
def _fire(
    x, weights, scale, bias, out,
    n_cells, height, line, depth, padding, out_height, out_width, maps, leak, threshold,
    ROWS: tl.constexpr, RUN: tl.constexpr, INPUTS: tl.constexpr, STEPS: tl.constexpr,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, GROUP: tl.constexpr,
):  # fmt: skip
    """Run M places by N maps through all steps. A row of the filter is one RUN of inputs."""
    PIECES: tl.constexpr = (RUN + K - 1) // K
    n_tiles, area = maps // N, out_height * out_width
    block, own = tl.program_id(0) // n_tiles, tl.program_id(0) % n_tiles * N + tl.arange(0, N)
    cells = block * M + tl.arange(0, M)
    cell = tl.minimum(cells, n_cells - 1)
    top, left = cell // out_width % out_height - padding, (cell % out_width - padding) * depth
    origin = ((cell // area) * INPUTS * height + top) * line + left
    target = ((cells // area) * STEPS * area + cells % area) * maps

    v = tl.zeros((M, N), tl.float32)
    for first in range(0, INPUTS, GROUP):
        sums = (tl.zeros((M, N), tl.int32),) * GROUP
        for piece in range(ROWS * PIECES):
            row, along = piece // PIECES, piece % PIECES * K + tl.arange(0, K)
            y, z = (top + row)[:, None], left[:, None] + along[None, :]
            inside = (y >= 0) & (y < height) & (z >= 0) & (z < line)
            at = (own * ROWS + row)[None, :] * RUN + along[:, None]
            filters, after = tl.load(weights + at, (along < RUN)[:, None], 0), ()
            for step in tl.static_range(GROUP):
                at_step = x + ((first + step) * height + row) * line
                inputs = tl.load(at_step + (origin[:, None] + along[None, :]), inside, 0)
                after = after + (tl.dot(inputs, filters, sums[step], out_dtype=tl.int32),)  # noqa: RUF005
            sums = after
        for step in tl.static_range(GROUP):
            # Volatile, so that they are read anew and not kept in registers across the products.
            currents = sums[step].to(tl.float32) * tl.load(scale + own, volatile=True)[None, :]
            currents += tl.load(bias + own, volatile=True)[None, :]
            for repeat in range(STEPS // INPUTS):
                u = leak * v + currents
                v, spikes = tl.where(u > threshold, 0.0, u), (u > threshold).to(tl.int8)
                to = out + (first + step + repeat) * area * maps + (target[:, None] + own[None, :])
                tl.store(to, spikes, (cells < n_cells)[:, None])


def tiling(g: Geometry, n_inputs: int) -> Tiling:
    """Return the tiling for a layer whose input has `n_inputs` steps: the best on an H100."""
    run, maps = g.columns * g.depth, min(g.maps & -g.maps, 128)
    inputs = max(32, min(run & -run, 128))
    if maps == 128:
        return Tiling(64, maps, inputs, math.gcd(n_inputs, 2), 4, 3)
    return Tiling(128, maps, inputs, 1, 4, 3)


def put(array: Array | Tensor) -> Any:
    """Return the array as this device's kernels take it."""
    with advice_if_out_of_memory(_ADVICE):
        return array if isinstance(array, Tensor) else torch.tensor(array, device="cuda")


def place(
    g: Geometry, weights: I8, scale: F32, bias: F32, leak: float, threshold: float
) -> Synapses:
    """Lay a layer out for `fire`."""
    by_map = put(weights.reshape(g.fan_in, g.maps).T.copy())
    return Synapses(g, by_map, put(scale), put(bias), leak, threshold)


def fire(layer: Synapses, x: Tensor, steps: int) -> Tensor:
    """Return spike counts (rows, steps, height, width, maps). `x` has `steps` steps, or one."""
    g, tile = layer.geometry, tiling(layer.geometry, x.shape[1])
    height, width, maps = g.output[0] * g.pool, g.output[1] * g.pool, g.maps
    with advice_if_out_of_memory(_ADVICE):
        x, out = x.contiguous(), x.new_empty((len(x), steps, height, width, maps))
    most_rows = max(_MOST_OFFSET // max(math.prod(x.shape[1:]), math.prod(out.shape[1:])), 1)
    for part, own in zip(x.split(most_rows), out.split(most_rows), strict=True):
        n_cells = len(part) * height * width
        _fire[(triton.cdiv(n_cells, tile.places) * (maps // tile.maps),)](
            part, layer.weights, layer.scale, layer.bias, own,
            n_cells, g.height, g.width * g.depth, g.depth, g.padding, height, width, maps,
            layer.leak, layer.threshold, g.rows, g.columns * g.depth, x.shape[1], steps,
            *tile[:4], num_warps=tile.warps, num_stages=tile.stages,
            enable_fp_fusion=False,  # One rounding fewer than the CPU makes could flip a spike.
        )  # fmt: skip
    if g.pool > 1:  # Counts are too small to carry, so eight are added as one number.
        words = out.view(torch.int64)
        words = words[:, :, 0::2] + words[:, :, 1::2]
        out = (words[:, :, :, 0::2] + words[:, :, :, 1::2]).view(torch.int8)
    return out


def weigh(x: Tensor, matrix: Tensor) -> F64:
    """Return x.sum(axis=1) @ matrix, on the host."""
    with advice_if_out_of_memory(_ADVICE):
        return (x.sum(1, dtype=torch.float32).double() @ matrix).cpu().numpy()
