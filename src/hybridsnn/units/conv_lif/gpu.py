"""A frozen layer on a GPU: 8-bit matrix products, with the neurons and the time loop fused in.

It has the functions of `cpu`, and gives the same spikes.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from hybridsnn.arrays import F32, F64, I8, Array
from hybridsnn.devices import advice_if_out_of_memory
from hybridsnn.units.conv_lif.geometry import Geometry

_PLACES = 128  # per program
_ADVICE = "Free some of it"


class Synapses(NamedTuple):
    """A layer as the kernel takes it."""

    geometry: Geometry
    weights: Tensor  # (maps, fan_in)
    scale: Tensor
    bias: Tensor
    leak: float
    threshold: float


@triton.jit(
    do_not_specialize=[
        "n_cells",
        "steps",
        "height",
        "width",
        "rows",
        "padding",
        "out_height",
        "out_width",
    ]
)
def _fire(
    x, weights, scale, bias, out,
    n_cells, steps, height, width, depth, rows, run, padding, out_height, out_width, maps,
    leak, threshold,
    STEADY: tl.constexpr, POOL: tl.constexpr, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr,
):  # fmt: skip
    """Run M places by N maps through all steps. A row of the filter is one `run` of inputs."""
    SQUARE: tl.constexpr = POOL * POOL
    n_tiles = maps // N
    block, own = tl.program_id(0) // n_tiles, tl.program_id(0) % n_tiles * N + tl.arange(0, N)
    # The places of one pooled cell are neighbours here, so that their spikes are summed at once.
    place = block * M + tl.arange(0, M)
    cell, corner = tl.minimum(place // SQUARE, n_cells - 1), place % SQUARE
    top = cell // out_width % out_height * POOL + corner // POOL - padding
    left = (cell % out_width * POOL + corner % POOL - padding) * depth
    line, area = width * depth, out_height * out_width
    source = x + (cell // area).to(tl.int64) * (1 if STEADY else steps) * height * line
    cells = block * (M // SQUARE) + tl.arange(0, M // SQUARE)
    target = out + ((cells // area).to(tl.int64) * steps * area + cells % area) * maps
    n_pieces = tl.cdiv(run, K)

    v = tl.zeros((M, N), tl.float32)
    for step in range(1 if STEADY else steps):
        sums = tl.zeros((M, N), tl.int32)
        for piece in range(rows * n_pieces):
            row, along = piece // n_pieces, piece % n_pieces * K + tl.arange(0, K)
            y, at = top + row, left[:, None] + along[None, :]
            inside = ((y >= 0) & (y < height))[:, None] & (at >= 0) & (at < line)
            inputs = tl.load((source + (step * height + y) * line)[:, None] + at, inside, 0)
            filters = weights + ((own * rows + row) * run)[None, :] + along[:, None]
            sums = tl.dot(
                inputs, tl.load(filters, (along < run)[:, None], 0), sums, out_dtype=tl.int32
            )
        # Volatile, so that they are read anew and not kept in registers across the products.
        currents = sums.to(tl.float32) * tl.load(scale + own, volatile=True)[None, :]
        currents += tl.load(bias + own, volatile=True)[None, :]
        for now in range(steps if STEADY else 1):
            u = leak * v + currents
            v, spikes = tl.where(u > threshold, 0.0, u), (u > threshold).to(tl.int32)
            if POOL > 1:
                spikes = tl.sum(tl.reshape(spikes, (M // SQUARE, SQUARE, N)), 1)
            to = (target + (step + now) * area * maps)[:, None] + own[None, :]
            tl.store(to, spikes.to(tl.int8), (cells < n_cells)[:, None])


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
    g, run = layer.geometry, layer.geometry.columns * layer.geometry.depth
    with advice_if_out_of_memory(_ADVICE):
        x, out = x.contiguous(), x.new_empty((len(x), steps, *g.output))
    height, width, maps = g.output
    n_cells, tile = len(x) * height * width, min(maps & -maps, 128)
    _fire[(triton.cdiv(n_cells * g.pool**2, _PLACES) * (maps // tile),)](
        x, layer.weights, layer.scale, layer.bias, out,
        n_cells, steps, g.height, g.width, g.depth, g.rows, run, g.padding, height, width, maps,
        layer.leak, layer.threshold,
        x.shape[1] < steps, g.pool, _PLACES, tile, max(32, min(run & -run, 128)),
        num_warps=8 if tile > 64 else 4,
        enable_fp_fusion=False,  # One rounding fewer than the CPU makes could flip a spike.
    )  # fmt: skip
    return out


def weigh(x: Tensor, matrix: Tensor) -> F64:
    """Return x.sum(axis=1) @ matrix, on the host."""
    with advice_if_out_of_memory(_ADVICE):
        return (x.sum(1, dtype=torch.float32).double() @ matrix).cpu().numpy()
