"""Synthetic noise and clutter, so that training on clean images carries over to dirty ones."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from hybridsnn.arrays import F32, U8
from hybridsnn.encoders.base import Augmentation
from hybridsnn.spikes import TOP_LEVEL

_CLEAN_SHARE = 0.2


def _smooth_noise(n: int, height: int, width: int, rng: np.random.Generator) -> F32:
    """Return fields of variance 1, each with a grain of its own, up to half a side."""
    grains = (max(height, width) / 2) ** rng.uniform(-0.3, 1, (n, 1, 1)).astype(np.float32)

    def blur(side: int) -> F32:
        places = np.arange(side, dtype=np.float32)
        weights = np.exp(-np.minimum((np.subtract.outer(places, places) / grains) ** 2, 30))
        return np.asarray(weights / np.linalg.norm(weights, axis=2, keepdims=True))

    return blur(height) @ rng.standard_normal((n, height, width), np.float32) @ blur(width).mT


@dataclass(frozen=True)
class Clutter:
    """After another augmentation, lays a random pattern behind, over or into most images."""

    effort: ClassVar[float] = 3e-8

    first: Augmentation
    strength: float = 1.0

    def __call__(self, prepared: U8, rng: np.random.Generator) -> U8:
        images = self.first(prepared, rng) / np.float32(TOP_LEVEL)
        n, _, height, width = images.shape
        edged, level, contrast, grit, kind, share = rng.random((6, n, 1, 1, 1), np.float32)
        field = _smooth_noise(n, height, width, rng)[:, np.newaxis]
        # Squashing turns clouds into patches with edges.
        pattern = 0.75 * level + 0.45 * contrast * np.tanh(field * (0.7 + 5 * edged**2))
        pattern = (pattern + grit**3 * (rng.random(images.shape, np.float32) - 0.5)).clip(0, 1)
        mixed = np.where(
            kind < 0.6, np.maximum(images, pattern), images + 0.7 * share * (pattern - images)
        )
        changed = rng.random((n, 1, 1, 1)) < self.strength * (1 - _CLEAN_SHARE)
        return np.asarray(np.rint(np.where(changed, mixed, images) * TOP_LEVEL), np.uint8)

    def scaled(self, factor: float) -> Clutter:
        return replace(self, first=self.first.scaled(factor), strength=self.strength * factor)

    def __str__(self) -> str:
        return f"{self.first}, with noise and clutter"
