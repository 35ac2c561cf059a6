"""The network of Diehl and Cook (2015), stepped every 0.5 ms.

With u in mV above rest and h = dt / tau, both kinds of neuron take the implicit step

    u <- (u + h (g_e D_e + g_i D_i)) / (1 + h + h c (g_e + g_i))

where D is a synapse's reversal potential above rest, and c is 1 for conductances and 0 for
currents. Then g_e and g_i decay, spikes are found and delivered, and the weights change.
Excitatory neuron j drives inhibitory neuron j, which inhibits every other excitatory one.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hybridsnn import simd
from hybridsnn.arrays import F32, I32, I64, U8, Bool
from hybridsnn.jit import inner_loop, kernel, subroutine
from hybridsnn.simd import LANES, Vector, if_less, load, multiply_add, store
from hybridsnn.units.stdp.poisson import Input, draw_spikes

STEP = 0.5  # ms, like the time constants
TAU_PRE, TAU_FAST, TAU_SLOW = 20.0, 20.0, 40.0
POTENTIATION, DEPRESSION = 0.01, 1e-4
FIRST_THRESHOLD = 13.0
FEWEST_SPIKES = 5  # with fewer, the input is shown again, stronger by half its first rate

_E_STEP, _E_EXCITE, _E_INHIBIT, E_PAUSE = STEP / 100, 65.0, -35.0, 10
_I_STEP, _I_EXCITE, _I_RESET, _I_THRESHOLD, I_PAUSE = STEP / 10, 60.0, 15.0, 20.0, 4
_EXCITATION_KEPT, _INHIBITION_KEPT = 1 - STEP / 1, 1 - STEP / 2
_E_TO_I = 10.4
_THRESHOLD_FLOOR, _THRESHOLD_TAU = -7.0, 1e7
_REGULATION = 0.05  # mV after a showing that missed the target by all of it
_LEAST_THRESHOLD = 1.0
_USUAL_REST = 300  # steps; thresholds decay through it even where it is not simulated
_TINY = 1e-20  # keeps decaying values from becoming subnormal, which is slow
_NEVER = -1e4

# Rows of the state. SPIKED is the step of a neuron's last spike.
_U, _EXCITATION, _INHIBITION, _SPIKED, _I_U, _I_EXCITATION, _I_SPIKED = range(7)


class Circuit(NamedTuple):
    """The network. Neurons that only fill the last vector have an infinite threshold."""

    weights: F32  # (inputs, neurons)
    thresholds: F32  # mV above rest
    shunt: np.float32  # c
    inhibition: np.float32  # the weight from an inhibitory neuron


class Plasticity(NamedTuple):
    """How the network learns."""

    rate: np.float32  # a factor on POTENTIATION and DEPRESSION
    triplet: bool
    threshold_step: np.float32
    target_spikes: np.float32  # 0 leaves the thresholds unregulated
    weight_sum: np.float32
    most_weight: np.float32
    rest: int  # silent steps after each showing; 0 resets the state instead


class Showing(NamedTuple):
    """How a row becomes spikes."""

    steps: int
    gain: float  # spikes per level, or in all if `equalise`
    equalise: bool
    tries: int


class State(NamedTuple):
    """What changes within a showing."""

    values: F32  # (7, neurons)
    stirred: Bool  # for each vector of neurons, whether one has fired
    input_spiked: F32  # (inputs,)
    counts: U8  # excitatory spikes
    firing: I64  # room for one step's spikes


@subroutine
def _reset(state: State) -> None:
    for row in range(len(state.values)):
        state.values[row].fill(_NEVER if row in (_SPIKED, _I_SPIKED) else 0)
    state.stirred.fill(False)
    state.input_spiked.fill(_NEVER)


@kernel
def resting_state(circuit: Circuit) -> State:
    """Return a state with every neuron at rest."""
    n_inputs, n = circuit.weights.shape
    state = State(
        simd.scratch(7 * n).reshape(7, n),
        np.empty(n // LANES, np.bool_),
        np.empty(n_inputs, np.float32),
        np.zeros(n, np.uint8),
        np.empty(n, np.int64),
    )
    _reset(state)
    return state


@subroutine
def _advance(u: Vector, drive: Vector, conductance: Vector, h: float, shunt: np.float32) -> Vector:
    return (u + drive) / multiply_add(conductance, h * shunt, 1 + h)


@inner_loop
def _list_lanes(lanes: int, first: int, firing: I64, count: int) -> int:
    while lanes:
        firing[count], lanes, count = first + simd.first_lane(lanes), lanes & lanes - 1, count + 1
    return count


@inner_loop
def _step_inhibitory(circuit: Circuit, state: State, now: np.float32) -> int:
    """List those that fire. One whose partner has not fired is at rest, and is passed over."""
    values, n, zero, count = state.values, circuit.thresholds.size, simd.zeros(LANES), 0
    for block in range(state.stirred.size):
        if state.stirred[block]:
            j = block * LANES
            u, g = load(values, _I_U * n + j, zero), load(values, _I_EXCITATION * n + j, zero)
            moved = _advance(u, g * (_I_STEP * _I_EXCITE), g, _I_STEP, circuit.shunt) + _TINY
            u = if_less(now - I_PAUSE, load(values, _I_SPIKED * n + j, zero), u, moved)
            store(values, _I_U * n + j, u)
            store(values, _I_EXCITATION * n + j, multiply_add(g, _EXCITATION_KEPT, _TINY))
            count = _list_lanes(simd.lanes_less(zero + _I_THRESHOLD, u), j, state.firing, count)
    return count


@inner_loop
def _step_excitatory(
    circuit: Circuit,
    state: State,
    spikes: Input,
    first: int,
    last: int,
    now: np.float32,
    inhibition: np.float32,
) -> int:
    """List those that fire, and deliver the step's input and inhibition."""
    values, n, zero, count = state.values, circuit.thresholds.size, simd.zeros(LANES), 0
    for j in range(0, n, LANES):
        u, g_e = load(values, j, zero), load(values, _EXCITATION * n + j, zero)
        g_i = load(values, _INHIBITION * n + j, zero)
        drive = multiply_add(g_e, _E_STEP * _E_EXCITE, g_i * (_E_STEP * _E_INHIBIT))
        moved = _advance(u, drive, g_e + g_i, _E_STEP, circuit.shunt)
        u = if_less(now - E_PAUSE, load(values, _SPIKED * n + j, zero), u, moved)
        store(values, j, u)
        store(values, _EXCITATION * n + j, multiply_add(g_e, _EXCITATION_KEPT, _TINY))
        store(values, _INHIBITION * n + j, multiply_add(g_i, _INHIBITION_KEPT, inhibition + _TINY))
        count = _list_lanes(
            simd.lanes_less(load(circuit.thresholds, j, zero), u), j, state.firing, count
        )
    for k in range(first, last, 2):
        one, other = spikes.channels[k] * n, spikes.channels[min(k + 1, last - 1)] * n
        both = np.float32(k + 1 < last)
        for j in range(0, n, LANES):
            g_e = load(values, _EXCITATION * n + j, zero) + load(circuit.weights, one + j, zero)
            store(
                values,
                _EXCITATION * n + j,
                multiply_add(load(circuit.weights, other + j, zero), both, g_e),
            )
    return count


@inner_loop
def _trace(age: float, table: F32) -> np.float32:
    value: np.float32 = table[np.uint32(min(age, table.size - 1))]
    return value


def _decay_table(tau: float) -> F32:
    """A trace at each age in steps. After 2,000 it counts as 0."""
    return np.append(np.exp(-np.arange(2000) * STEP / tau), 0).astype(np.float32)


_PRE, _FAST, _SLOW = map(_decay_table, (TAU_PRE, TAU_FAST, TAU_SLOW))


@inner_loop
def _depress(
    weights: F32, state: State, channels: I32, rule: Plasticity, now: np.float32, fired: I64
) -> None:
    for i in channels:
        state.input_spiked[i] = now
    for j in fired:
        loss = np.float32(rule.rate * DEPRESSION) * _trace(now - state.values[_SPIKED, j], _FAST)
        for i in channels:
            weights[i, j] = min(max(weights[i, j] - loss, 0), rule.most_weight)


@inner_loop
def _potentiate(weights: F32, state: State, j: int, rule: Plasticity, now: np.float32) -> None:
    gain = np.float32(rule.rate * POTENTIATION)
    if rule.triplet:
        gain *= _trace(now - state.values[_SPIKED, j], _SLOW)
    for i in range(len(weights)):
        if state.input_spiked[i] > _NEVER:
            weights[i, j] = min(
                weights[i, j] + gain * _trace(now - state.input_spiked[i], _PRE), rule.most_weight
            )


@kernel
def present(circuit: Circuit, rule: Plasticity, state: State, spikes: Input, n_steps: int) -> int:
    """Run `n_steps`, and learn if the rule has a rate. Fill `state.counts`; return I's spikes."""
    values, n_inhibitory, learns = state.values, 0, rule.rate > 0
    fired, n_fired = np.empty(state.counts.size, np.int64), 0
    for j in range(state.counts.size):
        state.counts[j], fired[n_fired] = 0, j
        n_fired += values[_SPIKED, j] > _NEVER
    for t in range(n_steps):
        now, end = np.float32(t), spikes.starts.size - 1
        first, last = spikes.starts[min(t, end)], spikes.starts[min(t + 1, end)]
        count = _step_inhibitory(circuit, state, now)
        n_inhibitory += count
        for j in state.firing[:count]:
            values[_I_U, j], values[_I_SPIKED, j] = _I_RESET, now
        inhibition = np.float32(count) * circuit.inhibition
        count = _step_excitatory(circuit, state, spikes, first, last, now, inhibition)
        if inhibition:
            for j in fired[:n_fired]:
                if values[_I_SPIKED, j] == now:  # It spares its own partner.
                    values[_INHIBITION, j] -= circuit.inhibition
        if learns:
            _depress(
                circuit.weights, state, spikes.channels[first:last], rule, now, fired[:n_fired]
            )
        for j in state.firing[:count]:
            if learns:
                _potentiate(circuit.weights, state, j, rule, now)
            if rule.threshold_step:
                circuit.thresholds[j] += rule.threshold_step
            if values[_SPIKED, j] <= _NEVER:
                fired[n_fired], n_fired = j, n_fired + 1
            values[_U, j], values[_SPIKED, j], state.stirred[j // LANES] = 0, now, True
            values[_I_EXCITATION, j] += _E_TO_I
            state.counts[j] += 1
    return n_inhibitory


@subroutine
def _normalise(weights: F32, state: State, total: np.float32) -> None:
    """Restore the sum of each neuron's weights. Only those that have fired can have lost it."""
    n, zero = weights.shape[1], simd.zeros(LANES)
    for block in range(state.stirred.size):
        if state.stirred[block]:
            places, sums = range(block * LANES, weights.size, n), zero + _TINY
            for at in places:
                sums = sums + load(weights, at, zero)
            scale = total / sums
            for at in places:
                w = load(weights, at, zero)
                store(weights, at, if_less(1e-12, w, w * scale, 0))


@subroutine
def _adapt(thresholds: F32, rule: Plasticity, steps: int, n_spikes: int, n_neurons: int) -> None:
    """After a showing, let the thresholds decay, or else move them all towards the target."""
    if rule.target_spikes:
        # Their own steps have just raised their mean, which only an excess of spikes should do.
        shift = _REGULATION * min(n_spikes / float(rule.target_spikes) - 1, 4.0)
        shift -= float(rule.threshold_step) * n_spikes / n_neurons
        for j in range(n_neurons):
            thresholds[j] = max(thresholds[j] + shift, _LEAST_THRESHOLD)
    elif rule.threshold_step:
        lost = -math.expm1(-STEP * (steps + (rule.rest or _USUAL_REST)) / _THRESHOLD_TAU)
        for j in range(n_neurons):
            thresholds[j] -= lost * (thresholds[j] - _THRESHOLD_FLOOR)


@subroutine
def _carry_over(state: State, n_steps: int) -> None:
    """Move the steps of past spikes back, so that the next showing starts at 0 again."""
    for times in state.values[_SPIKED], state.values[_I_SPIKED], state.input_spiked:
        for k in range(times.size):
            times[k] = max(times[k] - n_steps, _NEVER)


@kernel
def show(
    circuit: Circuit,
    rule: Plasticity,
    showing: Showing,
    state: State,
    levels: U8,
    salts: I64,
    fan_out: I64,
    counts: U8,
    work: I64,
) -> None:
    """Show each row until the network answers. Row r is drawn with `salts[r]`.

    `counts` receives the last try's spikes. `work` (rows, 5) receives, over all tries, the input's
    synaptic operations, its spikes, the excitatory and the inhibitory spikes, and the tries.
    """
    n_steps = showing.steps + rule.rest
    for row in range(len(levels)):
        total = levels[row].sum()
        per_level = showing.gain / max(total, 1) if showing.equalise else showing.gain
        for attempt in range(showing.tries if total else 0):
            spikes = draw_spikes(
                levels[row], per_level * (1 + attempt / 2), showing.steps, salts[row] + attempt
            )
            work[row, 3] += present(circuit, rule, state, spikes, n_steps)
            n_spikes = 0
            for j in range(counts.shape[1]):
                counts[row, j] = state.counts[j]
                n_spikes += state.counts[j]
            ops = 0
            for k in range(np.uint64(spikes.channels.size)):
                ops += fan_out[np.uint32(spikes.channels[k])]
            work[row, 0] += ops
            work[row, 1] += spikes.channels.size
            work[row, 2] += n_spikes
            work[row, 4] += 1
            if rule.rate:
                _normalise(circuit.weights, state, rule.weight_sum)
            _adapt(circuit.thresholds, rule, showing.steps, n_spikes, counts.shape[1])
            if rule.rest:
                _carry_over(state, n_steps)
            else:
                _reset(state)
            if n_spikes >= FEWEST_SPIKES:
                break
