"""Spikes, as they pass from an encoder to a network and from a parent to its children."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hybridsnn.arrays import F32, I32, Array, Bool

# Encoders place their spikes between z = 1 and this.
WINDOW_END = 5.0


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

    def grid(self) -> I32:
        """Return the index of each channel, as (height, width, depth)."""
        channels = np.arange(self.n_channels, dtype=np.int32)
        if self.planar:
            return channels.reshape(self.depth, self.height, self.width).transpose(1, 2, 0)
        return channels.reshape(self.height, self.width, self.depth)


@dataclass(frozen=True, eq=False)
class Spikes:
    """At most one spike per row and channel.

    A spike at time t is held as z = exp(t / tau), where tau is the synaptic time constant of the
    neurons that read it. A silent channel has z = inf.
    """

    z: F32  # (rows, layout.n_channels), C-ordered
    layout: Layout

    def __post_init__(self) -> None:
        # Kernels trust this, and a user's own encoder or network may get it wrong.
        z = self.z
        if z.shape[1:] != (self.layout.n_channels,) or z.dtype != np.float32:
            raise ValueError(
                f"Spikes need float32 of shape (rows, {self.layout.n_channels}); "
                f"got {z.dtype} of shape {z.shape}."
            )
        if not z.flags.c_contiguous:
            object.__setattr__(self, "z", np.ascontiguousarray(z))

    def __len__(self) -> int:
        return len(self.z)

    @property
    def fired(self) -> Bool:
        """Which channels spiked, as (rows, channels)."""
        return self.z < np.inf

    def take(self, rows: Array) -> Spikes:
        """Return the spikes of the rows with these indices."""
        return Spikes(self.z.take(rows, axis=0), self.layout)
