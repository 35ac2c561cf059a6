"""Mostafa's input code: bright pixels fire early, and dark pixels late."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hybridsnn.arrays import I64, U8, Array
from hybridsnn.cost import Counts
from hybridsnn.encoders.base import Encoder
from hybridsnn.encoders.pixels import PixelCode, Pixels, sample_images
from hybridsnn.errors import check_number
from hybridsnn.spikes import TOP_LEVEL, Layout, Spikes

_EARLY, _LATE = np.float32(1), np.float32(6)


@dataclass(frozen=True, eq=False)
class BinaryCode(PixelCode, name="binary"):
    """Levels from `cut` up fire at z = 1, and the others at z = 6."""

    cut: float

    @cached_property
    def layout(self) -> Layout:
        channels, height, width = self.pixels.shape
        return Layout(height, width, channels, planar=True, latest=float(_LATE))

    @property
    def worst_case(self) -> Counts:
        n_values = self.layout.n_channels
        return Counts(macs=self.pixels.macs, neuron_updates=n_values, spikes=n_values)

    def encode(self, prepared: U8) -> Spikes:
        bright = prepared.reshape(len(prepared), -1) >= np.float32(self.cut)
        return Spikes(_LATE - (_LATE - _EARLY) * bright, self.layout)


@dataclass
class BinaryEncoder(Encoder, name="binary"):
    """Two spike times for images: t = 0 for bright pixels, and t = ln 6 for dark ones.

    Parameters
    ----------
    threshold : float
        The share of full scale from which a pixel is bright.
    max_side : int
        As for `ImageEncoder`.
    """

    threshold: float = 0.5
    max_side: int = 48

    def __post_init__(self) -> None:
        check_number("threshold", self.threshold, at_most=1)
        check_number("max_side", self.max_side, whole=True)

    def fit(self, X: Array, labels: I64, rows: I64, seed: int) -> BinaryCode:
        pixels = Pixels.fit(X, sample_images(X, rows), self.max_side)
        return BinaryCode(pixels, self.threshold * TOP_LEVEL)
