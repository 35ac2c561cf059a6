"""The series encoder: one step of input for each step of the series, of any length."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from hybridsnn.arrays import F64, I8, I64, Array, frozen_copy
from hybridsnn.cost import Counts
from hybridsnn.encoders.base import Code, Encoder, spread_sample
from hybridsnn.errors import InputError
from hybridsnn.inputs import check_series
from hybridsnn.spikes import ENDED, Currents, Layout, Signal, Trains
from hybridsnn.threads import chunk_rows

_PER_DEVIATION = 24  # so 8 bits reach five standard deviations
_SAMPLE_VALUES = 2_000_000


def _are_spikes(X: Array) -> bool:
    return bool(((X == 0) | (X == 1) | np.isnan(X)).all())


@dataclass(frozen=True, eq=False)
class SeriesCode(Code, name="series"):
    """A value x becomes the 8-bit current (x - centre) * gain, or stays a count of spikes."""

    effort: ClassVar[float] = 0.1e-9
    form: ClassVar[type[Signal]] = Trains

    centre: F64  # (channels,)
    gain: F64
    are_spikes: bool
    longest: int  # in training

    def __post_init__(self) -> None:
        centre = frozen_copy("centre", self.centre, float, (-1,))
        self._set(centre=centre, gain=frozen_copy("gain", self.gain, float, centre.shape))
        if not (centre.size and self.longest > 0):
            raise ValueError("A series needs a channel and a step.")

    @property
    def input_shape(self) -> tuple[int, ...]:
        return len(self.centre), self.longest

    @cached_property
    def layout(self) -> Layout:
        return Layout(1, 1, len(self.centre))

    @property
    def worst_case(self) -> Counts:
        n_values = len(self.centre) * self.longest
        return Counts(spikes=n_values) if self.are_spikes else Counts(neuron_updates=n_values)

    def check(self, X: Array) -> None:
        if X.ndim != 3 or X.shape[1] != len(self.centre):
            raise InputError(
                f"X has shape {X.shape}, but the model takes (rows, {len(self.centre)}, time)."
            )
        check_series(X)
        if self.are_spikes and X.dtype.kind != "b" and not _are_spikes(X):
            raise InputError("The model was trained on spikes, 0 or 1, but X holds other values.")

    def prepare(self, X: Array) -> I8:
        prepared, step = np.empty(X.mT.shape, np.int8), chunk_rows(8 * X[0].size)
        for start in range(0, len(X), step):
            values = X[start : start + step].mT
            if X.dtype.kind == "f" or not self.are_spikes:
                values = np.rint((values - self.centre) * self.gain).clip(-127, 127)
                values = np.nan_to_num(values, copy=False, nan=ENDED)
            prepared[start : start + step] = values
        return prepared

    def encode(self, prepared: I8) -> Trains:
        return (Trains if self.are_spikes else Currents)(prepared, self.layout)

    def count(self, spikes: Signal) -> Counts:
        present = spikes.values != ENDED
        if self.are_spikes:
            return Counts(spikes=abs(spikes.values).sum(axis=(1, 2), where=present))
        return Counts(neuron_updates=present.sum(axis=(1, 2)))


@dataclass
class SeriesEncoder(Encoder, name="series"):
    """Standardises each channel to a current. Series of nothing but 0 and 1 are taken as spikes."""

    def fit(self, X: Array, labels: I64, rows: I64, seed: int) -> SeriesCode:
        if X.ndim != 3:
            raise InputError(f"Series need the shape (rows, channels, time); got {X.shape}.")
        ones = np.ones(X.shape[1])
        if X.dtype.kind == "b" or _are_spikes(X):
            return SeriesCode(0 * ones, ones, True, X.shape[2])
        sample = X[spread_sample(rows, max(_SAMPLE_VALUES // X[0].size, 20))].astype(float)
        centre, spread = np.nanmean(sample, axis=(0, 2)), np.nanstd(sample, axis=(0, 2))
        varies = spread > 1e-12 * abs(centre)
        return SeriesCode(
            centre, varies * _PER_DEVIATION / np.where(varies, spread, 1), False, X.shape[2]
        )
