"""A dense LIF layer, forward and backward through time. Silent inputs cost nothing.

    u = leak * v + weights . (input, last step's own spikes) + bias;  spike if u > 1;  v = 0 or u

A row's events come in segments: first any input that is steady, and then one for each step.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hybridsnn import simd
from hybridsnn.arrays import F32, I8, I32, I64
from hybridsnn.jit import inner_loop, kernel, subroutine
from hybridsnn.simd import LANES, Vector, if_less, load, multiply_add, scratch, store
from hybridsnn.spikes import ENDED

_GROUP = 4  # rows that share each load of the recurrent weights on the way back
_SHARPNESS = math.pi  # of the surrogate, 1 / (1 + (_SHARPNESS * (u - 1))^2)


class Parameters(NamedTuple):
    """The layer and its readout, or their gradients."""

    weights: F32  # (inputs, then neurons if recurrent; neurons)
    bias: F32
    readout: F32  # (classes, neurons), on the mean spikes per step
    offsets: F32  # (classes,)
    leak: F32  # (1,)


class Events(NamedTuple):
    """What reaches the layer in one row."""

    values: F32
    sources: I32  # rows of the weights
    starts: I32  # of each segment


@subroutine
def _no_events(p: Parameters, steps: int) -> Events:
    room = (steps + 1) * len(p.weights) + LANES
    return Events(
        np.empty(room, np.float32), np.empty(room, np.int32), np.empty(steps + 2, np.int32)
    )


@inner_loop
def _list(x: I8, step: int, first: int, events: Events, at: int) -> int:
    size = x.shape[1]
    for i in range(0, size - LANES + 1, LANES):
        at += simd.pack_nonzero(x, step * size + i, first + i, events.values, events.sources, at)
    for i in range(size - size % LANES, size):
        events.values[at], events.sources[at] = x[step, i], first + i
        at += x[step, i] != 0
    return at


@inner_loop
def _add_tile(
    zero: Vector, weights: F32, events: Events, segment: int, j: int, base: F32, out: F32
) -> None:
    total = load(base, j, zero)
    for k in range(np.uint64(events.starts[segment]), np.uint64(events.starts[segment + 1])):
        row = load(weights, events.sources[k] * weights.shape[1] + j, zero)
        total = multiply_add(row, events.values[k], total)
    store(out, j, total)


@inner_loop
def _add_segment(weights: F32, events: Events, segment: int, base: F32, out: F32) -> None:
    wide = out.size - out.size % 128
    for j in range(0, wide, 128):
        _add_tile(simd.zeros(128), weights, events, segment, j, base, out)
    for j in range(wide, out.size, 32):
        _add_tile(simd.zeros(32), weights, events, segment, j, base, out)


@subroutine
def _forward(
    p: Parameters, x: I8, steady: bool, events: Events, u: F32, spikes: I8, rates: F32, scores: F32
) -> int:
    """Run one row, and return its length. `spikes` are (steps, neurons), and `u` the same, flat."""
    n, zero, length = rates.size, simd.zeros(LANES), 0
    base, current, v = scratch(n), scratch(n), scratch(n)
    events.starts[0] = 0
    at = events.starts[1] = _list(x, 0, 0, events, 0) if steady else 0
    _add_segment(p.weights, events, 0, p.bias, base)
    for j in range(n):
        rates[j] = 0
    while length < len(spikes) and (steady or x[length, 0] != ENDED):
        if not steady:
            at = _list(x, length, 0, events, at)
        if length and len(p.weights) > x.shape[1]:
            at = _list(spikes, length - 1, x.shape[1], events, at)
        events.starts[length + 2] = at
        _add_segment(p.weights, events, length + 1, base, current)
        for j in range(0, n, LANES):
            now = multiply_add(load(v, j, zero), p.leak[0], load(current, j, zero))
            store(u, length * n + j, now)
            store(v, j, if_less(1, now, 0, now))
            store(spikes, length * n + j, if_less(1, now, 1, 0))
            store(rates, j, load(rates, j, zero) + if_less(1, now, 1, 0))
        length += 1
    for j in range(n):
        rates[j] /= max(length, 1)
    for k in range(scores.size):
        total = zero
        for j in range(0, n, LANES):
            total = multiply_add(load(p.readout, k * n + j, zero), load(rates, j, zero), total)
        scores[k] = simd.total(total) + p.offsets[k]
    return length


@kernel
def respond(p: Parameters, x: I8, steady: bool, spikes: I8, scores: F32) -> None:
    """Fill `spikes` (rows, steps, neurons) as far as each row goes, and `scores`."""
    events, u = _no_events(p, spikes.shape[1]), scratch(spikes.shape[1] * spikes.shape[2])
    rates = scratch(spikes.shape[2])
    for row in range(len(x)):
        _forward(p, x[row], steady, events, u, spikes[row], rates, scores[row])


@inner_loop
def _return_tile(
    zero: Vector, back: F32, later: F32, step: np.uint64, j: int, by_spikes: F32
) -> None:
    """Add what each spike did to the next step, for the four rows of a group."""
    n = len(back)
    a, b = load(by_spikes, j, zero), load(by_spikes, n + j, zero)
    c, d = load(by_spikes, 2 * n + j, zero), load(by_spikes, 3 * n + j, zero)
    for i in range(np.uint64(n)):
        w = load(back, np.intp(i) * n + j, zero)
        a, b = multiply_add(w, later[0, step, i], a), multiply_add(w, later[1, step, i], b)
        c, d = multiply_add(w, later[2, step, i], c), multiply_add(w, later[3, step, i], d)
    store(by_spikes, j, a)
    store(by_spikes, n + j, b)
    store(by_spikes, 2 * n + j, c)
    store(by_spikes, 3 * n + j, d)


@subroutine
def _backward(p: Parameters, back: F32, u: F32, lengths: I64, by_rate: F32, errors: F32) -> float:
    """Fill `errors` (group, segments, neurons) with dL/du, and their sum first. Return dL/dleak."""
    n, zero = u.shape[2], simd.zeros(LANES)
    by_spikes, by_leak = scratch(_GROUP * n), zero
    for step in range(lengths.max() - 1, -1, -1):
        for j in range(0, _GROUP * n, LANES):
            store(by_spikes, j, load(by_rate, j, zero))
        wide = n - n % 64 if back.size else 0
        for j in range(0, wide, 64):
            _return_tile(simd.zeros(64), back, errors, np.uint64(step + 2), j, by_spikes)
        if back.size and wide < n:
            _return_tile(simd.zeros(32), back, errors, np.uint64(step + 2), wide, by_spikes)
        for row in range(_GROUP):
            first = row * errors.shape[1] * n
            for j in range(0, n if step < lengths[row] else 0, LANES):
                now = load(u, (row * u.shape[1] + step) * n + j, zero)
                later = if_less(1, now, 0, load(errors, first + (step + 2) * n + j, zero))
                excess, by_leak = (now - 1) * _SHARPNESS, multiply_add(later, now, by_leak)
                own = load(by_spikes, row * n + j, zero) / multiply_add(excess, excess, 1)
                own = multiply_add(later, p.leak[0], own) + 1e-20  # never subnormal
                store(errors, first + (step + 1) * n + j, own)
                store(errors, first + j, load(errors, first + j, zero) + own)
    return float(simd.total(by_leak))


@inner_loop
def _credit_tile(zero: Vector, events: Events, length: int, errors: F32, j: int, out: F32) -> None:
    n = out.shape[1]
    for segment in range(length + 1):
        error = load(errors, segment * n + j, zero)
        for k in range(np.uint64(events.starts[segment]), np.uint64(events.starts[segment + 1])):
            at = events.sources[k] * n + j
            store(out, at, multiply_add(error, events.values[k], load(out, at, zero)))


@subroutine
def _through_readout(
    p: Parameters, scores: F32, label: int, rates: F32, gradients: Parameters, by_rate: F32
) -> None:
    top, total = scores.max(), np.float32(0)
    for k in range(scores.size):
        scores[k] = np.exp(max(scores[k] - top, -30))
        total += scores[k]
    for k in range(scores.size):
        error = np.float32(scores[k] / total - (k == label))
        gradients.offsets[k] += error
        for j in range(rates.size):
            gradients.readout[k, j] += error * rates[j]
            by_rate[j] += error * p.readout[k, j]


@kernel
def add_gradients(
    p: Parameters,
    back: F32,
    x: I8,
    steady: bool,
    steps: int,
    labels: I64,
    rate_cost: float,
    gradients: Parameters,
) -> None:
    """Add the gradient of the rows' cross-entropy plus rate_cost / 2 * their squared rates.

    `back` is the transpose of the recurrent weights, or empty. The reset passes no gradient.
    """
    n = p.bias.size
    events = (
        _no_events(p, steps),
        _no_events(p, steps),
        _no_events(p, steps),
        _no_events(p, steps),
    )
    u, spikes = scratch(_GROUP * steps * n).reshape(_GROUP, steps, n), np.empty((steps, n), np.int8)
    rates, scores = scratch(n), np.empty(p.offsets.size, np.float32)
    for first in range(0, len(x), _GROUP):
        lengths, by_rate = np.zeros(_GROUP, np.int64), np.zeros((_GROUP, n), np.float32)
        errors, size = (
            scratch(_GROUP * (steps + 2) * n).reshape(_GROUP, steps + 2, n),
            min(_GROUP, len(x) - first),
        )
        for row in range(size):
            lengths[row] = _forward(
                p, x[first + row], steady, events[row], u[row].ravel(), spikes, rates, scores
            )
            _through_readout(p, scores, labels[first + row], rates, gradients, by_rate[row])
            for j in range(n):
                by_rate[row, j] = (by_rate[row, j] + rate_cost * rates[j]) / max(lengths[row], 1)
        gradients.leak[0] += _backward(p, back, u, lengths, by_rate, errors)
        wide = n - n % 128
        for j in range(0, wide, 128):
            for row in range(size):
                _credit_tile(
                    simd.zeros(128), events[row], lengths[row], errors[row], j, gradients.weights
                )
        for row in range(size):
            for j in range(wide, n, 32):
                _credit_tile(
                    simd.zeros(32), events[row], lengths[row], errors[row], j, gradients.weights
                )
            for j in range(n):
                gradients.bias[j] += errors[row, 0, j]
