"""The level encoder: pixels as they are, for units that take currents or draw spikes at a rate."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from hybridsnn.arrays import I64, U8, Array
from hybridsnn.cost import Counts
from hybridsnn.encoders.base import Code, Encoder
from hybridsnn.encoders.pixels import PixelCode, Pixels, sample_images
from hybridsnn.encoders.warp import SMALLEST_SIDE, Warp
from hybridsnn.errors import check_number
from hybridsnn.spikes import Layout, Levels, Signal


class GivesLevels(Code):
    """A code whose prepared rows are already its levels."""

    form: ClassVar[type[Signal]] = Levels

    def encode(self, prepared: U8) -> Levels:
        return Levels(prepared.reshape(len(prepared), self.layout.n_channels), self.layout)

    def count(self, spikes: Signal) -> Counts:
        return self.worst_case


@dataclass(frozen=True, eq=False)
class LevelCode(PixelCode, GivesLevels, name="level"):
    """Planes of 8-bit levels."""

    @cached_property
    def layout(self) -> Layout:
        channels, height, width = self.pixels.shape
        return Layout(height, width, channels, planar=True)

    @property
    def worst_case(self) -> Counts:
        return Counts(macs=self.pixels.macs, neuron_updates=self.layout.n_channels)

    def augmentations(self) -> list[Warp]:
        if min(self.pixels.shape[1:]) < SMALLEST_SIDE:
            return []
        in_colour = self.layout.depth >= 3
        return [Warp(0.8, mirror=in_colour), Warp(0.8, mirror=not in_colour)]


@dataclass
class LevelEncoder(Encoder, name="level"):
    """Brings pixels to levels from 0 to 255, which the unit turns into currents or Poisson spikes.

    Parameters
    ----------
    max_side : int
        As for `ImageEncoder`.
    """

    max_side: int = 64

    def __post_init__(self) -> None:
        check_number("max_side", self.max_side, whole=True)

    def fit(self, X: Array, labels: I64, rows: I64, seed: int) -> LevelCode:
        return LevelCode(Pixels.fit(X, sample_images(X, rows), self.max_side))
