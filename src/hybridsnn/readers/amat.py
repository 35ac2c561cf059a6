"""The .amat files of Larochelle et al. (2007): a line of 784 pixels and a label for each digit."""

from __future__ import annotations

import warnings
from pathlib import Path

import numpy as np

from hybridsnn.arrays import Array
from hybridsnn.errors import InputError
from hybridsnn.readers.data import Split, pair

_SIDE = 28
_FEWEST_TO_JUDGE = 20


def read_amat(path: Path) -> Split:
    """Return upright 8-bit images and their labels."""
    try:
        with warnings.catch_warnings(action="ignore"):  # of a file without data
            table = np.loadtxt(path, np.float32, encoding="utf-8-sig", ndmin=2)
    except ValueError as error:
        raise InputError(f"{path} is not a table of numbers in UTF-8: {error}") from error
    if table.shape[1] != _SIDE**2 + 1:
        raise InputError(f"{path} needs lines of {_SIDE**2} pixels and a label.")
    pixels, labels = table[:, :-1].reshape(-1, _SIDE, _SIDE), table[:, -1]
    bad = ~((pixels >= 0) & (pixels <= 1)).all(axis=(1, 2)) | ~np.isin(labels, range(10))
    if bad.any():
        raise InputError(f"{path}: row {bad.argmax() + 1} needs pixels from 0 to 1, then a digit.")
    upright = pixels.mT if _lies_on_its_side(pixels, labels == 1) else pixels
    return pair(np.rint(255 * upright).astype(np.uint8, order="C"), labels.astype(int), str(path))


def _lies_on_its_side(pixels: Array, is_one: Array) -> bool:
    """Some files run column by column, and do not say so. An upright 1 is taller than wide."""
    if is_one.sum() < _FEWEST_TO_JUDGE:
        return False
    mean = pixels[is_one].mean(axis=0)
    return bool(mean.mean(axis=1).var() > mean.mean(axis=0).var())
