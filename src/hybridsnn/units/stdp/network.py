"""A trained STDP layer, whose neurons vote for the classes that they answered in training."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hybridsnn.arrays import F32, F64, I64, U8, aligned_zeros, frozen_copy, read_only
from hybridsnn.cost import Counts
from hybridsnn.simd import LANES
from hybridsnn.spikes import TOP_LEVEL, Layout, Levels, Signal
from hybridsnn.units.base import Network, Response
from hybridsnn.units.stdp import kernels
from hybridsnn.units.stdp.kernels import Circuit, Plasticity, Showing
from hybridsnn.units.stdp.poisson import MOST_SPIKES

MOST_STEPS, MOST_TRIES = 2000, 20
FROZEN = Plasticity(
    np.float32(0), False, np.float32(0), np.float32(0), np.float32(0), np.float32(1), 0
)
_VOTE_GRID = 2**20  # votes are multiples of its inverse, so their sums are exact in any order
_LEAST_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class STDPNetwork(Network, name="stdp"):
    """A class scores the logarithm of its share of the votes. Children read the spike counts."""

    weights: F32  # (inputs, neurons)
    thresholds: F32  # mV above rest
    votes: F32  # (neurons, classes): what each spike adds
    conductances: bool
    inhibition: float
    steps: int  # this and the next three are as in `Showing`
    gain: float
    equalise: bool
    tries: int

    def __post_init__(self) -> None:
        weights = frozen_copy("weights", self.weights, np.float32, (-1, -1))
        thresholds = frozen_copy("thresholds", self.thresholds, np.float32, weights.shape[1:])
        votes = frozen_copy("votes", self.votes, np.float32, (len(thresholds), -1))
        if not (weights.size and votes.size and weights.min() >= 0 and votes.min() >= 0):
            raise ValueError("Weights and votes must exist, and not be negative.")
        if not (self.steps in range(1, MOST_STEPS + 1) and self.tries in range(1, MOST_TRIES + 1)):
            raise ValueError("The input is shown for too long or too short a time.")
        if not (0 < self.gain < math.inf and 0 <= self.inhibition < math.inf):
            raise ValueError("The gain must be above 0, and the inhibition not below.")
        self._set(weights=weights, thresholds=thresholds, votes=votes)

    def circuit(self) -> Circuit:
        """Return a copy of the layer as kernels take it."""
        n_inputs, n = self.weights.shape
        weights = aligned_zeros((n_inputs, -(-n // LANES) * LANES))
        thresholds = aligned_zeros(weights.shape[1:])
        weights[:, :n], thresholds[:n] = self.weights, self.thresholds
        thresholds[n:] = np.inf
        return Circuit(
            weights, thresholds, np.float32(self.conductances), np.float32(self.inhibition)
        )

    @cached_property
    def _circuit(self) -> Circuit:
        return self.circuit()

    @cached_property
    def _fan_out(self) -> I64:
        return np.asarray(np.count_nonzero(self.weights, axis=1))

    @cached_property
    def _votes(self) -> F64:
        return np.asarray(np.rint(self.votes * float(_VOTE_GRID)), float)

    def show(
        self, circuit: Circuit, rule: Plasticity, state: kernels.State, levels: U8, salts: I64
    ) -> tuple[U8, I64]:
        """Return the spike counts and the work of `kernels.show`."""
        if levels.shape[1] != len(self.weights):
            raise ValueError(f"The layer has {len(self.weights)} inputs, not {levels.shape[1]}.")
        showing = Showing(int(self.steps), float(self.gain), bool(self.equalise), int(self.tries))
        counts = np.zeros((len(levels), len(self.votes)), np.uint8)
        work = np.zeros((len(levels), 5), np.int64)
        kernels.show(
            circuit, rule, showing, state, read_only(levels), salts, self._fan_out, counts, work
        )
        return counts, work

    def run(self, spikes: Signal) -> Response:
        state, salts = kernels.resting_state(self._circuit), np.zeros(len(spikes), np.int64)
        counts, work = self.show(self._circuit, FROZEN, state, spikes.levels, salts)
        votes = counts @ self._votes
        scores = np.log(votes / votes.sum(axis=1, keepdims=True).clip(min=1) + _LEAST_SHARE)
        layout = Layout(1, 1, len(self.votes))
        return Response(scores.astype(np.float32), Levels(counts, layout), [work])

    def _counts(self, work: I64, voting: I64) -> Counts:
        input_ops, input_spikes, excitatory, inhibitory, tries = work
        n = len(self.votes)
        ops = input_ops + excitatory + inhibitory * (n - 1) + voting
        return Counts(ops, 0, tries * self.steps * 2 * n, input_spikes + excitatory + inhibitory)

    def count(self, spikes: Signal, response: Response) -> Counts:
        voting = response.spikes.levels @ np.count_nonzero(self._votes, axis=1)
        return self._counts(response.layers[0].T, voting)

    @cached_property
    def worst_case(self) -> Counts:
        """Poisson counts have no limit, so this takes their means at the highest rates."""
        n_inputs, n = self.weights.shape
        strengths = self.gain * (1 + np.arange(self.tries) / 2)
        if not self.equalise:
            strengths = n_inputs * (TOP_LEVEL * strengths).clip(max=MOST_SPIKES)
        excitatory, inhibitory = (
            n * -(-self.steps // pause) for pause in (kernels.E_PAUSE, kernels.I_PAUSE)
        )
        inputs = math.ceil(strengths.sum())
        work = [inputs * n, inputs, self.tries * excitatory, self.tries * inhibitory, self.tries]
        voting = excitatory // n * np.count_nonzero(self._votes)
        return Counts(*map(int, self._counts(np.array(work), np.array(voting))))

    def effort(self, spikes: Signal) -> float:
        return 2e-5 + 2e-10 * self.steps * len(self.votes)

    @property
    def parameters(self) -> int:
        return int(self._fan_out.sum()) + int(np.count_nonzero(self.votes))

    @property
    def dense_weights(self) -> int:
        return self.weights.size

    def __str__(self) -> str:
        return f"{len(self.votes):,} STDP neurons"
