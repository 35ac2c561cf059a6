"""What a reader returns."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hybridsnn.arrays import Array
from hybridsnn.errors import InputError


class Split(NamedTuple):
    """Rows, with their labels if the file has any."""

    x: Array
    y: Array | None


class Data(NamedTuple):
    """A data set, with its own test rows if it has any."""

    train: Split
    test: Split | None = None

    @property
    def held_out(self) -> Split:
        """The rows to evaluate or predict: the test rows, or else all that there are."""
        return self.test or self.train


def pair(x: Array, y: Array | None, origin: str) -> Split:
    """Check that there is one label for each row. `origin` names the arrays in messages."""
    if x.ndim == 0:
        raise InputError(f"{origin}: the input is a single value, not rows.")
    if y is None:
        return Split(x, None)
    if y.shape not in ((len(x),), (len(x), 1)):
        raise InputError(
            f"{origin}: there are {len(x):,} rows, but the labels have shape {y.shape}. "
            "Give one label for each row."
        )
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        raise InputError(f"{origin}: the label of row {np.isfinite(y).argmin()} is not a number.")
    return Split(x, (np.strings.decode(y, "utf-8") if y.dtype.kind == "S" else y).ravel())
