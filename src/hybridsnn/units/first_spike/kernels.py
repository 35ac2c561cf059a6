"""Mostafa's first-spike neuron, forward and backward, driven by events.

With z = exp(t / tau), a neuron's potential is V(z) = sum of w_i (1 - z_i / z) over the inputs with
z_i < z. It fires once, when V reaches 1, at

    z_out = P / S,   P = sum of w_i z_i,   S = sum of w_i - 1,

both sums over the inputs that came before z_out. Silence is z = inf. Work is done only for inputs
that fired: each one adds a row of weights to a tile of neurons held in registers.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hybridsnn import simd
from hybridsnn.arrays import F32, I32
from hybridsnn.jit import kernel, subroutine
from hybridsnn.simd import LANES, Vector, if_less, load, multiply_add, store
from hybridsnn.sorting import sort_spikes, sorting_space

# Rows whose events are listed together, so that a tile's weights serve all of them from cache.
_BLOCK = 64
# At a smaller S the potential only creeps up to the threshold, and z_out would be rounding noise.
_LEAST_SLOPE = np.float32(1e-6)


class Synapses(NamedTuple):
    """A layer as kernels see it: fields of inputs, each feeding its own `width` neurons.

    A slot is one input of one field. A run is up to LANES consecutive inputs in consecutive slots.
    """

    runs: I32  # (n_runs, 3): first input, length, first slot
    first_runs: I32  # (n_fields + 1,): where each field's runs start
    weights: F32  # (n_slots, width); width is a multiple of LANES
    reference_weights: F32  # (n_fields * width,)
    reference: np.float32  # z of the spike that every neuron receives
    deadline: np.float32  # a neuron that has not fired before this z stays silent


class Events(NamedTuple):
    """The spikes that reach one field, for a block of rows."""

    z: F32  # (_BLOCK, capacity)
    slots: I32  # (_BLOCK, capacity)
    counts: I32  # (_BLOCK,)
    ties: F32  # (_BLOCK,): if finite, every input that is not listed fired at this z


class Tile(NamedTuple):
    """Some neurons of one field, for a block of rows."""

    first_row: int
    n_rows: int
    column: int  # of the weights
    neuron: int  # the first one's index in the layer


@subroutine
def _no_events(layer: Synapses) -> Events:
    most_runs = 0
    for field in range(layer.first_runs.size - 1):
        most_runs = max(most_runs, layer.first_runs[field + 1] - layer.first_runs[field])
    shape = (_BLOCK, (most_runs + 1) * LANES)
    return Events(
        np.empty(shape, np.float32),
        np.empty(shape, np.int32),
        np.empty(_BLOCK, np.int32),
        np.empty(_BLOCK, np.float32),
    )


@subroutine
def _list_events(
    runs: I32, z_in: F32, first_row: int, n_rows: int, deadline: np.float32, events: Events
) -> None:
    for row in range(n_rows):
        origin = (first_row + row) * z_in.shape[1]
        at = start = row * events.z.shape[1]
        for run in range(np.uint64(len(runs))):
            first, count, slot = runs[run, 0], runs[run, 1], runs[run, 2]
            at += simd.pack_below(
                z_in, origin + first, count, deadline, slot, events.z, events.slots, at
            )
        events.counts[row], events.ties[row] = at - start, np.inf


@subroutine
def _unlist_ties(layer: Synapses, events: Events, n_rows: int) -> None:
    """Where all inputs fired and most came last together, as dark pixels do, list only the rest."""
    for row in range(n_rows):
        count = events.counts[row]
        if count != len(layer.weights) or layer.first_runs.size > 2:
            continue
        bits, latest, n_last = events.z[row].view(np.int32), np.int32(0), 0
        for k in range(count):
            latest = max(latest, bits[k])
        for k in range(count):
            n_last += bits[k] == latest
        last = np.int32(latest).view(np.float32)
        if 2 * n_last > count and last > layer.reference:
            events.counts[row], events.ties[row] = 0, last
            for k in range(count):
                kept, z = events.counts[row], events.z[row, k]
                events.z[row, kept], events.slots[row, kept] = z, events.slots[row, k]
                events.counts[row] = kept + (z < last)


@subroutine
def _sort_events(events: Events, n_rows: int, reference: np.float32) -> None:
    """Add the reference spike, as slot -1, and put each row in order of time."""
    space = sorting_space(events.z.shape[1])
    for row in range(n_rows):
        count = events.counts[row] = events.counts[row] + 1
        events.z[row, count - 1], events.slots[row, count - 1] = reference, -1
        sort_spikes(events.z[row, :count], events.slots[row, :count], space)


def _over_tiles(
    visit: Callable[..., None], in_order: bool = False, ties: bool = False
) -> Callable[..., None]:
    """Return a subroutine that calls `visit(zero, layer, events, tile, *arrays)` for each tile.

    `zero` has a lane for each neuron of the tile. Wide tiles share the cost of an event best.
    """

    def sweep(layer: Synapses, z_in: F32, arrays: tuple[F32, ...]) -> None:
        events, width = _no_events(layer), layer.weights.shape[1]
        for first_row in range(0, len(z_in), _BLOCK):
            n_rows = min(_BLOCK, len(z_in) - first_row)
            for field in range(layer.first_runs.size - 1):
                runs = layer.runs[layer.first_runs[field] : layer.first_runs[field + 1]]
                _list_events(runs, z_in, first_row, n_rows, layer.deadline, events)
                if ties:
                    _unlist_ties(layer, events, n_rows)
                if in_order:
                    _sort_events(events, n_rows, layer.reference)
                column = 0
                while column < width:
                    tile = Tile(first_row, n_rows, column, field * width + column)
                    if width - column >= 64:
                        visit(simd.zeros(64), layer, events, tile, *arrays)
                        column += 64
                    elif width - column >= 32:
                        visit(simd.zeros(32), layer, events, tile, *arrays)
                        column += 32
                    else:
                        visit(simd.zeros(16), layer, events, tile, *arrays)
                        column += 16

    # Machine code is linked by name, and that from the cache may come from several processes.
    sweep.__qualname__ = f"sweep{visit.__name__}"
    return subroutine(sweep)


@subroutine
def _settle(p: Vector, s: Vector, deadline: np.float32, z_out: F32, slopes: F32, at: int) -> None:
    inverse = if_less(_LEAST_SLOPE, s, 1 / s, 0)
    z = if_less(0, inverse, p * inverse, np.inf)
    store(z_out, at, if_less(z, deadline, z, np.inf))
    if slopes.size:
        store(slopes, at, if_less(z, deadline, inverse, 0))


@subroutine
def _fire_in_order(
    zero: Vector, layer: Synapses, events: Events, tile: Tile, z_out: F32, slopes: F32
) -> None:
    weights, width = layer.weights, layer.weights.shape[1]
    all_weights, is_summed = zero, False
    for row in range(np.uint64(tile.n_rows)):
        p, s, now = zero, zero - 1, np.float32(0)
        causal_p, causal_s, highest = p, s, s
        for k in range(np.uint64(events.counts[row])):
            z, slot = events.z[row, k], events.slots[row, k]
            # Simultaneous spikes act as one, or their order would decide who fires.
            if z > now:
                causal_p, causal_s = (
                    if_less(0, highest, causal_p, p),
                    if_less(0, highest, causal_s, s),
                )
                excess, now = multiply_add(s, z, -0.0 - p), z
                highest = if_less(excess, highest, highest, excess)
            w = (
                load(weights, slot * width + tile.column, zero)
                if slot >= 0
                else load(layer.reference_weights, tile.neuron, zero)
            )
            p, s = multiply_add(w, z, p), s + w
            if k & 63 == 63 and simd.total(if_less(0, highest, 0, 1)) == 0:
                break
        p, s = if_less(0, highest, causal_p, p), if_less(0, highest, causal_s, s)
        tie = events.ties[row]
        if tie < np.inf:
            if not is_summed:
                all_weights, is_summed = load(layer.reference_weights, tile.neuron, zero), True
                for at in range(tile.column, weights.size, width):
                    all_weights = all_weights + load(weights, at, zero)
            excess, w = multiply_add(s, tie, -0.0 - p), all_weights - (s + 1)
            p, s = if_less(0, excess, p, multiply_add(w, tie, p)), if_less(0, excess, s, s + w)
        at = (tile.first_row + np.intp(row)) * z_out.shape[1] + tile.neuron
        _settle(p, s, layer.deadline, z_out, slopes, at)


@subroutine
def _fire_late(
    zero: Vector, layer: Synapses, events: Events, tile: Tile, z_out: F32, slopes: F32
) -> None:
    weights, width = layer.weights, layer.weights.shape[1]
    reference = load(layer.reference_weights, tile.neuron, zero)
    for row in range(np.uint64(tile.n_rows)):
        # Two sets of sums take turns, so that an event need not wait for the one before.
        p = s = other_p = other_s = zero
        for k in range(np.uint64(events.counts[row])):
            w = load(weights, events.slots[row, k] * width + tile.column, zero)
            p, other_p = other_p, multiply_add(w, events.z[row, k], p)
            s, other_s = other_s, s + w
        p, s = p + other_p, s + other_s
        p, s = multiply_add(reference, layer.reference, p), s + (reference - 1)
        at = (tile.first_row + np.intp(row)) * z_out.shape[1] + tile.neuron
        _settle(p, s, layer.deadline, z_out, slopes, at)


@subroutine
def _add_gradients(
    zero: Vector,
    layer: Synapses,
    events: Events,
    tile: Tile,
    z_out: F32,
    errors: F32,
    gradients: F32,
    reference_gradients: F32,
) -> None:
    width = gradients.shape[1]
    reference_gradient = load(reference_gradients, tile.neuron, zero)
    common, has_ties = zero, False  # what a tie gives every input; the listed ones make up for it
    for row in range(np.uint64(tile.n_rows)):
        at = (tile.first_row + np.intp(row)) * z_out.shape[1] + tile.neuron
        error, z = load(errors, at, zero), load(z_out, at, zero)
        z = if_less(z, np.inf, z, 0)
        if events.ties[row] < np.inf:
            lead, has_ties = events.ties[row] - z, True
            common = multiply_add(error, if_less(lead, 0, lead, 0), common)
        until = if_less(z, events.ties[row], z, events.ties[row])
        for k in range(np.uint64(events.counts[row])):
            lead, place = events.z[row, k] - until, events.slots[row, k] * width + tile.column
            so_far = load(gradients, place, zero)
            store(gradients, place, multiply_add(error, if_less(lead, 0, lead, 0), so_far))
        lead = layer.reference - z
        reference_gradient = multiply_add(error, if_less(lead, 0, lead, 0), reference_gradient)
    store(reference_gradients, tile.neuron, reference_gradient)
    for place in range(tile.column, gradients.size if has_ties else 0, width):
        store(gradients, place, load(gradients, place, zero) + common)


_sweep_in_order = _over_tiles(_fire_in_order, in_order=True, ties=True)
_sweep_late = _over_tiles(_fire_late)
_sweep_gradients = _over_tiles(_add_gradients, ties=True)


@kernel
def fire_in_order(layer: Synapses, z_in: F32, z_out: F32, slopes: F32) -> None:
    """Fill `z_out` (rows, neurons) from `z_in` (rows, inputs), for any weights and times.

    At each spike, z (V - 1) = S z - P. A neuron's causal sums stop once that has been above 0.
    `slopes` receives 1 / S (0 if silent) for the backward pass, unless it is empty.
    """
    _sweep_in_order(layer, z_in, (z_out, slopes))


@kernel
def fire_late(layer: Synapses, z_in: F32, z_out: F32, slopes: F32) -> None:
    """Do what `fire_in_order` does, without a sort, for a layer that cannot fire early.

    If no neuron's positive weights sum to 1, V stays below 1 until the reference spike. If no input
    follows that spike either, every input is causal and their order does not matter.
    """
    _sweep_late(layer, z_in, (z_out, slopes))


@kernel
def add_weight_gradients(
    layer: Synapses, z_in: F32, z_out: F32, errors: F32, gradients: F32, reference_gradients: F32
) -> None:
    """Add dL/dw_ij = errors_j * min(z_i - z_j, 0) over the rows, with errors = dL/dz_out / S.

    The minimum drops the inputs that came too late to matter, so no sort is needed.
    """
    _sweep_gradients(layer, z_in, (z_out, errors, gradients, reference_gradients))


@kernel
def add_input_gradients(
    layer: Synapses, z_in: F32, z_out: F32, errors: F32, gradients: F32
) -> None:
    """Add dL/dz_i = sum of errors_j * w_ij over the neurons j that fired after input i."""
    width, zero = layer.weights.shape[1], simd.zeros(LANES)
    for row in range(len(z_in)):
        for field in range(layer.first_runs.size - 1):
            at = row * z_out.shape[1] + field * width
            for run in range(layer.first_runs[field], layer.first_runs[field + 1]):
                for step in range(layer.runs[run, 1]):
                    source, slot = layer.runs[run, 0] + step, layer.runs[run, 2] + step
                    z, gradient = z_in[row, source], zero
                    if z < layer.deadline:
                        for j in range(0, width, LANES):
                            w = load(layer.weights, slot * width + j, zero)
                            w = if_less(z, load(z_out, at + j, zero), w, 0)
                            gradient = multiply_add(w, load(errors, at + j, zero), gradient)
                        gradients[row, source] += simd.total(gradient)
