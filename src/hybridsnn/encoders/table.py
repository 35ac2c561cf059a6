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
_STEPS = 8  # Ranks between knots, so that an outlier flattens one step and not a whole field.
_CUT = 0.2  # a field's response up to which it stays silent


@subroutine
def _fire(z: F32, row: int, channel: int, response: float) -> None:
    if channel >= 0 and response > _CUT:
        z[row, channel] = WINDOW_END - (WINDOW_END - 1) * (response - _CUT) / (1 - _CUT)


@kernel
def _respond(values: F64, first_knots: I32, knots: F64, channels: I32, z: F32) -> None:
    """Fire the fields of the two knots around each value, the nearer one by rank earlier."""
    for row in range(len(values)):
        for column in range(values.shape[1]):
            value, first = values[row, column], first_knots[column]
            last = first_knots[column + 1] - 1
            if first == last:
                continue
            left, step = first, 0
            for knot in range(first + 1, last):
                left += value >= knots[knot, 0]
            for later in range(1, _STEPS):
                step += value >= knots[left, later]
            low = knots[left, step]
            high = knots[left, step + 1] if step + 1 < _STEPS else knots[left + 1, 0]
            # Halves, because the difference of two finite numbers can overflow.
            within = (value / 2 - low / 2) / (high / 2 - low / 2) if value > low else 0.0
            share = (step + min(within, 1.0)) / _STEPS
            _fire(z, row, channels[left], 1 - share)
            _fire(z, row, channels[left + 1], share)


@dataclass(frozen=True, eq=False)
class TableCode(Code, name="table"):
    """Each column has ascending knots, and each knot that is not mute has a channel."""

    first_knots: I32  # (columns + 1,): where each column's knots start
    knots: F64  # (knots, _STEPS): each knot, then the quantiles on the way to the next
    mute: Array  # per knot

    def __post_init__(self) -> None:
        knots = frozen_copy("knots", self.knots, np.float64, (-1, _STEPS))
        first = frozen_copy("first_knots", self.first_knots, np.int32, (-1,))
        if len(first) < 2 or first[0] != 0 or first[-1] != len(knots) or np.diff(first).min() < 1:
            raise ValueError("The columns do not divide the knots between them.")
        mute = frozen_copy("mute", self.mute, np.bool_, (len(knots),))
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
        for index, column in enumerate(np.sort(X[sample].T.astype(np.float64))):
            median = column[len(column) // 2]
            is_usual = np.count_nonzero(column == median) > len(column) / 2
            if column[0] == column[-1]:  # The sample may have missed a rare value.
                column = np.unique(X[rows, index].astype(np.float64))
            centres = self._centres(column, median if is_usual else None)
            knots.append(_with_steps(centres, column))
            mute.append((centres == median) & is_usual)
        first_knots = np.cumsum([0, *map(len, knots)])
        return TableCode(first_knots, np.concatenate(knots), np.concatenate(mute))

    def _centres(self, column: F64, usual: float | None) -> F64:
        """Return the fields' centres for a sorted column."""
        if np.count_nonzero(column[1:] > column[:-1]) < self.fields:
            return np.unique(column)
        others, known = column[column != usual], [] if usual is None else [usual]
        n_wanted = self.fields - len(known)
        shares = 0.005 + 0.99 * np.arange(n_wanted) / max(n_wanted - 1, 1)
        return np.unique([*others[(shares * len(others)).astype(int)], *known])


def _with_steps(centres: F64, column: F64) -> F64:
    """Return (centres, _STEPS): quantiles of the values between centres, or even steps if few."""
    ends, shares = np.append(centres[1:], centres[-1]), np.arange(_STEPS) / _STEPS
    first = column.searchsorted(centres, "right")[:, np.newaxis]
    counts = column.searchsorted(ends)[:, np.newaxis] - first
    by_rank = column.take((first + counts * shares).astype(int), mode="clip")
    even = centres[:, np.newaxis] * (1 - shares) + ends[:, np.newaxis] * shares
    steps: F64 = np.where((counts >= _STEPS) & (shares > 0), by_rank, even)
    return steps
