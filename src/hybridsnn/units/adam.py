"""Adam on a state array that has a column for each parameter."""

from __future__ import annotations

from hybridsnn import simd
from hybridsnn.arrays import F32
from hybridsnn.jit import kernel
from hybridsnn.simd import LANES, load, multiply_add, store

# The rows. STEP scales a parameter's steps, so 0 freezes it. Their length is a multiple of LANES.
VALUE, GRADIENT, MEAN, VARIANCE, STEP, DECAY = range(6)
N_ROWS = 6

_MOMENTUM, _MEMORY = 0.9, 0.99


@kernel
def adam_step(state: F32, rate: float, n_steps: int) -> None:
    """Take one step with decoupled weight decay, and clear the gradients."""
    size, zero = state.shape[1], simd.zeros(LANES)
    correction = 1 / (1 - _MEMORY**n_steps)
    for i in range(0, size, LANES):
        # The offset keeps idle synapses' moments from fading into slow denormal numbers.
        gradient = load(state, GRADIENT * size + i, zero) + 1e-15
        mean = load(state, MEAN * size + i, zero) * _MOMENTUM + gradient * (1 - _MOMENTUM)
        variance = load(state, VARIANCE * size + i, zero) * _MEMORY
        variance = multiply_add(gradient * gradient, 1 - _MEMORY, variance)
        step = load(state, STEP * size + i, zero) * mean
        step = step / (simd.square_root(variance * correction) + 1e-10)
        value = load(state, VALUE * size + i, zero)
        step = multiply_add(value, load(state, DECAY * size + i, zero), step)
        store(state, VALUE * size + i, value - step * rate)
        store(state, GRADIENT * size + i, zero)
        store(state, MEAN * size + i, mean)
        store(state, VARIANCE * size + i, variance)
