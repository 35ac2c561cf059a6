"""The CSNN encoder of Xu et al. (2018): one trained convolution, pooling, and a latency code."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hybridsnn.arrays import F32, I64, U8, Array, frozen_copy, read_only
from hybridsnn.cost import Counts
from hybridsnn.encoders.base import Encoder
from hybridsnn.encoders.pixels import PixelCode, Pixels, sample_images
from hybridsnn.errors import InputError, check_number, needs_extra
from hybridsnn.jit import kernel
from hybridsnn.spikes import TOP_LEVEL, WINDOW_END, Layout, Spikes

_POOL = 2


@kernel
def pooled_features(levels: U8, filters: F32, bias: F32, features: F32) -> None:
    """Fill (rows, maps, height, width) with max-pooled ReLUs of an unpadded convolution."""
    n_rows, n_channels, height, width = levels.shape
    n_maps, _, size, _ = filters.shape
    flat = levels.reshape(n_rows, n_channels * height * width)
    # Sums run along the flattened image, in one long loop; those that wrap round are not read.
    image = np.empty(flat.shape[1], np.float32)
    sums = np.empty((height - size) * width + width - size + 1, np.float32)
    for row in range(n_rows):
        for p in range(image.size):
            image[p] = flat[row, p] / np.float32(TOP_LEVEL)
        for m in range(n_maps):
            for p in range(sums.size):
                sums[p] = bias[m]
            for channel in range(n_channels):
                for dy in range(size):
                    for dx in range(size):
                        shifted = image[(channel * height + dy) * width + dx :]
                        weight = filters[m, channel, dy, dx]
                        for p in range(sums.size):
                            sums[p] += weight * shifted[p]
            for y in range(features.shape[2]):
                upper, lower = sums[2 * y * width :], sums[(2 * y + 1) * width :]
                for x in range(features.shape[3]):
                    best = max(upper[2 * x], upper[2 * x + 1], lower[2 * x], lower[2 * x + 1])
                    features[row, m, y, x] = max(best, np.float32(0))


@dataclass(frozen=True, eq=False)
class CSNNCode(PixelCode, name="csnn"):
    """A feature f fires at the share 1 - min(f / strongest, 1) of the window, unless it is 0."""

    filters: F32  # (maps, channels, size, size)
    bias: F32  # (maps,)
    strongest: float

    def __post_init__(self) -> None:
        channels, *sides = self.pixels.shape
        size = np.shape(self.filters)[-1]
        filters = frozen_copy("filters", self.filters, np.float32, (-1, channels, size, size))
        if not (filters.size and size < min(sides) and 0 < self.strongest < math.inf):
            raise ValueError("The filters do not suit the images.")
        self._set(filters=filters, bias=frozen_copy("bias", self.bias, np.float32, (len(filters),)))

    @cached_property
    def _convolved_shape(self) -> tuple[int, int]:
        _, height, width = self.pixels.shape
        return height - self.filters.shape[3] + 1, width - self.filters.shape[3] + 1

    @cached_property
    def layout(self) -> Layout:
        height, width = self._convolved_shape
        return Layout(height // _POOL, width // _POOL, len(self.filters), planar=True)

    @property
    def worst_case(self) -> Counts:
        macs = self.pixels.macs + self.filters.size * math.prod(self._convolved_shape)
        return Counts(
            macs=macs, neuron_updates=self.layout.n_channels, spikes=self.layout.n_channels
        )

    def prepare(self, X: Array) -> F32:
        layout = self.layout
        features = np.empty((len(X), layout.depth, layout.height, layout.width), np.float32)
        pooled_features(read_only(self.pixels.levels(X)), self.filters, self.bias, features)
        return features

    def encode(self, prepared: F32) -> Spikes:
        z = np.empty((len(prepared), self.layout.n_channels), np.float32)
        _latencies(read_only(prepared.reshape(z.shape)), self.strongest, z)
        return Spikes(z, self.layout)


@kernel
def _latencies(features: F32, strongest: float, z: F32) -> None:
    per_feature = np.float32(math.log(WINDOW_END) / strongest)
    for row in range(len(z)):
        for i in range(z.shape[1]):
            feature = features[row, i]
            timed = max(np.float32(WINDOW_END) * np.exp(-per_feature * feature), np.float32(1))
            z[row, i] = timed if feature > 0 else np.float32(np.inf)


@dataclass
class CSNNEncoder(Encoder, name="csnn"):
    """Trains a small CNN on the labels, and keeps its convolution and 2x2 max pooling.

    The stronger a feature, the earlier it fires. Training needs PyTorch; predicting does not.

    Parameters
    ----------
    maps : int
    size : int
        The side of a filter.
    epochs : int
    max_side : int
        As for `ImageEncoder`.
    """

    maps: int = 6
    size: int = 5
    epochs: int = 2
    max_side: int = 48

    def __post_init__(self) -> None:
        for name, value in self.get_params().items():
            check_number(name, value, whole=True)

    def fit(self, X: Array, labels: I64, rows: I64, seed: int) -> CSNNCode:
        with needs_extra("torch", "Training the CSNN encoder"):
            from hybridsnn.encoders.cnn import train_filters

        sample = sample_images(X, rows)
        pixels = Pixels.fit(X, sample, self.max_side)
        if min(pixels.shape[1:]) <= self.size:
            raise InputError(f"Filters of size {self.size} need larger images than {X.shape[1:]}.")
        levels = pixels.levels(X)[rows]
        filters, bias = train_filters(levels, labels[rows], self.maps, self.size, self.epochs, seed)
        strongest = float(CSNNCode(pixels, filters, bias, 1.0).prepare(sample).max())
        return CSNNCode(pixels, filters, bias, strongest or 1.0)
