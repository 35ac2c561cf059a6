"""A dense LIF layer while it learns: its start, and Adam's steps."""

from __future__ import annotations

import math

import numpy as np

from hybridsnn.arrays import I8, I64, aligned_zeros, read_only
from hybridsnn.simd import LANES
from hybridsnn.spikes import ENDED
from hybridsnn.units import adam
from hybridsnn.units.lif.kernels import Parameters, add_gradients

_MOST_LEAK = 0.995
_RATE_COST = 0.5  # on the mean squared firing rate, which keeps spikes few


class Learner:
    """Every step is relative to its parameter's natural size, so one rate suits any input."""

    def __init__(
        self,
        sample: I8,
        steady: bool,
        steps: int,
        n: int,
        recurrent: bool,
        n_classes: int,
        rng: np.random.Generator,
    ) -> None:
        self._steady, self._steps, self._n_steps = steady, steps, 0
        self._n_inputs = n_inputs = sample.shape[2]
        self._shapes = (n_inputs + n * recurrent, n), (n,), (n_classes, n), (n_classes,), (1,)
        self._sizes = [-(-math.prod(shape) // LANES) * LANES for shape in self._shapes]
        self._state = aligned_zeros((adam.N_ROWS, sum(self._sizes)))
        self.values, self._gradients, sizes = map(
            self._views, (adam.VALUE, adam.GRADIENT, adam.STEP)
        )

        live = sample[sample[:, :, 0] != ENDED].astype(np.float32)
        leak = 1 - np.clip(
            2.5 / math.sqrt(len(live) / len(sample) if not steady else steps), 0.05, 0.4
        )
        spread = math.sqrt(1 - leak**2) / max(math.sqrt((live**2).sum(axis=1).mean()), 0.1)
        weights = self.values.weights
        weights[:n_inputs] = rng.normal(0, spread, (n_inputs, n))
        weights[n_inputs:] = rng.normal(0, 0.3 / math.sqrt(n), weights[n_inputs:].shape)
        # The usual input then leaves each neuron a little below its threshold.
        usual = np.einsum("i,ij->j", live.mean(axis=0), weights[:n_inputs])
        self.values.bias[:] = (1 - leak) * rng.uniform(-0.3, 0.9, n) - usual
        self.values.readout[:] = rng.normal(0, 2 / math.sqrt(n), (n_classes, n))
        self.values.leak[:] = leak
        sizes.weights[:n_inputs], sizes.weights[n_inputs:] = spread, 0.2 / math.sqrt(n)
        sizes.bias[:], sizes.offsets[:], sizes.leak[:] = 0.3 * (1 - leak), 0.3, 0.1 * (1 - leak)
        sizes.readout[:] = 12 / math.sqrt(n)
        self._views(adam.DECAY).weights[:] = 0.01
        # Typed read-only, so that the forward kernel is the very one that prediction compiles.
        self._frozen = Parameters(*map(read_only, self.values))

    def _views(self, row: int) -> Parameters:
        parts = np.split(self._state[row], np.cumsum(self._sizes)[:-1])
        return Parameters(
            *(
                part[: math.prod(shape)].reshape(shape)
                for part, shape in zip(parts, self._shapes, strict=True)
            )
        )

    def learn(self, x: I8, labels: I64, rate: float) -> None:
        """Take one step on a batch."""
        recurrent, gradients = self.values.weights[self._n_inputs :], self._state[adam.GRADIENT]
        back = aligned_zeros(recurrent.T.shape)
        back[:] = recurrent.T
        steps, cost = (
            self._steps if self._steady else x.shape[1],
            _RATE_COST / len(self.values.bias),
        )
        add_gradients(self._frozen, back, x, self._steady, steps, labels, cost, self._gradients)
        self._n_steps += 1
        # Through many steps a gradient can explode, and one such batch would stall Adam for long.
        if not max(gradients.max(), -gradients.min()) < 1e12:
            gradients[:] = 0
        adam.adam_step(self._state, rate, self._n_steps)
        self.values.leak[0] = min(max(self.values.leak[0], 0), _MOST_LEAK)
