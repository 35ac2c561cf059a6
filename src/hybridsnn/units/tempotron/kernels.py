"""The tempotron's exact peak, spike time and learning rule, driven by events.

    V(t) = sum of w_i K(t - t_i),   K(s) = V0 (exp(-s / tau_m) - exp(-s / tau_s)),   max K = 1

Between two inputs V = a exp(-s / tau_m) - b exp(-s / tau_s), so its maximum is at an input or at
the one turning point of such a stretch. Vectors follow a and b. The rare stretch that may hold a
new peak or the threshold crossing is solved in closed form, a neuron at a time.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hybridsnn import simd
from hybridsnn.arrays import F32, F64, I32, I64, Array
from hybridsnn.jit import kernel, subroutine
from hybridsnn.simd import LANES, if_less, load, multiply_add, store
from hybridsnn.sorting import sort_spikes, sorting_space

TILE = 32  # neurons that are followed together
_FOR_EVER = 1e6  # in units of tau_m
# Rows of the neurons' state. FREE_PEAK is when V would peak if inputs after its spike were ignored.
_A, _B, _PEAK, _PEAK_TIME, _LIMIT, _SPIKE_TIME, _FREE_PEAK, _LAST_INPUT = range(8)
# Rows of the inputs: the time, the gap to the next, and the two decays over that gap.
_TIME, _GAP, _SLOW, _FAST = range(4)


class Membrane(NamedTuple):
    """The constants, in milliseconds."""

    tau_m: float
    tau_s: float
    rise: float  # from an input to the peak of its kernel
    v0: float
    per_log_z: float  # t = per_log_z * ln z


def membrane(tau_m: float, tau_s: float, per_log_z: float) -> Membrane:
    """Work out the kernel's peak, and the factor that makes its height 1."""
    rise = tau_m * tau_s / (tau_m - tau_s) * math.log(tau_m / tau_s)
    v0 = 1 / (math.exp(-rise / tau_m) - math.exp(-rise / tau_s))
    return Membrane(float(tau_m), float(tau_s), rise, v0, per_log_z)


class _Work(NamedTuple):
    z: F32
    channels: I32
    inputs: F32
    neurons: F32
    sorting: tuple[Array, Array]


@subroutine
def _new_work(weights: F32) -> _Work:
    size = len(weights) + LANES
    inputs, neurons = np.empty((4, size), np.float32), np.empty((8, weights.shape[1]), np.float32)
    return _Work(
        np.empty(size, np.float32), np.empty(size, np.int32), inputs, neurons, sorting_space(size)
    )


@subroutine
def _decays(gaps: F32, rate: np.float32, decays: F32) -> None:
    """Fill exp(-gap * rate). Most gaps are tiny, and for those a series is exact and vectorises."""
    real = np.float32
    for k in range(gaps.size):
        x = gaps[k] * rate
        tail = real(1 / 6) - x * (real(1 / 24) - x * real(1 / 120))
        decays[k] = real(1) - x * (real(1) - x * (real(1 / 2) - x * tail))
    for k in range(gaps.size):
        if gaps[k] * rate > real(0.125):
            decays[k] = np.exp(-gaps[k] * rate)


@subroutine
def _list_inputs(cell: Membrane, z: F32, row: int, work: _Work) -> int:
    """Put one row's spikes in order of time, and return their number."""
    n_inputs, count, inputs = z.shape[1], 0, work.inputs
    for first in range(0, n_inputs, LANES):
        at, size = row * n_inputs + first, min(LANES, n_inputs - first)
        count += simd.pack_below(z, at, size, np.inf, first, work.z, work.channels, count)
    sort_spikes(work.z[:count], work.channels[:count], work.sorting)
    times, gaps = inputs[_TIME], inputs[_GAP]
    for k in range(np.uint64(count)):
        times[k] = np.float32(cell.per_log_z) * np.log(max(work.z[k], np.float32(1e-30)))
    times[count], following = _FOR_EVER * cell.tau_m, times[1:]
    for k in range(count):
        gaps[k] = following[k] - times[k]
    _decays(gaps[:count], np.float32(1 / cell.tau_m), inputs[_SLOW])
    _decays(gaps[:count], np.float32(1 / cell.tau_s), inputs[_FAST])
    return count


@subroutine
def _crossing(cell: Membrane, a: float, b: float, latest: float) -> float:
    """Return when V reaches 1. It is concave while it rises, so Newton's steps never overshoot."""
    s = 0.0
    for _ in range(40):
        slow, fast = a * math.exp(-s / cell.tau_m), b * math.exp(-s / cell.tau_s)
        step = (1 - slow + fast) / (fast / cell.tau_s - slow / cell.tau_m)
        if not step > 1e-5:
            break
        s += step
    return min(s, latest)


@subroutine
def _solve_stretch(
    cell: Membrane, state: F32, lanes: int, first: int, k: int, time: float, gap: float, timed: bool
) -> None:
    """Look for the peak and the spike between inputs k and k + 1, in the marked lanes of a tile."""
    while lanes:
        j, lanes = first + simd.first_lane(lanes), lanes & lanes - 1
        a, b = np.float64(state[_A, j]), np.float64(state[_B, j])
        if a <= 0 or b * cell.tau_m <= a * cell.tau_s:
            continue  # V falls, or stays below 0.
        turn = math.log(b * cell.tau_m / (a * cell.tau_s)) / (1 / cell.tau_s - 1 / cell.tau_m)
        s = min(turn, gap)
        top = a * math.exp(-s / cell.tau_m) - b * math.exp(-s / cell.tau_s)
        if top > state[_PEAK, j]:
            state[_PEAK, j], state[_PEAK_TIME, j] = top, time + s
        if top >= 1 and state[_LIMIT, j] < np.inf:
            state[_SPIKE_TIME, j] = time + (_crossing(cell, a, b, s) if timed else s)
            state[_FREE_PEAK, j], state[_LAST_INPUT, j], state[_LIMIT, j] = time + turn, k, np.inf


@subroutine
def _simulate(cell: Membrane, weights: F32, work: _Work, count: int, timed: bool) -> None:
    state, inputs, channels = work.neurons, work.inputs, work.channels
    width, zero = weights.shape[1], simd.zeros(TILE)
    leak, rate, v0 = np.float32(1 / cell.tau_m), np.float32(1 / cell.tau_s), np.float32(cell.v0)
    for j in range(0, width, TILE):
        a = b = peak = peak_time = zero
        limit = zero + (1 - 1e-5)  # from which V may be at the threshold; inf once it has fired
        store(state, _LIMIT * width + j, limit)
        store(state, _SPIKE_TIME * width + j, zero + np.inf)
        for k in range(np.uint64(count)):
            w, time, gap = (
                load(weights, channels[k] * width + j, zero),
                inputs[_TIME, k],
                inputs[_GAP, k],
            )
            a, b = multiply_add(w, v0, a), multiply_add(w, v0, b)
            a_end, b_end = a * inputs[_SLOW, k], b * inputs[_FAST, k]
            # If V turns inside the stretch, the tangent at its start bounds the top.
            v_end, top = a_end - b_end, multiply_add(b * rate - a * leak, gap, a - b)
            turns = ~simd.lanes_less(a_end * leak, b_end * rate) & simd.lanes_less(peak, top)
            doubtful = turns | simd.lanes_less(limit, v_end)
            if doubtful:
                store(state, _A * width + j, a)
                store(state, _B * width + j, b)
                store(state, _PEAK * width + j, peak)
                store(state, _PEAK_TIME * width + j, peak_time)
                _solve_stretch(cell, state, doubtful, j, k, time, gap, timed)
                peak, peak_time = (
                    load(state, _PEAK * width + j, zero),
                    load(state, _PEAK_TIME * width + j, zero),
                )
                limit = load(state, _LIMIT * width + j, zero)
            peak_time = if_less(peak, v_end, time + gap, peak_time)
            a, b, peak = a_end, b_end, if_less(peak, v_end, v_end, peak)
        store(state, _PEAK * width + j, peak)
        store(state, _PEAK_TIME * width + j, peak_time)


@kernel
def respond(cell: Membrane, weights: F32, z: F32, z_out: F32, peaks: F32) -> None:
    """Fill each neuron's spike and highest potential (without shunting), as (rows, neurons).

    `weights` is (inputs, neurons rounded up to TILE).
    """
    work = _new_work(weights)
    for row in range(len(z)):
        _simulate(cell, weights, work, _list_inputs(cell, z, row, work), True)
        for j in range(peaks.shape[1]):
            z_out[row, j] = np.exp(work.neurons[_SPIKE_TIME, j] / np.float32(cell.per_log_z))
            peaks[row, j] = work.neurons[_PEAK, j]


@subroutine
def _correct(
    cell: Membrane, weights: F32, work: _Work, j: int, last: int, t_max: float, step: float
) -> None:
    """Add step * K(t_max - t_i) to neuron j's weight from each input up to `last`."""
    inputs = work.inputs
    while last >= 0 and inputs[_TIME, last] >= t_max:
        last -= 1
    lag = t_max - inputs[_TIME, max(last, 0)]
    slow, fast = math.exp(-lag / cell.tau_m), math.exp(-lag / cell.tau_s)
    for k in range(last, -1, -1):
        weights[work.channels[k], j] += step * cell.v0 * (slow - fast)
        if k:
            slow, fast = slow * inputs[_SLOW, k - 1], fast * inputs[_FAST, k - 1]


@kernel
def learn(
    cell: Membrane, weights: F32, z: F32, labels: I64, steps: F64, classes: I64, shunting: bool
) -> None:
    """Present the rows one by one. Neuron j should fire for `classes[j]`, and for no other."""
    work = _new_work(weights)
    state = work.neurons
    for row in range(len(z)):
        count = _list_inputs(cell, z, row, work)
        _simulate(cell, weights, work, count, False)
        for j in range(classes.size if count else 0):
            fired, wanted = state[_SPIKE_TIME, j] < np.inf, classes[j] == labels[row]
            if fired == wanted:
                continue
            last, t_max = count - 1, np.float64(state[_PEAK_TIME, j])
            if fired and shunting:
                last, t_max = int(state[_LAST_INPUT, j]), np.float64(state[_FREE_PEAK, j])
            elif state[_PEAK, j] <= 0:  # Every K is 0 at such a peak, and learning would stop.
                t_max = np.float64(work.inputs[_TIME, last] + cell.rise)
            _correct(cell, weights, work, j, last, t_max, steps[row] if wanted else -steps[row])
