"""What passes from an encoder to a network, and from a parent to its children."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from hybridsnn.arrays import F32, I32, U8, Array, Bool

# Encoders place their spikes between z = 1 and this.
WINDOW_END = 5.0
TOP_LEVEL = 255
ENDED = -128  # fills the steps of `Trains` that come after a row has ended


@dataclass(frozen=True)
class Layout:
    """What the channels of some spikes stand for, and when they can fire."""

    height: int  # 1 x 1 where channels have no place, as in a table
    width: int
    depth: int  # channels per place
    planar: bool = False  # channels run (depth, height, width), not (height, width, depth)
    latest: float = WINDOW_END  # no spike has a larger z

    @cached_property
    def n_channels(self) -> int:
        """The number of channels."""
        return math.prod((self.height, self.width, self.depth))

    def maps(self, values: Any) -> Any:
        """Return a view of an array or tensor (..., channels) as (..., height, width, depth)."""
        if not self.planar:
            return values.reshape(*values.shape[:-1], self.height, self.width, self.depth)
        planes = values.reshape(*values.shape[:-1], self.depth, self.height, self.width)
        return planes.swapaxes(-3, -2).swapaxes(-2, -1)

    def grid(self) -> I32:
        """Return the index of each channel, as (height, width, depth)."""
        grid: I32 = self.maps(np.arange(self.n_channels, dtype=np.int32))
        return grid


@dataclass(frozen=True, eq=False)
class Signal(ABC):
    """Rows of activity in one of three forms. Each can be read as spike times or as levels."""

    dtype: ClassVar[type[np.generic]]
    n_axes: ClassVar[int] = 2

    values: Any  # (rows, ..., layout.n_channels), C-ordered
    layout: Layout
    device: str = "cpu"  # where a network that has the choice should run

    def __post_init__(self) -> None:
        # Kernels trust this, and a user's own encoder or network may get it wrong.
        values = self.values
        if not isinstance(values, np.ndarray):  # a tensor that stays on the GPU
            return
        fits = values.ndim == self.n_axes and values.shape[-1] == self.layout.n_channels
        if not fits or values.dtype != self.dtype:
            raise ValueError(
                f"{type(self).__name__} need {self.dtype.__name__} with {self.n_axes} axes and "
                f"{self.layout.n_channels} channels; got {values.dtype} of shape {values.shape}."
            )
        if not values.flags.c_contiguous:
            object.__setattr__(self, "values", np.ascontiguousarray(values))

    def __len__(self) -> int:
        return len(self.values)

    @classmethod
    def empty(cls, layout: Layout) -> Self:
        """Return no rows."""
        shape = (0, *[1] * (cls.n_axes - 2), layout.n_channels)
        return cls(np.empty(shape, cls.dtype), layout)

    @property
    @abstractmethod
    def z(self) -> F32:
        """Each channel's first spike, as (rows, channels). See `Spikes`."""

    @property
    def fired(self) -> Bool:
        """Which channels spiked, as (rows, channels)."""
        return self.z < np.inf

    @property
    def levels(self) -> U8:
        """Each channel's strength, as (rows, channels): 255 for a spike at z = 1, 0 from 5 on."""
        strength = (WINDOW_END - self.z) * np.float32(TOP_LEVEL / (WINDOW_END - 1))
        return np.asarray(np.rint(strength.clip(0, TOP_LEVEL)), np.uint8)

    def take(self, rows: Array) -> Self:
        """Return the rows with these indices."""
        return type(self)(self.values[rows], self.layout, self.device)

    def on(self, device: str) -> Self:
        """Return the same rows, to be run on `device`."""
        return self if device == self.device else type(self)(self.values, self.layout, device)


class Spikes(Signal):
    """At most one spike per row and channel.

    A spike at time t is held as z = exp(t / tau), where tau is the synaptic time constant of the
    neurons that read it. A silent channel has z = inf.
    """

    dtype = np.float32

    @property
    def z(self) -> F32:
        z: F32 = self.values
        return z


class Levels(Signal):
    """A steady 8-bit strength per channel, which a network takes as a current or a firing rate."""

    dtype = np.uint8
    _TIMES = np.linspace(WINDOW_END, 1, TOP_LEVEL + 1, dtype=np.float32)
    _TIMES[0] = np.inf

    @cached_property
    def z(self) -> F32:
        return self._TIMES[self.levels]

    @property
    def levels(self) -> U8:
        levels: U8 = self.values
        return levels


class Trains(Signal):
    """Signed counts of spikes on a clock, as (rows, steps, channels). See `ENDED`."""

    dtype = np.int8
    n_axes = 3

    @cached_property
    def z(self) -> F32:
        spiked = self.values > 0
        times = WINDOW_END - (WINDOW_END - 1) / (1 + spiked.argmax(axis=1))
        return np.where(spiked.any(axis=1), times, np.inf).astype(np.float32)


class Currents(Trains):
    """Signed 8-bit values on a clock, by which weights are multiplied."""
