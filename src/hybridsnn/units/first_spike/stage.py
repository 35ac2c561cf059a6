"""The layers of a Mostafa network while it learns: gradients, regularisers and steps."""

from __future__ import annotations

import math

import numpy as np

from hybridsnn.arrays import F32, F64, I64, Bool, aligned_zeros, read_only, softmax
from hybridsnn.jit import kernel
from hybridsnn.simd import LANES
from hybridsnn.spikes import Signal
from hybridsnn.units import adam
from hybridsnn.units.first_spike import kernels
from hybridsnn.units.first_spike.layer import Layer, find_runs
from hybridsnn.units.first_spike.spiking_network import SILENT_OUTPUT, live_spikes

# A spike time is far more sensitive to the sum of a neuron's weights than to any one of them, and
# would swing wildly at a useful step size. So that direction is damped, before Adam and after it.
_SUM_GRADIENT, _SUM_STEP = 0.1, 0.02


@kernel
def column_sums(matrix: F32) -> F32:
    """Return the sum over each neuron's inputs."""
    sums = np.zeros(matrix.shape[1], np.float32)
    for i in range(len(matrix)):
        for j in range(sums.size):
            sums[j] += matrix[i, j]
    return sums


@kernel
def _add_to_gradients(gradients: F32, weights: F32, factor: np.float32, offsets: F32) -> float:
    """Add factor * weights + offsets, and return the norm of the result."""
    squares = np.zeros(offsets.size, np.float32)
    for i in range(len(weights)):
        for j in range(offsets.size):
            gradients[i, j] += factor * weights[i, j] + offsets[j]
            squares[j] += gradients[i, j] * gradients[i, j]
    return math.sqrt(squares.sum())


class Stage:
    """One dense layer while it learns. The reference spike's weights are the last row."""

    def __init__(
        self,
        n_inputs: int,
        size: int,
        reference: bool,
        rng: np.random.Generator,
        firing: float = 1.0,
    ) -> None:
        self.size, self._fields = size, np.arange(n_inputs, dtype=np.int32)[np.newaxis]
        shape = n_inputs + 1, -(-size // LANES) * LANES
        self.state: F32 = aligned_zeros((adam.N_ROWS, math.prod(shape)))
        self.weights, self.gradients, steps = (
            self.state[row].reshape(shape) for row in (adam.VALUE, adam.GRADIENT, adam.STEP)
        )
        # Zhou et al.'s start: each neuron's weights sum to about 4, so every neuron fires.
        # Where only the share `firing` of the inputs fire, their weights still sum to 2.
        scale = 8 / (n_inputs + 1) / min(2 * firing, 1)
        self.weights[:-1, :size] = rng.random((n_inputs, size), np.float32) * scale
        steps[: n_inputs + reference, :size] = scale
        self._sums = column_sums(self.weights)
        frozen = read_only(self.weights)
        self.synapses = kernels.Synapses(
            *find_runs(self._fields), frozen[:-1], frozen[-1], np.float32(1), np.float32(np.inf)
        )

    def fire(self, z_in: F32) -> tuple[F32, F32]:
        z_out, slopes = np.empty((2, len(z_in), self.weights.shape[1]), np.float32)
        kernels.fire_in_order(self.synapses, read_only(z_in), z_out, slopes)
        return z_out, slopes

    def regularise(self, sum_cost: float, l2: float, most_norm: float) -> None:
        """Add the regularisers' gradients, then scale all down to `most_norm` per input.

        They are sum_cost * max(0, 1 - a neuron's sum of weights), and l2 * each weight squared.
        """
        push = np.float32(sum_cost) * (self._sums < 1)
        push[self.size :] = 0
        norm = _add_to_gradients(self.gradients, self.weights, np.float32(2 * l2), -push)
        if norm > most_norm * self._fields.size:
            self.gradients *= most_norm * self._fields.size / norm

    def step(self, rate: float, n_steps: int) -> None:
        """Move the weights, and clear the gradients."""
        weights, gradients, n_inputs = self.weights[:-1], self.gradients[:-1], self._fields.size
        before = self._sums - self.weights[-1]
        gradients -= column_sums(gradients) * np.float32((1 - _SUM_GRADIENT) / n_inputs)
        adam.adam_step(self.state, rate, n_steps)
        drift = column_sums(weights) - before
        weights -= drift * np.float32((1 - _SUM_STEP) / n_inputs)
        self._sums = before + _SUM_STEP * drift + self.weights[-1]

    def start_from(self, weights: F32) -> None:
        """Set the weights, the reference spike's included."""
        self.weights[:] = weights
        self._sums = column_sums(self.weights)

    def freeze(self) -> Layer:
        return Layer(
            self._fields.size, self._fields, self.weights[:-1], self.weights[-1], 1, math.inf
        )


def add_loss_gradients(
    stages: list[Stage], spikes: Signal, labels: I64, weights: F64, skip_below: float = 0
) -> Bool:
    """Add the gradient of the mean of weights * cross-entropy, with the outputs' -z as logits.

    Return which rows were left out, as their weight times error is at most `skip_below`.
    """
    passes = []
    for stage in stages:
        z_out, slopes = stage.fire(spikes.z)
        passes.append((spikes.z, z_out, slopes))
        spikes = live_spikes(z_out, stage.size)
    by_z = -softmax(-np.minimum(spikes.z, SILENT_OUTPUT).astype(float))
    by_z[np.arange(len(labels)), labels] += 1
    negligible: Bool = weights * by_z.max(axis=1) <= skip_below
    kept = np.flatnonzero(~negligible)
    pulls = (by_z * weights[:, np.newaxis] / len(labels))[kept].astype(np.float32)
    for stage, arrays in zip(reversed(stages), reversed(passes), strict=True):
        z_in, z_out, errors = (array[kept] for array in arrays)
        errors[:, : stage.size] *= pulls
        given = stage.synapses, read_only(z_in), z_out, errors
        kernels.add_weight_gradients(*given, stage.gradients[:-1], stage.gradients[-1])
        if stage is not stages[0]:
            pulls = np.zeros_like(z_in)
            kernels.add_input_gradients(*given, pulls)

    return negligible
