"""What an encoder is: settings (`Encoder`) that fit to data and give a frozen `Code`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Protocol

import numpy as np

from hybridsnn.arrays import I64, Array
from hybridsnn.cost import Counts
from hybridsnn.errors import InputError
from hybridsnn.inputs import check_values
from hybridsnn.registry import Settings, Stored
from hybridsnn.spikes import Layout, Signal, Spikes


class Augmentation(Protocol):
    """A random change to prepared rows that may keep their labels. `str` describes it."""

    effort: ClassVar[float]  # nominal seconds per prepared value

    def __call__(self, prepared: Array, rng: np.random.Generator) -> Array:
        """Return changed rows. The argument is a private copy and may be overwritten."""

    def scaled(self, factor: float) -> Augmentation:
        """Return the same change, `factor` times as strong."""


class Code(Stored, ABC):
    """A fitted encoder: a fixed map from one row of input to spikes."""

    effort: ClassVar[float] = 6e-9  # nominal seconds that `encode` takes per prepared value
    form: ClassVar[type[Signal]] = Spikes  # what `encode` returns

    @property
    @abstractmethod
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one row."""

    @property
    @abstractmethod
    def layout(self) -> Layout:
        """The layout of the spikes."""

    @property
    @abstractmethod
    def worst_case(self) -> Counts:
        """The most work that one row can take."""

    @property
    def parameters(self) -> int:
        """The number of non-zero learned weights."""
        return 0

    def check(self, X: Array) -> None:
        """Refuse rows that this code cannot encode."""
        if X.shape[1:] != self.input_shape:
            wanted = ", ".join(map(str, ("rows", *self.input_shape)))
            raise InputError(f"X has shape {X.shape}, but the model takes ({wanted}).")
        self.check_range(X, *check_values(X))

    def check_range(self, X: Array, low: float, high: float) -> None:
        """Refuse rows whose extremes show that they are on another scale than the training data."""

    def prepare(self, X: Array) -> Array:
        """Return the rows in the form that augmentation and `encode` take."""
        return X

    @abstractmethod
    def encode(self, prepared: Array) -> Signal:
        """Return the spikes of prepared rows."""

    def count(self, spikes: Signal) -> Counts:
        """Return the work that each row of `spikes` took."""
        return self.worst_case._replace(spikes=spikes.fired.sum(axis=1))

    def augmentations(self) -> Sequence[Augmentation]:
        """Return the augmentations worth trying, most promising first."""
        return ()


class Encoder(Settings, ABC):
    """Settings of an encoder."""

    learns: ClassVar[bool] = False  # from labels. Its `rows` then repeat as sample weights say.

    @abstractmethod
    def fit(self, X: Array, labels: I64, rows: I64, seed: int) -> Code:
        """Fit to the training rows `X[rows]`, whose classes are `labels[rows]`."""

    def within(self, seconds: float | None, macs: float | None) -> Encoder:
        """Return settings that keep to a time for fitting, and to MACs for each row."""
        return self


def spread_sample(rows: I64, most: int) -> I64:
    """Return at most `most` of the rows. A fixed stride could fall in step with the classes."""
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
