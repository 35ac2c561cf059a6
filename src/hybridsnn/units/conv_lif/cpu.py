"""A frozen layer on the CPU, driven by events: each spike adds one row of 8-bit weights.

The sums are whole numbers, so their order does not matter, and a GPU gets the very same spikes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hybridsnn import simd
from hybridsnn.arrays import F32, F64, I8, I32, Array, frozen_copy, read_only
from hybridsnn.jit import inner_loop, kernel, subroutine
from hybridsnn.simd import LANES, Vector, if_less, load, store
from hybridsnn.units.conv_lif.geometry import Geometry

_SPIKES_PER_SHORT = 258  # this many weights of 127 fit in 16 bits
_MOST_FOR_SHORTS = 16  # larger inputs, such as pixels, would fill them too soon


class Synapses(NamedTuple):
    """A layer as the kernel takes it."""

    geometry: Geometry
    weights: I8  # (tiles, fan_in, maps in a tile)
    scale: F32
    bias: F32
    leak: np.float32
    threshold: np.float32


class Events(NamedTuple):
    """The non-zero inputs of one row, by step, then place, then channel."""

    values: F32
    inputs: I32  # the index within a step
    starts: I32  # (steps * places + 1,)


@inner_loop
def _list_events(row: I8, n_places: int, depth: int, events: Events) -> int:
    """Return the largest magnitude, or 0 if all are +1."""
    at = 0
    for place in range(events.starts.size - 1):
        events.starts[place], first = at, place % n_places * depth
        for channel in range(0, depth - LANES + 1, LANES):
            at += simd.pack_nonzero(
                row, place * depth + channel, first + channel, events.values, events.inputs, at
            )
        for channel in range(depth - depth % LANES, depth):
            events.values[at], events.inputs[at] = row[place * depth + channel], first + channel
            at += row[place * depth + channel] != 0
    events.starts[-1], low, high = at, np.int8(0), np.int8(0)
    for i in range(np.uint64(row.size)):
        low, high = min(low, row[i]), max(high, row[i])
    return 0 if low == 0 and high <= 1 else max(-int(low), int(high))


@inner_loop
def _convolve(
    zero: Vector, g: Geometry, weights: I8, events: Events, peak: int, step: int, y: int, x: int
) -> Vector:
    """Return one place's sums. A row of the filter covers one unbroken run of events."""
    lanes, total, sums = simd.length(zero), zero, simd.no_shorts(zero)
    room = block = _SPIKES_PER_SHORT // max(peak, 1)
    top, left = y - g.padding, x - g.padding
    for line in range(max(top, 0), min(top + g.rows, g.height)):
        place = (step * g.height + line) * g.width
        start = np.uint64(events.starts[np.uint64(place + max(left, 0))])
        stop = np.uint64(events.starts[np.uint64(place + min(left + g.columns, g.width))])
        offset = ((line - top) * g.columns - line * g.width - left) * g.depth * lanes
        if peak > _MOST_FOR_SHORTS:
            for k in range(start, stop):
                row = load(weights, offset + events.inputs[k] * lanes, zero)
                total = simd.multiply_add(row, events.values[k], total)
            continue
        while start < stop:
            end = min(stop, start + np.uint64(room))
            if peak:
                for k in range(start, end):
                    at = offset + events.inputs[k] * lanes
                    sums = simd.add_bytes(sums, weights, at, np.int16(events.values[k]))
            else:
                for k in range(start, end):
                    sums = simd.add_bytes(sums, weights, offset + events.inputs[k] * lanes, 1)
            room, start = room - int(np.int64(end - start)), end
            if not room:
                total, sums, room = total + simd.widen(sums), simd.no_shorts(zero), block
    return total + simd.widen(sums)


@inner_loop
def _fire_row(zero: Vector, layer: Synapses, events: Events, peak: int, out: I8) -> None:
    g, (steps, height, width, maps) = layer.geometry, out.shape
    steady = events.starts.size - 1 == g.height * g.width
    for tile in range(len(layer.weights)):
        first, weights = tile * simd.length(zero), layer.weights[tile]
        for y in range(height * g.pool):
            for x in range(width * g.pool):
                v = current = zero
                at = (y // g.pool * width + x // g.pool) * maps + first
                for step in range(steps):
                    if step == 0 or not steady:
                        total = _convolve(zero, g, weights, events, peak, step, y, x)
                        current = total * load(layer.scale, first, zero)
                        current = current + load(layer.bias, first, zero)
                    u = layer.leak * v + current
                    v, spikes = if_less(layer.threshold, u, 0, u), if_less(layer.threshold, u, 1, 0)
                    store(out, at, spikes + load(out, at, zero) if g.pool > 1 else spikes)
                    at += height * width * maps


@inner_loop
def _currents_of_row(zero: Vector, layer: Synapses, events: Events, peak: int, out: Array) -> None:
    height, width, maps = out.shape
    for tile in range(len(layer.weights)):
        first, weights = tile * simd.length(zero), layer.weights[tile]
        for y in range(height):
            for x in range(width):
                total = _convolve(zero, layer.geometry, weights, events, peak, 0, y, x)
                store(out, (y * width + x) * maps + first, total * load(layer.scale, first, zero))


def _over_rows(visit: Callable[..., None]) -> Callable[..., None]:
    """Return a subroutine that lists each row's events, and visits it with a vector for a tile."""

    def sweep(layer: Synapses, x: I8, out: Array) -> None:
        g, lanes = layer.geometry, layer.weights.shape[2]
        events = Events(
            np.empty(x.shape[1] + LANES, np.float32),
            np.empty(x.shape[1] + LANES, np.int32),
            np.empty(x.shape[1] // g.depth + 1, np.int32),
        )
        for row in range(len(x)):
            peak = _list_events(x[row], g.height * g.width, g.depth, events)
            if lanes == 128:
                visit(simd.zeros(128), layer, events, peak, out[row])
            elif lanes == 64:
                visit(simd.zeros(64), layer, events, peak, out[row])
            elif lanes == 32:
                visit(simd.zeros(32), layer, events, peak, out[row])
            else:
                visit(simd.zeros(16), layer, events, peak, out[row])

    sweep.__qualname__ = f"sweep{visit.__name__}"  # Cached machine code is linked by name.
    return subroutine(sweep)


_sweep_fire, _sweep_currents = _over_rows(_fire_row), _over_rows(_currents_of_row)


@kernel
def _fire(layer: Synapses, x: I8, out: I8) -> None:
    _sweep_fire(layer, x, out)


@kernel
def convolve(layer: Synapses, x: I8, out: Array) -> None:
    """Fill `out` (rows, height, width, maps) with the scaled sums of one step, for training."""
    _sweep_currents(layer, x, out)


def put(array: Array) -> Array:
    """Return the array as this device's kernels take it."""
    return array


def place(
    g: Geometry, weights: I8, scale: F32, bias: F32, leak: float, threshold: float
) -> Synapses:
    """Lay a layer out for `fire`."""
    lanes = next(lanes for lanes in (128, 64, 32, 16) if g.maps % lanes == 0)
    tiles = weights.reshape(g.fan_in, -1, lanes).swapaxes(0, 1)
    tiles = frozen_copy("weights", tiles, np.int8, tiles.shape)
    return Synapses(g, tiles, scale, bias, np.float32(leak), np.float32(threshold))


def fire(layer: Synapses, x: I8, steps: int) -> I8:
    """Return spike counts (rows, steps, height, width, maps). `x` has `steps` steps, or one."""
    out = np.zeros((len(x), steps, *layer.geometry.output), np.int8)
    if len(x):
        _fire(layer, read_only(x).reshape(len(x), -1), out)
    return out


def weigh(x: I8, matrix: F64) -> F64:
    """Return x.sum(axis=1) @ matrix. For whole numbers it is exact, whatever BLAS does."""
    products: F64 = x.sum(axis=1, dtype=np.float32) @ matrix
    return products
