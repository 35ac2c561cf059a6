"""Backgrounds for digits, from a fixed seed, after the sets of Larochelle et al. (2007)."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hybridsnn.arrays import U8
from hybridsnn.readers import Data, Split

Backgrounds: TypeAlias = Callable[[int, int, np.random.Generator], U8]  # (count, side, rng)

_SEED = 2007
_LEAST_SPREAD = 0.05 * 255
_SHRINKINGS = 1, 2, 4


def static(count: int, side: int, rng: np.random.Generator) -> U8:
    """Return independent, uniform pixels."""
    return rng.integers(256, size=(count, side, side), dtype=np.uint8)


def photographs(count: int, side: int, rng: np.random.Generator) -> U8:
    """Return uneven patches of scikit-learn's two photographs, in grey, at three scales."""
    from PIL import Image
    from sklearn.datasets import load_sample_images

    greys = [Image.fromarray(image).convert("L") for image in load_sample_images().images]
    sheets = [np.asarray(grey.reduce(factor)) for grey in greys for factor in _SHRINKINGS]
    kept = np.empty((0, side, side), np.uint8)
    while len(kept) < count:
        for sheet in sheets:
            windows = sliding_window_view(sheet, (side, side))
            patches = windows[*rng.integers(windows.shape[:2], size=(count // 8 + 1, 2)).T]
            kept = np.concatenate([kept, patches[patches.std(axis=(1, 2)) >= _LEAST_SPREAD]])
    return rng.permutation(kept)[:count]


def stripes(count: int, side: int, rng: np.random.Generator) -> U8:
    """Return gratings of any angle, with periods of 3 to 10 pixels. No augmentation makes them."""
    angle, period, phase = rng.uniform((0, 3, 0), (np.pi, 10, 1), (count, 1, 1, 3)).transpose(
        3, 0, 1, 2
    )
    y, x = np.mgrid[:side, :side]
    waves = np.sin(2 * np.pi * ((x * np.cos(angle) + y * np.sin(angle)) / period + phase))
    return np.asarray(90 * (1 + waves), np.uint8)


def behind(data: Data, backgrounds: Backgrounds) -> Data:
    """Return square grey images with each pixel raised to that of a background of its own."""
    rng = np.random.default_rng(_SEED)
    splits = [split for split in data if split is not None]
    return Data(*(Split(np.maximum(x, backgrounds(len(x), x.shape[1], rng)), y) for x, y in splits))
