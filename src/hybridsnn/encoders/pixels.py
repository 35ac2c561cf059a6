"""Bringing images of any type, size and channel order to planes of 8-bit levels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from hybridsnn.arrays import U8, Array, frozen_copy
from hybridsnn.errors import InputError
from hybridsnn.registry import Stored
from hybridsnn.threads import chunk_rows

TOP_LEVEL = 255
_MOST_COLOURS = 4  # RGBA: a longer last axis after a short first one is a width, not a colour


def _as_planes(X: Array) -> Array:
    """Return a view of images as (rows, channels, height, width)."""
    if X.ndim == 3:
        return X[:, np.newaxis]
    channels_first = X.shape[1] <= _MOST_COLOURS < X.shape[3]
    return X if channels_first else X.transpose(0, 3, 1, 2)


@dataclass(frozen=True, eq=False)
class Pixels(Stored):
    """The map from raw images to levels: average blocks of `shrink` pixels, then rescale."""

    image_shape: Array  # of one raw image
    shrink: int
    black: float  # the raw values of levels 0 and 255
    white: float

    def __post_init__(self) -> None:
        shape = frozen_copy("image_shape", self.image_shape, np.int32, (-1,))
        if len(shape) not in (2, 3) or shape.min() < 1 or not 1 <= self.shrink <= shape.max():
            raise ValueError(f"Images of shape {shape} cannot be shrunk by {self.shrink}.")
        if not -np.inf < self.black < self.white < np.inf:
            raise ValueError("The black level must be below the white level.")
        self._set(image_shape=shape, shrink=int(self.shrink))

    @classmethod
    def fit(cls, sample: Array, max_side: int) -> Self:
        """Choose the scale and size from a sample of images."""
        if sample.ndim not in (3, 4):
            raise InputError(
                "Images need the shape (rows, height, width) or (rows, height, width, channels); "
                f"got {sample.shape}."
            )
        flat = sample.reshape(len(sample), -1)
        # Quantiles of each image's extremes, so that a few stray pixels do not set the scale.
        black = float(np.quantile(flat.min(axis=1).astype(float), 0.01, method="higher"))
        white = float(np.quantile(flat.max(axis=1).astype(float), 0.99, method="lower"))
        if white <= black:
            black, white = float(flat.min()), float(flat.max())
        if white == black:
            white = black + max(abs(black), 1)
        if black >= 0 and white <= TOP_LEVEL and white - black > TOP_LEVEL / 2:
            black, white = 0.0, float(TOP_LEVEL)
        shrink = -(-max(_as_planes(sample).shape[2:]) // max_side)
        return cls(np.array(sample.shape[1:]), shrink, black, white)

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        """(channels, height, width) of the levels."""
        _, channels, height, width = _as_planes(np.empty((0, *self.image_shape))).shape
        return channels, -(-height // self.shrink), -(-width // self.shrink)

    @property
    def macs(self) -> int:
        """The operations that averaging takes for one image."""
        return int(np.prod(self.image_shape, dtype=np.int64)) if self.shrink > 1 else 0

    def check_range(self, X: Array, low: float, high: float) -> None:
        """Refuse the common mix-up of 0-1 and 0-255 images, which would all look alike."""
        span = self.white - self.black
        too_faint = span > TOP_LEVEL / 2 and 0 <= low < high <= 1 and bool((X % 1).any())
        too_bright = False
        if high > self.white + 10 * span:
            peaks = X.reshape(len(X), -1).max(axis=1)
            too_bright = bool(np.median(peaks) > self.white + 10 * span)
        if too_faint or too_bright:
            raise InputError(
                f"These pixels run from {low:g} to {high:g}, but the model was trained on pixels "
                f"from {self.black:g} to {self.white:g}. Scale them as the training images were."
            )

    def levels(self, X: Array) -> U8:
        """Return (rows, channels, height, width). Grey 8-bit images are not copied."""
        planes = _as_planes(X)
        if X.dtype == np.uint8 and (self.shrink, self.black, self.white) == (1, 0, TOP_LEVEL):
            return np.ascontiguousarray(planes)
        levels = np.empty((len(X), *self.shape), np.uint8)
        step = chunk_rows(8 * X[:1].size)
        for start in range(0, len(X), step):
            values = self._shrunk(planes[start : start + step]) - self.black
            values *= TOP_LEVEL / (self.white - self.black)
            values += 0.5
            levels[start : start + step] = values.clip(0, TOP_LEVEL, out=values)
        return levels

    def _shrunk(self, planes: Array) -> Array:
        if self.shrink == 1:
            return planes.astype(np.float64)
        for axis in (2, 3):
            lines = np.moveaxis(planes, axis, 0)
            sums = lines[:: self.shrink].astype(np.float64)
            for offset in range(1, self.shrink):
                others = lines[offset :: self.shrink]
                sums[: len(others)] += others
            sums[:-1] /= self.shrink
            sums[-1] /= (len(lines) - 1) % self.shrink + 1
            planes = np.moveaxis(sums, 0, axis)
        return planes
