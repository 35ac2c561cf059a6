"""A first-spike network while it learns: its starting point, steps, pruning and freezing."""

from __future__ import annotations

import math

import numpy as np

from hybridsnn.arrays import F32, F64, I64, Bool, aligned_zeros, read_only
from hybridsnn.simd import LANES
from hybridsnn.spikes import Signal
from hybridsnn.units import adam
from hybridsnn.units.first_spike import descent
from hybridsnn.units.first_spike.descent import Parameters, Scratch
from hybridsnn.units.first_spike.kernels import Synapses, fire_late
from hybridsnn.units.first_spike.layer import NO_SLOPES, Layer, find_runs
from hybridsnn.units.first_spike.network import MOST_HALVINGS, FirstSpikeNetwork
from hybridsnn.units.first_spike.wiring import Wiring

# The deadline over the reference time. With this weight, the reference alone fires right on it.
_WINDOW = 1.2
_NEUTRAL_REFERENCE = _WINDOW / (_WINDOW - 1)
_FADING = 0.9
_START = 0.3  # spread of the starting weights, in units of their scale


class Learner:
    """The parameters and optimiser state of one candidate.

    Every parameter has a scale, worked out from the input's activity so that scores start near 1.
    Steps are in units of that scale, so one learning rate suits any data.
    """

    def __init__(
        self,
        wiring: Wiring,
        sample: Signal,
        n_classes: int,
        batch: int,
        decay: float,
        rng: np.random.Generator,
    ) -> None:
        self._wiring, self._sample, self._n_classes = wiring, sample, n_classes
        self._input_rates: F64 = sample.fired.mean(axis=0)
        n_neurons = len(wiring.fields) * wiring.width
        size = wiring.fields.size * wiring.width + n_neurons * (1 + n_classes) + n_classes
        self._state: F32 = aligned_zeros((adam.N_ROWS, -(-size // LANES) * LANES))
        self._values, self._gradients = self._row(adam.VALUE), self._row(adam.GRADIENT)
        self._frozen = Parameters(*map(read_only, self._values))
        reference = np.float32(sample.layout.latest)
        self._synapses = Synapses(
            *find_runs(wiring.fields), *self._frozen[:2], reference, np.float32(reference * _WINDOW)
        )
        widths = sample.layout.n_channels, n_neurons, n_neurons, n_neurons, n_classes
        self._work = Scratch(*(aligned_zeros((batch, width)) for width in widths))
        self._n_steps = 0
        self._sensitivity = np.zeros(self._state.shape[1], np.float32)
        self._initialise(decay, rng)

    def _row(self, row: int) -> Parameters:
        fields, _, width = self._wiring
        ends = np.cumsum(
            width * np.array([fields.size, len(fields), len(fields) * self._n_classes])
        )
        weights, references, readout, bias = np.split(self._state[row], ends)
        readout = readout.reshape(self._n_classes, -1)
        return Parameters(weights.reshape(-1, width), references, readout, bias[: self._n_classes])

    def _initialise(self, decay: float, rng: np.random.Generator) -> None:
        fields, values, synapses = self._wiring.fields, self._values, self._synapses
        leads = (synapses.deadline - self._sample.z).clip(min=0)
        input_norm = math.sqrt(max(np.square(leads).mean(axis=0)[fields].sum(axis=1).mean(), 1))
        weight = 0.5 / max(fields.shape[1], 32)
        drive = weight * input_norm
        readout = 2 * (_NEUTRAL_REFERENCE - 1) / drive / math.sqrt(len(values.reference_weights))
        values.weights[:] = rng.standard_normal(values.weights.shape, np.float32) * _START * weight
        values.reference_weights[:] = _NEUTRAL_REFERENCE
        values.readout[:] = rng.standard_normal(values.readout.shape, np.float32) * _START * readout
        scales = weight, 0.3 * drive / float(synapses.deadline - synapses.reference), readout, 0.1
        for step, scale in zip(self._row(adam.STEP), scales, strict=True):
            step[:] = scale
        decays = self._row(adam.DECAY)
        decays.weights[:] = decays.readout[:] = decay

    def learn(self, spikes: Signal, labels: I64, rate: float) -> None:
        """Take a step for each batch of the rows."""
        self._n_steps = descent.descend(
            self._synapses,
            self._state,
            self._frozen,
            self._gradients,
            self._work,
            read_only(spikes.z),
            labels,
            rate,
            self._n_steps,
        )

    def _hidden(self) -> F32:
        z = np.empty((len(self._sample), len(self._values.reference_weights)), np.float32)
        fire_late(self._synapses, read_only(self._sample.z), z, NO_SLOPES)
        return z

    def _fed(self) -> Bool:
        """Return which neurons still have a synapse from the input."""
        by_field = self._values.weights.reshape(*self._wiring.fields.shape, -1)
        return np.ravel(by_field.any(axis=1))

    def _ops_by_parameter(self) -> F32:
        """Return how often each parameter's synapse is used per decision; 0 once it is pruned."""
        fields, _, width = self._wiring
        fed = self._fed()
        hidden_rates = (self._hidden() < np.inf).mean(axis=0) * fed
        ops = np.zeros(self._state.shape[1], np.float32)
        parts = (
            np.repeat(self._input_rates[fields.ravel()], width),
            fed,
            np.tile(hidden_rates, self._n_classes),
        )
        np.concatenate(parts, out=ops[: sum(map(len, parts))])
        ops *= self._state[adam.STEP] > 0
        return ops

    def note_sensitivity(self) -> None:
        """Add the gradients' present variance to a slowly fading sum, by which `prune` judges.

        Adam's own estimate forgets the synapses of whatever is already learned, rare classes too.
        """
        self._sensitivity *= _FADING
        self._sensitivity += self._state[adam.VARIANCE]

    def ops(self) -> float:
        """Estimate the mean operations per decision."""
        return float(self._ops_by_parameter().sum())

    def prune(self, most_ops: float) -> None:
        """Remove, for good, the synapses that matter least for their cost, down to `most_ops`."""
        state, ops = self._state, self._ops_by_parameter()
        if ops.sum() <= most_ops:
            return
        # Zeroing a weight raises the loss by about w^2 times the variance of its gradient.
        worth = np.square(state[adam.VALUE]) * self._sensitivity / (ops + 0.01)
        synapses = np.flatnonzero(state[adam.DECAY] > 0)
        ranked = synapses[np.argsort(worth[synapses])]
        n_removed = np.searchsorted(np.cumsum(ops[ranked], dtype=float), ops.sum() - most_ops) + 1
        for row in (adam.VALUE, adam.STEP, adam.DECAY):
            state[row, ranked[:n_removed]] = 0

    def freeze(self) -> FirstSpikeNetwork:
        """Return the network as it stands."""
        fields, field_rows, _ = self._wiring
        weights, references, readout, bias = self._values
        reference, deadline = float(self._synapses.reference), float(self._synapses.deadline)
        z = self._hidden()
        leads = (deadline - z).clip(min=0)
        # A neuron with no input left is a constant, and belongs in the bias.
        fed = self._fed()
        bias = bias + (readout[:, ~fed] * leads[0, ~fed]).sum(axis=1)
        # Children's time constant spreads nearly all of these spikes over their input window.
        early = np.quantile(leads[leads > 0], 0.95) if leads.any() else deadline
        halvings = min(round(math.log2(deadline / early)), MOST_HALVINGS)
        n_inputs = self._sample.layout.n_channels
        layer = Layer(n_inputs, fields, weights, references * fed, reference, deadline)
        return FirstSpikeNetwork(layer, readout * fed, bias, field_rows, halvings)
