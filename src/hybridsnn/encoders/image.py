"""The image encoder: the further a pixel is from the background, the earlier it fires."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from hybridsnn.arrays import F32, I32, I64, U8, Array, frozen_copy, read_only
from hybridsnn.cost import Counts
from hybridsnn.encoders.base import Encoder
from hybridsnn.encoders.pixels import PixelCode, Pixels, sample_images
from hybridsnn.encoders.warp import SMALLEST_SIDE, Warp
from hybridsnn.errors import check_number
from hybridsnn.jit import kernel
from hybridsnn.spikes import TOP_LEVEL, WINDOW_END, Layout, Spikes

_LEAST_SPIKES = 0.002  # per image, for a polarity to get a plane


@kernel
def _latencies(levels: U8, channels: I32, ramps: F32, z: F32) -> None:
    """Fill z (rows, planes * pixels) from levels (rows, channels, height, width).

    A plane's ramp (start, slope) gives x = (level - start) * slope. A pixel is silent unless x > 0,
    and fires at z = 5 - 4 min(x, 1).
    """
    n_pixels = levels.shape[2] * levels.shape[3]
    flat = levels.reshape(len(levels), levels.shape[1], n_pixels)
    end, one = np.float32(WINDOW_END), np.float32(1)
    for row in range(len(levels)):
        for plane in range(channels.size):
            source, target = flat[row, channels[plane]], z[row, plane * n_pixels :]
            start, slope = ramps[plane, 0], ramps[plane, 1]
            for pixel in range(n_pixels):
                x = (np.float32(source[pixel]) - start) * slope
                target[pixel] = end - (end - one) * min(x, one) if x > 0 else np.float32(np.inf)


@dataclass(frozen=True, eq=False)
class ImageCode(PixelCode, name="image"):
    """Planes of spikes, each for one channel's brighter or darker pixels."""

    channels: I32  # (planes,): the image channel that each plane reads
    ramps: F32  # (planes, 2): see `_latencies`

    def __post_init__(self) -> None:
        channels = frozen_copy("channels", self.channels, np.int32, (-1,))
        if not channels.size or channels.min() < 0 or channels.max() >= self.pixels.shape[0]:
            raise ValueError("A plane reads a channel that the images do not have.")
        ramps = frozen_copy("ramps", self.ramps, np.float32, (len(channels), 2))
        self._set(channels=channels, ramps=ramps)

    @cached_property
    def layout(self) -> Layout:
        _, height, width = self.pixels.shape
        return Layout(height, width, len(self.channels), planar=True)

    @property
    def worst_case(self) -> Counts:
        n_values = self.layout.height * self.layout.width * len(set(self.channels.tolist()))
        return Counts(macs=self.pixels.macs, neuron_updates=n_values, spikes=n_values)

    def encode(self, prepared: U8) -> Spikes:
        z = np.empty((len(prepared), self.layout.n_channels), np.float32)
        _latencies(read_only(prepared), self.channels, self.ramps, z)
        return Spikes(z, self.layout)

    def augmentations(self) -> list[Warp]:
        if min(self.pixels.shape[1:]) < SMALLEST_SIDE:
            return []
        return [Warp(0.8), Warp(0.4), Warp(0.4, mirror=True)]


@dataclass
class ImageEncoder(Encoder, name="image"):
    """One spike for each pixel that stands out from its channel's median level.

    Brighter and darker pixels get separate planes, and a plane that would hardly fire is dropped.
    So white on black costs the same as black on white.

    Parameters
    ----------
    threshold : "auto" or float
        Contrast, as a share of full contrast, up to which a pixel stays silent. "auto" is 0.3 times
        the mean contrast of the pixels that differ from the background.
    max_side : int
        Larger images are shrunk by averaging whole blocks, to at most this many pixels a side.
    """

    threshold: float | Literal["auto"] = "auto"
    max_side: int = 48

    def __post_init__(self) -> None:
        check_number("threshold", self.threshold, at_most=0.99, also=["auto"])
        check_number("max_side", self.max_side, whole=True)

    def fit(self, X: Array, labels: I64, rows: I64, seed: int) -> ImageCode:
        sample = sample_images(X, rows)
        pixels = Pixels.fit(X, sample, self.max_side)
        levels = pixels.levels(sample)
        planes = [
            (channel, ramp)
            for channel in range(levels.shape[1])
            for ramp in self._ramps(
                np.bincount(levels[:, channel].ravel(), minlength=256), len(levels)
            )
        ]
        channels, ramps = zip(*planes or [(0, (0, 1 / TOP_LEVEL))], strict=True)
        return ImageCode(pixels, np.array(channels), np.array(ramps))

    def _ramps(self, histogram: I64, n_images: int) -> list[tuple[float, float]]:
        """Return (start, slope) for each polarity that one channel needs."""
        background = int(np.searchsorted(histogram.cumsum(), histogram.sum() / 2))
        offsets = np.arange(len(histogram)) - background
        others = np.where(offsets == 0, 0, histogram)
        if not others.any():
            return []
        contrast = abs(offsets)
        full = float(np.quantile(contrast, 0.99, weights=others, method="inverted_cdf"))
        if self.threshold == "auto":
            cut = 0.3 * float(np.average(contrast.clip(max=full), weights=others))
        else:
            cut = self.threshold * full
        return [
            (background + sign * cut, sign / (full - cut))
            for sign in (1, -1)
            if others[sign * offsets > cut].sum() > _LEAST_SPIKES * n_images
        ]
