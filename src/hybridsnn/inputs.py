"""Checks on the arrays that users bring, and telling what kind of input they hold."""

from __future__ import annotations

import math

import numpy as np

from hybridsnn.arrays import Array
from hybridsnn.errors import InputError

INPUT_KINDS = ("table", "image")
MOST_VALUES_PER_ROW = 2**26


def check_values(X: Array) -> tuple[float, float]:
    """Refuse anything but rows of finite numbers. Return bounds on the values."""
    if X.dtype.kind not in "buif":
        raise InputError(f"X must hold real numbers, not {X.dtype}.")
    if not X.size:
        raise InputError(f"X has {'no values' if len(X) else 'no rows'}: its shape is {X.shape}.")
    if X.dtype.kind == "u" and X.itemsize == 1:
        return 0, 255
    low, high = float(X.min()), float(X.max())
    if not (math.isfinite(low) and math.isfinite(high)):
        place = np.unravel_index(np.isfinite(X).argmin(), X.shape)
        found = "NaN" if np.isnan(X[place]) else "infinity"
        raise InputError(f"X holds {found} at index {tuple(map(int, place))}.")
    return low, high


def choose_kind(X: Array, asked: str) -> str:
    """Return `asked`, or for "auto" the kind that the shape and type of X imply."""
    if X.size // len(X) > MOST_VALUES_PER_ROW:
        raise InputError(f"A row may hold {MOST_VALUES_PER_ROW:,} values; X has shape {X.shape}.")
    if asked != "auto":
        return asked
    if X.ndim == 2:
        return "table"
    if X.ndim == 4 or (X.ndim == 3 and (X.dtype == np.uint8 or X.shape[1] == X.shape[2])):
        return "image"
    if X.ndim == 3:
        raise InputError(
            f"X of shape {X.shape} and type {X.dtype} looks like time series, which are not "
            'supported. If its rows are images, set the input kind to "image".'
        )
    raise InputError(f"X has shape {X.shape}, but a table has 2 axes and images have 3 or 4.")
