"""The functions of `neurons_cpu` in Triton. A neuron's whole time loop stays in registers."""

from __future__ import annotations

import torch
import triton
import triton.language as tl
from torch import Tensor

from hybridsnn.units.conv_lif.training.cell import SHARPNESS, Cell

_VALUES = 1024  # in a tile of places by maps
_PROGRAMS = 2048  # that share a sum. Each adds its own tiles, so the order is fixed.
_SIZES = ["n_places", "height", "width"]


@triton.jit(do_not_specialize=["n_places"])
def _moments(x, sums, n_places, maps, M: tl.constexpr, N: tl.constexpr):
    own = tl.program_id(0) * N + tl.arange(0, N)
    total, squares = tl.zeros((M, N), tl.float32), tl.zeros((M, N), tl.float32)
    for first in tl.range(
        tl.program_id(1) * M, n_places, tl.num_programs(1) * M, loop_unroll_factor=4
    ):
        place = first + tl.arange(0, M)
        at = place.to(tl.int64)[:, None] * maps + own[None, :]
        value = tl.load(x + at, (place < n_places)[:, None], 0).to(tl.float32)
        total, squares = total + value, squares + value * value
    tl.store(sums + 2 * tl.program_id(1) * maps + own, tl.sum(total, 0))
    tl.store(sums + (2 * tl.program_id(1) + 1) * maps + own, tl.sum(squares, 0))


@triton.jit(do_not_specialize=[*_SIZES, "steps"])
def _fire(
    x, terms, out, n_places, height, width, maps, steps, leak, threshold,
    STEADY: tl.constexpr, POOL: tl.constexpr, M: tl.constexpr, N: tl.constexpr,
):  # fmt: skip
    own = tl.program_id(0) % (maps // N) * N + tl.arange(0, N)[None, :]
    cell = tl.program_id(0) // (maps // N) * M + tl.arange(0, M)[:, None]
    exists, area = cell < n_places, (height // POOL) * (width // POOL)
    row, y, z = (cell // area).to(tl.int64), cell % area // (width // POOL), cell % (width // POOL)
    source = (
        x + ((row * (1 if STEADY else steps) * height + y * POOL) * width + z * POOL) * maps + own
    )
    target = out + (row * steps * area + cell % area) * maps + own
    scale, shift = tl.load(terms + own), tl.load(terms + maps + own)
    potentials = (tl.zeros((M, N), tl.float32),) * (POOL * POOL)
    for step in range(steps):
        spikes, after = tl.zeros((M, N), tl.float32), ()
        for corner in tl.static_range(POOL * POOL):
            place = (
                (0 if STEADY else step * height * width) + corner // POOL * width + corner % POOL
            )
            value = tl.load(source + place * maps, exists, 0).to(tl.float32)
            u = tl.fma(potentials[corner], leak, tl.fma(value, scale, shift))
            spikes += (u > threshold).to(tl.float32)
            after = after + (tl.where(u > threshold, 0.0, u),)  # noqa: RUF005
        potentials = after
        tl.store(target + step * area * maps, spikes, exists)


@triton.jit(do_not_specialize=_SIZES)
def _pull(
    x, errors, terms, out, n_places, height, width, maps, leak, threshold, sharpness,
    STEPS: tl.constexpr, INPUTS: tl.constexpr, POOL: tl.constexpr, SUMS: tl.constexpr,
    M: tl.constexpr, N: tl.constexpr,
):  # fmt: skip
    own = tl.program_id(0) * N + tl.arange(0, N)[None, :]
    scale, shift = tl.load(terms + own), tl.load(terms + maps + own)
    area, cells = height * width, (height // POOL) * (width // POOL)
    total, moment = tl.zeros((M, N), tl.float32), tl.zeros((M, N), tl.float32)
    for first in range(tl.program_id(1) * M, n_places, tl.num_programs(1) * M):
        place = first + tl.arange(0, M)[:, None]
        row, y, z = (
            (place // area).to(tl.int64),
            place % area // width // POOL,
            place % width // POOL,
        )
        inside = place < n_places
        exists = inside & (y < height // POOL) & (z < width // POOL)
        source = (row * INPUTS * area + place % area) * maps + own
        target = errors + (row * STEPS * cells + y * (width // POOL) + z) * maps + own
        v, values, excesses, pulls = tl.zeros((M, N), tl.float32), (), (), ()
        for step in tl.static_range(STEPS):
            if step < INPUTS:
                value = tl.load(x + source + step * area * maps, inside, 0).to(tl.float32)
            u = tl.fma(v, leak, tl.fma(value, scale, shift))
            v = tl.where(u > threshold, 0.0, u)
            values, excesses = values + (value,), excesses + ((u - threshold) * sharpness,)  # noqa: RUF005
            pulls = pulls + (tl.load(target + step * cells * maps, exists, 0),)  # noqa: RUF005
        by_u, by_current = tl.zeros((M, N), tl.float32), tl.zeros((M, N), tl.float32)
        for step in tl.static_range(STEPS - 1, -1, -1):
            excess = excesses[step]
            by_u = tl.where(excess > 0, 0.0, by_u) * leak + pulls[step].to(tl.float32) / (
                1 + excess * excess
            )
            by_current += by_u
            if step < INPUTS:
                if SUMS:
                    total, moment = total + by_current, moment + by_current * values[step]
                else:
                    drift = values[step] * tl.load(terms + 2 * maps + own) + tl.load(
                        terms + 3 * maps + own
                    )
                    tl.store(out + source + step * area * maps, by_current * scale + drift, inside)
                by_current = tl.zeros((M, N), tl.float32)
    if SUMS:
        tl.store(out + 2 * tl.program_id(1) * maps + own, tl.sum(total, 0, keep_dims=True))
        tl.store(out + (2 * tl.program_id(1) + 1) * maps + own, tl.sum(moment, 0, keep_dims=True))


def _tile(maps: int) -> tuple[int, int]:
    across = min(maps & -maps, 64)
    return _VALUES // across, across


def _grid(n_places: int, maps: int) -> tuple[int, int]:
    down, across = _tile(maps)
    return maps // across, min(triton.cdiv(n_places, down), _PROGRAMS * across // maps)


def moments(x: Tensor) -> Tensor:
    """Return each map's sum of x and of x squared."""
    n_places, maps = x.numel() // x.shape[4], x.shape[4]
    grid = _grid(n_places, maps)
    sums = x.new_empty((grid[1], 2, maps), dtype=torch.float32)
    _moments[grid](x, sums, n_places, maps, *_tile(maps))
    return sums.sum(0)


def fire(x: Tensor, terms: Tensor, cell: Cell, out: Tensor) -> None:
    """Fill `out` with the pooled spikes."""
    n_cells, (down, across) = len(x) * out.shape[2] * out.shape[3], _tile(x.shape[4])
    _fire[(triton.cdiv(n_cells, down) * (x.shape[4] // across),)](
        x, terms, out, n_cells, *x.shape[2:], cell.steps, cell.leak, cell.threshold,
        x.shape[1] < cell.steps, cell.pool, down, across,
    )  # fmt: skip


def pull(x: Tensor, errors: Tensor, terms: Tensor, cell: Cell, out: Tensor | None) -> Tensor:
    """See `neurons_cpu.pull`."""
    n_rows, n_inputs, height, width, maps = x.shape
    grid = _grid(n_rows * height * width, maps)
    sums = x.new_empty((grid[1], 2, maps), dtype=torch.float32)
    _pull[grid](
        x, errors, terms, sums if out is None else out, n_rows * height * width, height, width,
        maps, cell.leak, cell.threshold, SHARPNESS,
        cell.steps, n_inputs, cell.pool, out is None, *_tile(maps),
    )  # fmt: skip
    return sums.sum(0) if out is None else out
