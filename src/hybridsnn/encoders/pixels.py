"""Bringing images of any type, size and channel order to planes of 8-bit levels."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from hybridsnn.arrays import F64, I32, I64, U8, Array, frozen_copy
from hybridsnn.encoders.base import Code, spread_sample
from hybridsnn.errors import InputError
from hybridsnn.registry import Stored, nested, part
from hybridsnn.spikes import TOP_LEVEL
from hybridsnn.threads import chunk_rows

_FENCE = 3  # usual spans beyond the usual extremes, past which a value is an outlier
_MISFIT = 6  # a scale that is off by this factor is a mistake
_SAMPLE_PIXELS = 1_500_000
_MOST_COLOURS = 4  # RGBA: a longer last axis after a short first one is a width, not a colour


def sample_images(X: Array, rows: I64) -> Array:
    """Return enough of the training images to fit a scale or a threshold to."""
    return X[spread_sample(rows, max(200, _SAMPLE_PIXELS // X[0].size))]


def _as_planes(X: Array) -> Array:
    """Return a view of images as (rows, channels, height, width)."""
    if X.ndim == 3:
        return X[:, np.newaxis]
    channels_first = X.shape[1] <= _MOST_COLOURS < X.shape[3]
    return X if channels_first else X.transpose(0, 3, 1, 2)


def _scale(images: Array) -> tuple[float, float]:
    """Return the raw values of levels 0 and 255 for one channel, given as (images, pixels)."""
    varying = images.min(axis=0) < images.max(axis=0)
    if varying.mean() > 0.5:  # Stuck pixels say nothing of the scale.
        images = images[:, varying]
    lows, highs = (
        np.sort(images.min(axis=1)).astype(float),
        np.sort(images.max(axis=1)).astype(float),
    )
    # Hot pixels and markers for missing values must not squeeze the real ones into a few levels.
    rare, usual = len(lows) // 50, len(lows) // 4
    fence = _FENCE * (highs[-1 - usual] - lows[usual]) or np.inf
    lows, highs = lows[lows >= lows[usual] - fence], highs[highs <= highs[-1 - usual] + fence]
    black, white = lows[rare], highs[-1 - rare]
    if white <= black:
        black, white = lows[0], highs[-1]
    if black >= 0 and white <= TOP_LEVEL and white - black > TOP_LEVEL / 2:
        return 0.0, float(TOP_LEVEL)
    return black, white if white > black else black + max(abs(black), 1)


@dataclass(frozen=True, eq=False)
class Pixels(Stored):
    """The map from raw images to levels: average blocks of pixels, then rescale each channel."""

    image_shape: I32  # of one raw image
    block: I32  # (height, width)
    scales: F64  # (channels, 2): the raw values of levels 0 and 255
    seen: F64  # in training: the lowest and highest value, and the least contrast in an image

    def __post_init__(self) -> None:
        shape = frozen_copy("image_shape", self.image_shape, np.int32, (-1,))
        block = frozen_copy("block", self.block, np.int32, (2,))
        if len(shape) not in (2, 3) or shape.min() < 1 or block.min() < 1:
            raise ValueError(f"Images of shape {shape} cannot be averaged in blocks of {block}.")
        self._set(image_shape=shape, block=block, seen=frozen_copy("seen", self.seen, float, (3,)))
        scales = frozen_copy("scales", self.scales, np.float64, (self.shape[0], 2))
        if not (scales[:, 0] < scales[:, 1]).all():
            raise ValueError("The black level must be below the white level.")
        self._set(scales=scales)

    @classmethod
    def fit(cls, X: Array, sample: Array, max_side: int) -> Self:
        """Choose the size and scales from a sample of the images X."""
        if X.ndim not in (3, 4):
            raise InputError(
                "Images need the shape (rows, height, width) or (rows, height, width, channels); "
                f"got {X.shape}."
            )
        planes, flat = _as_planes(sample), sample.reshape(len(sample), -1)
        scales = [_scale(channel.reshape(len(sample), -1)) for channel in planes.swapaxes(0, 1)]
        contrasts = flat.max(axis=1).astype(float) - flat.min(axis=1)
        seen = float(X.min()), float(X.max()), min(contrasts[contrasts > 0], default=0)
        block = -(-np.array(planes.shape[2:]) // max_side)
        return cls(np.array(X.shape[1:]), block, np.array(scales), np.array(seen))

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        """(channels, height, width) of the levels."""
        _, channels, height, width = _as_planes(np.empty((0, *self.image_shape))).shape
        return channels, -(-height // int(self.block[0])), -(-width // int(self.block[1]))

    @property
    def macs(self) -> int:
        """The operations that averaging takes for one image."""
        return int(np.prod(self.image_shape, dtype=np.int64)) if self.block.max() > 1 else 0

    @cached_property
    def _keeps_bytes(self) -> bool:
        return bool(self.block.max() == 1 and (self.scales == (0, TOP_LEVEL)).all())

    def check_range(self, X: Array, low: float, high: float) -> None:
        """Refuse images that are all on another scale than in training: they would look alike."""
        if self._keeps_bytes and X.dtype == np.uint8:
            return
        lowest, highest, least_contrast = self.seen.tolist()
        if X.dtype == np.uint8:  # Its bounds were those of the type.
            low, high = float(X.min()), float(X.max())
        too_faint = 0 < high - low < least_contrast / _MISFIT
        limit = highest + _MISFIT * (highest - lowest)
        too_bright = (
            lowest < highest < limit < high and np.median(X.reshape(len(X), -1).max(1)) > limit
        )
        if too_faint or too_bright:
            raise InputError(
                f"These pixels run from {low:g} to {high:g}, but the model was trained on pixels "
                f"from {lowest:g} to {highest:g}. Scale them as the training images were."
            )

    def levels(self, X: Array) -> U8:
        """Return (rows, channels, height, width). Grey 8-bit images are not copied."""
        planes = _as_planes(X)
        if self._keeps_bytes and X.dtype == np.uint8:
            return np.ascontiguousarray(planes)
        levels = np.empty((len(X), *self.shape), np.uint8)
        black, white = self.scales.T[:, :, np.newaxis, np.newaxis]
        step = chunk_rows(8 * X[:1].size)
        for start in range(0, len(X), step):
            values = self._shrunk(planes[start : start + step]) - black
            values *= TOP_LEVEL / (white - black)
            values += 0.5
            levels[start : start + step] = values.clip(0, TOP_LEVEL, out=values)
        return levels

    def _shrunk(self, planes: Array) -> Array:
        for axis, size in enumerate(self.block.tolist(), 2):
            if size > 1:
                lines = np.moveaxis(planes, axis, 0)
                sums = lines[::size].astype(np.float64)
                for offset in range(1, min(size, len(lines))):
                    others = lines[offset::size]
                    sums[: len(others)] += others
                sums[:-1] /= size
                sums[-1] /= (len(lines) - 1) % size + 1
                planes = np.moveaxis(sums, 0, axis)
        return planes


@dataclass(frozen=True, eq=False)
class PixelCode(Code):
    """A code that starts from an image's levels. Its other fields are arrays and numbers."""

    effort: ClassVar[float] = 0.18e-9

    pixels: Pixels

    @cached_property
    def input_shape(self) -> tuple[int, ...]:
        return tuple(self.pixels.image_shape.tolist())

    def check_range(self, X: Array, low: float, high: float) -> None:
        self.pixels.check_range(X, low, high)

    def prepare(self, X: Array) -> Array:
        return self.pixels.levels(X)

    def to_arrays(self) -> dict[str, Array]:
        return super().to_arrays() | nested("pixels", self.pixels.to_arrays())

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], **parts: Any) -> Self:
        return super().from_arrays(
            arrays, pixels=Pixels.from_arrays(part("pixels", arrays)), **parts
        )
