"""Kernels for what follows the hidden spikes: the class scores, and the spikes for children."""

from __future__ import annotations

from hybridsnn import simd
from hybridsnn.arrays import F32
from hybridsnn.jit import kernel
from hybridsnn.simd import LANES, if_less, load, multiply_add, store


@kernel
def read_out(z: F32, deadline: float, weights: F32, bias: F32, scores: F32) -> None:
    """Fill scores_k = bias_k + sum of weights[k, j] * (deadline - z_j) over the spikes j."""
    n_classes, n_neurons = weights.shape
    last, zero = n_classes - 1, simd.zeros(LANES)
    for row in range(len(z)):
        # Four classes at a time hide the latency of the sums; the last class may repeat.
        for k0 in range(0, n_classes, 4):
            k1, k2, k3 = min(k0 + 1, last), min(k0 + 2, last), min(k0 + 3, last)
            s0 = s1 = s2 = s3 = zero
            for j in range(0, n_neurons, LANES):
                lead = deadline - load(z, row * n_neurons + j, zero)
                lead = if_less(0, lead, lead, 0)
                s0 = multiply_add(lead, load(weights, k0 * n_neurons + j, zero), s0)
                s1 = multiply_add(lead, load(weights, k1 * n_neurons + j, zero), s1)
                s2 = multiply_add(lead, load(weights, k2 * n_neurons + j, zero), s2)
                s3 = multiply_add(lead, load(weights, k3 * n_neurons + j, zero), s3)
            scores[row, k0] = bias[k0] + simd.total(s0)
            scores[row, k1] = bias[k1] + simd.total(s1)
            scores[row, k2] = bias[k2] + simd.total(s2)
            scores[row, k3] = bias[k3] + simd.total(s3)


@kernel
def retime(z: F32, deadline: float, halvings: int, end: float) -> None:
    """Express spikes, in place, for readers whose time constant is halved `halvings` times.

    Halving tau squares z. The readers' clock is set so that the deadline falls at z = `end`.
    """
    zero = simd.zeros(LANES)
    for at in range(0, z.size, LANES):
        share = load(z, at, zero) / deadline
        for _ in range(halvings):
            share = share * share
        store(z, at, share * end)
