"""Checks on the arrays that users bring, and telling what kind of input they hold."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from hybridsnn.arrays import Array
from hybridsnn.errors import InputError

INPUT_KINDS = ("table", "image", "series")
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


def is_collection(X: Any) -> bool:
    """Whether X holds separate 2-D arrays, which cannot simply be stacked."""
    is_list = isinstance(X, list | tuple)
    if not (is_list or (getattr(X, "dtype", None) == np.dtype(object) and X.ndim == 1)):
        return False
    shapes = {getattr(own, "shape", ()) for own in X}
    return len(shapes) > is_list and all(len(shape) == 2 for shape in shapes)


def pad_series(X: Collection[Array]) -> Array:
    """Return (rows, channels, time), with NaN after each series has ended."""
    if len({len(own) for own in X}) > 1:
        raise InputError("Series must have the same number of channels: each is (channels, time).")
    padded = np.full((len(X), len(next(iter(X))), max(own.shape[1] for own in X)), np.nan)
    for row, own in zip(padded, X, strict=True):
        row[:, : own.shape[1]] = own
    return padded


def check_series(X: Array) -> None:
    """Refuse anything but finite numbers, except for NaN in all channels after a series' end."""
    if X.dtype.kind != "f" or X.ndim != 3 or not X.size:
        check_values(X)
        return
    ended = np.logical_and.accumulate(np.isnan(X[:, :, ::-1]).all(axis=1), axis=1)[:, ::-1]
    ended[:, 0] = False
    if not (np.isfinite(X) | ended[:, np.newaxis]).all():
        check_values(np.where(ended[:, np.newaxis], 0, X))


def check_input(X: Array, input_kind: str) -> None:
    """Refuse values that input of this kind may not hold."""
    if input_kind == "series":
        check_series(X)
    else:
        check_values(X)


def choose_kind(X: Array, asked: str) -> str:
    """Return `asked`, or for "auto" the kind that the shape and type of X imply."""
    if X.size // max(len(X), 1) > MOST_VALUES_PER_ROW:
        raise InputError(f"A row may hold {MOST_VALUES_PER_ROW:,} values; X has shape {X.shape}.")
    if asked != "auto":
        return asked
    if X.ndim == 2:
        return "table"
    if X.ndim == 4 or (X.ndim == 3 and (X.dtype == np.uint8 or X.shape[1] == X.shape[2])):
        return "image"
    if X.ndim == 3:
        return "series"
    raise InputError(f"X has shape {X.shape}, but a table has 2 axes, series 3, and images 3 or 4.")
