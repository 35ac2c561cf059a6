"""The encoder of S1C1-SNN: fixed Gabor filters, max pooling and a latency code.

Xu et al. (2020) give no constants, so this is a reconstruction with those of HMAX.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hybridsnn.arrays import F32, F64, I64, U8, Array
from hybridsnn.encoders.base import Encoder
from hybridsnn.encoders.convolution import Convolution, as_fractions
from hybridsnn.encoders.features import LatencyCode
from hybridsnn.encoders.pixels import Pixels, sample_images
from hybridsnn.errors import InputError, check_number
from hybridsnn.spikes import Layout

_SIZES, _ANGLES, _POOL = (5, 7), 4, 4
_MARGIN = max(_SIZES) // 2
_ASPECT = 0.3
_ROUNDING = 1e-5  # an even patch gives less than this


def gabor(size: int, angle: float) -> F64:
    """Return a round filter with mean 0 and norm 1, in a square of the largest size."""
    q, p = np.mgrid[-_MARGIN : _MARGIN + 1, -_MARGIN : _MARGIN + 1]
    along, across = p * np.cos(angle) + q * np.sin(angle), q * np.cos(angle) - p * np.sin(angle)
    wavelength = 2 * size / (4 - 0.025 * (size - 7))
    values = np.exp(-(along**2 + (_ASPECT * across) ** 2) / (2 * (0.8 * wavelength) ** 2))
    values *= np.cos(2 * np.pi * along / wavelength)
    inside = np.hypot(p, q) <= size / 2
    values = (values - values[inside].mean()) * inside
    return np.asarray(values / np.linalg.norm(values))


@dataclass(frozen=True, eq=False)
class GaborCode(LatencyCode, name="gabor"):
    """For each angle, the largest absolute response over both sizes and a square of 4x4 places."""

    @cached_property
    def _convolution(self) -> Convolution:
        angles = np.arange(_ANGLES) * np.pi / _ANGLES
        bank = [
            sign * gabor(size, angle) for size in _SIZES for sign in (1, -1) for angle in angles
        ]
        filters = np.stack(bank, axis=2, dtype=np.float32)[:, :, np.newaxis]
        return Convolution(filters, np.full(len(bank), -_ROUNDING, np.float32), _POOL)

    @cached_property
    def layout(self) -> Layout:
        _, height, width = self.pixels.shape
        return Layout(height // _POOL, width // _POOL, _ANGLES)

    @property
    def macs(self) -> int:
        per_place = np.count_nonzero(self._convolution.filters) // 2  # One sum gives both signs.
        return int(self.layout.height * self.layout.width * _POOL**2 * per_place)

    def features(self, levels: U8) -> F32:
        grey = as_fractions(levels).mean(axis=3, keepdims=True)
        margins = (0, 0), (_MARGIN, _MARGIN), (_MARGIN, _MARGIN), (0, 0)
        responses = self._convolution(np.pad(grey, margins, "edge"))
        return np.asarray(responses.reshape(*responses.shape[:3], -1, _ANGLES).max(axis=3))


@dataclass
class GaborEncoder(Encoder, name="gabor"):
    """Edges at four angles; the stronger, the earlier they fire. It needs no training.

    Parameters
    ----------
    max_side : int
        As for `ImageEncoder`.
    """

    max_side: int = 48

    def __post_init__(self) -> None:
        check_number("max_side", self.max_side, whole=True)

    def fit(self, X: Array, labels: I64, rows: I64, seed: int) -> GaborCode:
        sample = sample_images(X, rows)
        code = GaborCode(Pixels.fit(X, sample, self.max_side), 1.0)
        if min(code.pixels.shape[1:]) < _POOL:
            raise InputError(f"Gabor filters need images of at least {_POOL}x{_POOL} pixels.")
        return replace(code, strongest=float(code.prepare(sample).max()) or 1.0)
