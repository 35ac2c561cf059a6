"""What encoders share that turn images into feature maps before they become spikes."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from hybridsnn.arrays import F32, U8, Array, read_only
from hybridsnn.cost import Counts
from hybridsnn.encoders.pixels import PixelCode
from hybridsnn.jit import kernel
from hybridsnn.spikes import WINDOW_END, Signal, Spikes
from hybridsnn.threads import chunk_rows


@dataclass(frozen=True, eq=False)
class FeatureCode(PixelCode):
    """Its prepared rows are the features, so that training computes them only once."""

    @property
    @abstractmethod
    def macs(self) -> int:
        """The multiply-accumulates of the filters, for one image."""

    @abstractmethod
    def features(self, levels: U8) -> Array:
        """Return the features of images, as (rows, ...) in the order of the layout."""

    @property
    def worst_case(self) -> Counts:
        n_values = self.layout.n_channels
        n_spikes = n_values if self.form is Spikes else 0
        return Counts(macs=self.pixels.macs + self.macs, neuron_updates=n_values, spikes=n_spikes)

    def prepare(self, X: Array) -> Array:
        step = chunk_rows(8 * math.prod(self.pixels.shape[1:]))
        first = self.features(self.pixels.levels(X[:step]))
        features = np.empty((len(X), *first.shape[1:]), first.dtype)
        features[:step] = first
        for start in range(step, len(X), step):
            features[start : start + step] = self.features(
                self.pixels.levels(X[start : start + step])
            )
        return features


@kernel
def _latencies(features: F32, strongest: float, z: F32) -> None:
    per_feature = np.float32(math.log(WINDOW_END) / strongest)
    for row in range(len(z)):
        for i in range(z.shape[1]):
            feature = features[row, i]
            timed = max(np.float32(WINDOW_END) * np.exp(-per_feature * feature), np.float32(1))
            z[row, i] = timed if feature > 0 else np.float32(np.inf)


@dataclass(frozen=True, eq=False)
class LatencyCode(FeatureCode):
    """A feature f fires at the share 1 - min(f / strongest, 1) of the window, unless it is 0."""

    strongest: float

    def __post_init__(self) -> None:
        if not 0 < self.strongest < math.inf:
            raise ValueError("The strongest feature must be above 0.")

    def encode(self, prepared: F32) -> Signal:
        z = np.empty((len(prepared), self.layout.n_channels), np.float32)
        _latencies(read_only(prepared.reshape(z.shape)), self.strongest, z)
        return Spikes(z, self.layout)
