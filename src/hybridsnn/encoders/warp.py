"""Image augmentation: a random affine and elastic warp for each image."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import ClassVar

import numpy as np

from hybridsnn.arrays import F32, U8
from hybridsnn.jit import kernel

# The most at strength 1. Lengths are shares of the image's side.
_ROTATION = 0.17  # radians
_STRETCH = 0.1
_SHEAR = 0.1
_SHIFT = 0.055
_RIPPLE = 0.03  # standard deviation of the elastic displacement
_RIPPLE_LENGTH = 0.14
SMALLEST_SIDE = 4  # of an image worth warping
_N_DRAWS = 9


@lru_cache(maxsize=4)
def _maps(height: int, width: int) -> tuple[F32, F32]:
    """Return each pixel's (x, y) from the centre, and a long smooth random field.

    The field is `width` wide and wraps around, so any stretch of it is a smooth displacement map.
    """
    y, x = np.indices((height, width), np.float32).reshape(2, -1)
    places = np.stack([x - (width - 1) / 2, y - (height - 1) / 2])
    noise = np.random.default_rng(0).standard_normal(16 * height * width)
    along = np.fft.rfftfreq(noise.size)
    down = (along * width + 0.5) % 1 - 0.5
    spread = (along * width) ** 2 + (down * height) ** 2
    spectrum = np.fft.rfft(noise) * np.exp(-2 * (np.pi * _RIPPLE_LENGTH) ** 2 * spread)
    field = np.fft.irfft(spectrum, noise.size)
    return places, (field / field.std()).astype(np.float32)


@kernel
def _warp(images: U8, draws: F32, strength: float, mirror: bool, places: F32, field: F32) -> None:
    """Resample each of (rows, channels, height, width) in place, bilinearly, repeating the edges.

    `draws` holds _N_DRAWS uniform numbers in [0, 1) for each row.
    """
    n_rows, n_channels, height, width = images.shape
    n_pixels, real = height * width, np.float32
    flat = images.reshape(n_rows, n_channels, n_pixels)
    corners = np.empty(n_pixels, np.uint32)
    across, down = np.empty(n_pixels, np.float32), np.empty(n_pixels, np.float32)
    # A pixel with its three neighbours in one word takes one scattered read, not four.
    squares, picked = np.empty(n_pixels, np.uint32), np.empty(n_pixels, np.uint32)
    xs, ys = places[0], places[1]
    x_limit, y_limit = real(width - 1.001), real(height - 1.001)
    x_ripple, y_ripple = real(strength * _RIPPLE * width), real(strength * _RIPPLE * height)
    for row in range(n_rows):
        draw, reach = draws[row], 2 * strength
        angle = (draw[0] - 0.5) * reach * _ROTATION
        x_scale = 1 + (draw[1] - 0.5) * reach * _STRETCH
        y_scale = 1 + (draw[2] - 0.5) * reach * _STRETCH
        if mirror and draw[3] < 0.5:
            x_scale = -x_scale
        xx, yx = real(x_scale), real(-angle * x_scale)
        xy, yy = real(angle * y_scale + (draw[4] - 0.5) * reach * _SHEAR), real(y_scale)
        x0 = real((width - 1) / 2 + (draw[5] - 0.5) * reach * _SHIFT * width)
        y0 = real((height - 1) / 2 + (draw[6] - 0.5) * reach * _SHIFT * height)
        x_field = field[int(draw[7] * (field.size - n_pixels)) :]
        y_field = field[int(draw[8] * (field.size - n_pixels)) :]
        for p in range(n_pixels):
            x = min(max(xx * xs[p] + xy * ys[p] + x0 + x_ripple * x_field[p], real(0)), x_limit)
            y = min(max(yx * xs[p] + yy * ys[p] + y0 + y_ripple * y_field[p], real(0)), y_limit)
            left, top = np.floor(x), np.floor(y)
            across[p], down[p] = x - left, y - top
            corners[p] = np.int32(top * real(width) + left)
        for channel in range(n_channels):
            image = flat[row, channel]
            right, below, diagonal = image[1:], image[width:], image[width + 1 :]
            for p in range(diagonal.size):
                squares[p] = image[p] | right[p] << 8 | below[p] << 16 | diagonal[p] << 24
            for p in range(n_pixels):
                picked[p] = squares[corners[p]]
            for p in range(n_pixels):
                word, byte = picked[p], np.uint8
                a, b = real(byte(word)), real(byte(word >> 8))
                c, d = real(byte(word >> 16)), real(byte(word >> 24))
                upper, lower = a + across[p] * (b - a), c + across[p] * (d - c)
                image[p] = np.int32(upper + down[p] * (lower - upper) + real(0.5))


@dataclass(frozen=True)
class Warp:
    """Small rotations, stretches, shears, shifts and ripples; with `mirror`, left-right flips."""

    effort: ClassVar[float] = 0.55e-9

    strength: float
    mirror: bool = False

    def __call__(self, prepared: U8, rng: np.random.Generator) -> U8:
        draws = rng.random((len(prepared), _N_DRAWS), np.float32)
        _warp(prepared, draws, self.strength, self.mirror, *_maps(*prepared.shape[2:]))
        return prepared

    def scaled(self, factor: float) -> Warp:
        return replace(self, strength=self.strength * factor)

    def __str__(self) -> str:
        return f"warps of strength {self.strength:.2g}" + (" and mirroring" if self.mirror else "")
