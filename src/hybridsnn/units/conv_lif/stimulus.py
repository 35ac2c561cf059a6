"""What a first layer receives for an image. These work on arrays and on tensors alike."""

from __future__ import annotations

from typing import Any

CERTAIN = 64  # a centred value of this size, half the range of pixels, spikes at every step


def centred(levels: Any, centre: Any) -> Any:
    """Return int8 (rows, 1, height, width, depth): half of each level, less its centre."""
    return ((levels >> 1).view(centre.dtype) - centre)[:, None]


def signed_spikes(values: Any, draws: Any) -> Any:
    """Return the sign of each centred value with probability |value| / CERTAIN, and otherwise 0.

    `draws` are int8, uniform from 0 to below CERTAIN, with an axis of steps.
    """
    return (values > draws).view(values.dtype) - (-values > draws).view(values.dtype)
