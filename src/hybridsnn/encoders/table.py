"""The table encoder: overlapping triangular fields along each column."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hybridsnn.arrays import F32, F64, I32, I64, Array, frozen_copy, read_only
from hybridsnn.cost import Counts
from hybridsnn.encoders.base import Code, Encoder, spread_sample
from hybridsnn.errors import InputError, check_number
from hybridsnn.jit import kernel, subroutine
from hybridsnn.spikes import WINDOW_END, Layout, Spikes

_SAMPLE_VALUES = 2_000_000
_CUT = 0.2  # a field's response up to which it stays silent


@subroutine
def _fire(z: F32, row: int, channel: int, response: float) -> None:
    if channel >= 0 and response > _CUT:
        z[row, channel] = WINDOW_END - (WINDOW_END - 1) * (response - _CUT) / (1 - _CUT)


@kernel
def _respond(values: F64, first_knots: I32, knots: F64, channels: I32, z: F32) -> None:
    """Fire the fields of the two knots around each value, the nearer one earlier."""
    for row in range(len(values)):
        for column in range(values.shape[1]):
            value, first = values[row, column], first_knots[column]
            last = first_knots[column + 1] - 1
            if first == last:
                continue
            left = first
            for knot in range(first + 1, last):
                left += value >= knots[knot]
            # Halves, because the difference of two finite numbers can overflow.
            share = (value / 2 - knots[left] / 2) / (knots[left + 1] / 2 - knots[left] / 2)
            share = min(max(share, 0.0), 1.0)
            _fire(z, row, channels[left], 1 - share)
            _fire(z, row, channels[left + 1], share)


@dataclass(frozen=True, eq=False)
class TableCode(Code, name="table"):
    """Each column has ascending knots, and each knot that is not mute has a channel."""

    first_knots: I32  # (columns + 1,): where each column's knots start
    knots: F64
    mute: Array  # per knot

    def __post_init__(self) -> None:
        knots = frozen_copy("knots", self.knots, np.float64, (-1,))
        first = frozen_copy("first_knots", self.first_knots, np.int32, (-1,))
        if len(first) < 2 or first[0] != 0 or first[-1] != len(knots) or np.diff(first).min() < 1:
            raise ValueError("The columns do not divide the knots between them.")
        mute = frozen_copy("mute", self.mute, np.bool_, knots.shape)
        self._set(first_knots=first, knots=knots, mute=mute)

    @cached_property
    def _channels(self) -> I32:
        return np.where(self.mute, -1, np.cumsum(~self.mute) - 1).astype(np.int32)

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (len(self.first_knots) - 1,)

    @cached_property
    def layout(self) -> Layout:
        return Layout(1, 1, max(1, int((~self.mute).sum())))

    @property
    def worst_case(self) -> Counts:
        voiced = np.add.reduceat(~self.mute, self.first_knots[:-1])
        return Counts(neuron_updates=int((voiced > 0).sum()), spikes=int(voiced.clip(max=2).sum()))

    def encode(self, prepared: Array) -> Spikes:
        values = read_only(prepared.astype(np.float64, copy=False))
        z = np.full((len(values), self.layout.n_channels), np.inf, np.float32)
        _respond(values, self.first_knots, self.knots, self._channels, z)
        return Spikes(z, self.layout)


@dataclass
class TableEncoder(Encoder, name="table"):
    """Up to two spikes per column, from fields centred on its quantiles. Scale does not matter.

    A value that fills more than half of a column is coded by silence.

    Parameters
    ----------
    fields : int
        The most fields for one column.
    """

    fields: int = 6

    def __post_init__(self) -> None:
        check_number("fields", self.fields, above=1, at_most=256, whole=True)

    def fit(self, X: Array, labels: I64, rows: I64, seed: int) -> TableCode:
        if X.ndim != 2:
            raise InputError(f"A table needs the shape (rows, columns); got {X.shape}.")
        sample = spread_sample(rows, max(2000, _SAMPLE_VALUES // X.shape[1]))
        knots, mute = [], []
        for index, column in enumerate(X[sample].T):
            values, counts = np.unique(column.astype(np.float64), return_counts=True)
            usual = values[counts > len(column) / 2]
            if len(values) == 1:  # The sample may have missed a rare value.
                values = np.unique(X[rows, index].astype(np.float64))
                counts = np.ones(len(values), np.int64)
            knots.append(self._knots(values, counts, usual))
            mute.append(np.isin(knots[-1], usual))
        first_knots = np.cumsum([0, *map(len, knots)])
        return TableCode(first_knots, np.concatenate(knots), np.concatenate(mute))

    def _knots(self, values: F64, counts: I64, usual: F64) -> F64:
        if len(values) <= self.fields:
            return values
        shares = np.linspace(0.005, 0.995, self.fields - len(usual))
        weights = np.where(np.isin(values, usual), 0, counts)
        return np.union1d(
            np.quantile(values, shares, weights=weights, method="inverted_cdf"), usual
        )
