"""Normalisation, neurons and pooling in one pass over the currents, on the CPU.

A neuron's current is terms[0] * x + terms[1]. Nothing is kept for the backward pass but x: running
the neurons again is cheaper than reading their potentials from memory.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from hybridsnn import simd
from hybridsnn.arrays import F32, Array
from hybridsnn.jit import kernel
from hybridsnn.simd import LANES, if_less, load, multiply_add, store
from hybridsnn.units.conv_lif.training.cell import SHARPNESS, Cell


@kernel
def _moments(x: Array, sums: F32) -> None:
    zero, maps = simd.zeros(LANES), x.shape[4]
    for place in range(0, x.size, maps):
        for m in range(0, maps, LANES):
            value = load(x, place + m, zero)
            store(sums, m, load(sums, m, zero) + value)
            store(sums, maps + m, multiply_add(value, value, load(sums, maps + m, zero)))


@kernel
def _fire(x: Array, terms: F32, cell: Cell, out: Array) -> None:
    zero, (n_rows, n_inputs, height, width, maps) = simd.zeros(LANES), x.shape
    stride, out_stride = height * width * maps, out[0, 0].size
    for row in range(n_rows):
        for y in range(out.shape[2] * cell.pool):
            for z in range(out.shape[3] * cell.pool):
                source = row * n_inputs * stride + (y * width + z) * maps
                target = row * cell.steps * out_stride
                target += (y // cell.pool * out.shape[3] + z // cell.pool) * maps
                is_first = y % cell.pool == 0 and z % cell.pool == 0
                for m in range(0, maps, LANES):
                    v, scale, shift = zero, load(terms, m, zero), load(terms, maps + m, zero)
                    for step in range(cell.steps):
                        value = load(x, source + min(step, n_inputs - 1) * stride + m, zero)
                        u = multiply_add(v, cell.leak, multiply_add(value, scale, shift))
                        v, spikes = (
                            if_less(cell.threshold, u, 0, u),
                            if_less(cell.threshold, u, 1, 0),
                        )
                        at = target + step * out_stride + m
                        store(out, at, spikes if is_first else spikes + load(out, at, zero))


@kernel
def _pull(x: Array, errors: Array, terms: F32, cell: Cell, sums: F32, out: Array) -> None:
    zero, (n_rows, n_inputs, height, width, maps) = simd.zeros(LANES), x.shape
    stride, error_stride = height * width * maps, errors[0, 0].size
    excesses = np.empty(cell.steps * LANES, np.float32)
    for row in range(n_rows):
        for y in range(height):
            for z in range(width):
                source = row * n_inputs * stride + (y * width + z) * maps
                target = row * cell.steps * error_stride
                target += (y // cell.pool * errors.shape[3] + z // cell.pool) * maps
                exists = y // cell.pool < errors.shape[2] and z // cell.pool < errors.shape[3]
                for m in range(0, maps, LANES):
                    v, scale, shift = zero, load(terms, m, zero), load(terms, maps + m, zero)
                    for step in range(cell.steps):
                        value = load(x, source + min(step, n_inputs - 1) * stride + m, zero)
                        u = multiply_add(v, cell.leak, multiply_add(value, scale, shift))
                        v = if_less(cell.threshold, u, 0, u)
                        store(excesses, step * LANES, u - cell.threshold)
                    by_u = by_current = total = moment = zero
                    for step in range(cell.steps - 1, -1, -1):
                        excess = load(excesses, step * LANES, zero) * SHARPNESS
                        error = (
                            load(errors, target + step * error_stride + m, zero) if exists else zero
                        )
                        own = error / multiply_add(excess, excess, 1)
                        by_u = multiply_add(if_less(0, excess, 0, by_u), cell.leak, own)
                        by_current = by_current + by_u
                        if step < n_inputs:
                            at = source + step * stride + m
                            value = load(x, at, zero)
                            if out.size:
                                drift = load(terms, 3 * maps + m, zero)
                                drift = multiply_add(value, load(terms, 2 * maps + m, zero), drift)
                                store(out, at, multiply_add(by_current, scale, drift))
                            total, moment = (
                                total + by_current,
                                multiply_add(by_current, value, moment),
                            )
                            by_current = zero
                    store(sums, m, load(sums, m, zero) + total)
                    store(sums, maps + m, load(sums, maps + m, zero) + moment)


def as_array(tensor: Tensor) -> Array:
    """Return the same memory as kernels take it: bfloat16 as uint16."""
    plain = tensor.detach()
    return (plain.view(torch.uint16) if plain.dtype == torch.bfloat16 else plain).numpy()


def moments(x: Tensor) -> Tensor:
    """Return each map's sum of x and of x squared."""
    sums = torch.zeros(2, x.shape[4])
    _moments(as_array(x), as_array(sums))
    return sums


def fire(x: Tensor, terms: Tensor, cell: Cell, out: Tensor) -> None:
    """Fill `out` with the pooled spikes."""
    _fire(as_array(x), as_array(terms), cell, as_array(out))


def pull(x: Tensor, errors: Tensor, terms: Tensor, cell: Cell, out: Tensor | None) -> Tensor:
    """Pass the spikes' gradients back to the currents, as dI.

    Without `out`, return each map's sum of dI and of dI * x. With it, fill it with
    terms[0] * dI + terms[2] * x + terms[3].
    """
    sums = torch.zeros(2, x.shape[4])
    target = as_array(x[:0] if out is None else out)
    _pull(as_array(x), as_array(errors), as_array(terms), cell, as_array(sums), target)
    return sums
