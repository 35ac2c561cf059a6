"""The training kernel: Adam on the cross-entropy of the readout, a batch at a time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hybridsnn import simd
from hybridsnn.arrays import F32, I64
from hybridsnn.jit import kernel, subroutine
from hybridsnn.simd import LANES, if_less, load, multiply_add, store
from hybridsnn.units.adam import VALUE, adam_step
from hybridsnn.units.first_spike.kernels import Synapses, add_weight_gradients, fire_late
from hybridsnn.units.first_spike.readout import read_out

# Most rows are soon right beyond doubt. Leaving out their backward pass saves a third of the time.
_NEGLIGIBLE_ERROR = 0.02
_NEGLIGIBLE_CLASS = 0.002
# Below 1, the sum of a neuron's positive weights proves that it cannot fire early.
_MOST_EXCITATION = 0.98


class Parameters(NamedTuple):
    """Views of one row of the state."""

    weights: F32  # (slots, width)
    reference_weights: F32  # (neurons,)
    readout: F32  # (classes, neurons)
    bias: F32  # (classes,)


class Scratch(NamedTuple):
    """Working space for one batch."""

    z_in: F32  # (batch, inputs)
    z_out: F32  # (batch, neurons)
    slopes: F32  # (batch, neurons)
    errors: F32  # (batch, neurons)
    scores: F32  # (batch, classes)


@subroutine
def _score_gradients(scores: F32, row: int, label: int) -> bool:
    """Turn a row of scores into dL/dscores. Return whether they are worth a backward pass."""
    top, total = scores[row, 0], np.float32(0)
    for k in range(scores.shape[1]):
        top = max(top, scores[row, k])
    for k in range(scores.shape[1]):
        gap = scores[row, k] - top
        scores[row, k] = np.exp(gap) if gap > -8 else np.float32(0)
        total += scores[row, k]
    # The label's gradient balances the others that are kept, or all scores would drift upwards.
    scores[row, label] = error = np.float32(0)
    for k in range(scores.shape[1]):
        probability = scores[row, k] / total
        scores[row, k] = probability if probability > _NEGLIGIBLE_CLASS else np.float32(0)
        error += scores[row, k]
    scores[row, label] = -error
    return bool(error > _NEGLIGIBLE_ERROR)


@subroutine
def _backward_through_readout(
    readout: F32, deadline: np.float32, gradients: Parameters, work: Scratch, row: int, kept: int
) -> None:
    """Add one row's readout gradients, and put its spikes and errors in row `kept` of `work`."""
    n_neurons, zero = readout.shape[1], simd.zeros(LANES)
    source, target = row * n_neurons, kept * n_neurons
    for j in range(0, n_neurons, LANES):
        store(work.z_out, target + j, load(work.z_out, source + j, zero))
        store(work.errors, target + j, zero)
    for k in range(len(readout)):
        error = work.scores[row, k]
        if error == 0:
            continue
        gradients.bias[k] += error
        for j in range(0, n_neurons, LANES):
            lead, at = deadline - load(work.z_out, target + j, zero), k * n_neurons + j
            so_far = load(gradients.readout, at, zero)
            store(gradients.readout, at, multiply_add(if_less(0, lead, lead, 0), error, so_far))
            pull = load(readout, at, zero) * load(work.slopes, source + j, zero)
            store(work.errors, target + j, load(work.errors, target + j, zero) - pull * error)


@subroutine
def _cap_excitation(weights: F32, n_fields: int) -> None:
    """Scale down any neuron whose positive weights sum to more than _MOST_EXCITATION."""
    width, zero = weights.shape[1], simd.zeros(LANES)
    field_size = weights.size // n_fields
    for field in range(n_fields):
        for column in range(0, width, LANES):
            places = range(field * field_size + column, (field + 1) * field_size, width)
            excitation = zero
            for at in places:
                w = load(weights, at, zero)
                excitation = excitation + if_less(0, w, w, 0)
            scale = if_less(_MOST_EXCITATION, excitation, _MOST_EXCITATION / excitation, 1)
            if simd.total(1 - scale) > 0:
                for at in places:
                    store(weights, at, load(weights, at, zero) * scale)


@kernel
def descend(
    layer: Synapses,
    state: F32,
    values: Parameters,
    gradients: Parameters,
    work: Scratch,
    z: F32,
    labels: I64,
    rate: float,
    n_steps: int,
) -> int:
    """Take a step for each whole batch of rows, and return the new count of steps.

    `layer`, `values` and `gradients` are views of `state`. The first two are typed read-only, so
    that the forward kernels are the very ones that prediction compiles.
    """
    batch = len(work.scores)
    weights = state[VALUE, : values.weights.size].reshape(values.weights.shape)
    for start in range(0, len(z) - batch + 1, batch):
        fire_late(layer, z[start : start + batch], work.z_out, work.slopes)
        read_out(work.z_out, np.float64(layer.deadline), values.readout, values.bias, work.scores)
        kept = 0
        for row in range(batch):
            if _score_gradients(work.scores, row, labels[start + row]):
                _backward_through_readout(
                    values.readout, layer.deadline, gradients, work, row, kept
                )
                for i in range(z.shape[1]):
                    work.z_in[kept, i] = z[start + row, i]
                kept += 1
        add_weight_gradients(
            layer,
            work.z_in[:kept],
            work.z_out,
            work.errors,
            gradients.weights,
            gradients.reference_weights,
        )
        n_steps += 1
        adam_step(state, rate, n_steps)
        _cap_excitation(weights, layer.first_runs.size - 1)
    return n_steps
