"""The encoder of Deep CovDenseSNN: a small CNN's last feature maps, as firing rates."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np

from hybridsnn.arrays import F32, I64, U8, Array, copies
from hybridsnn.encoders.base import Encoder
from hybridsnn.encoders.clutter import Clutter
from hybridsnn.encoders.convolution import Convolution, as_fractions
from hybridsnn.encoders.features import FeatureCode
from hybridsnn.encoders.level import GivesLevels
from hybridsnn.encoders.pixels import Pixels, sample_images
from hybridsnn.encoders.warp import SMALLEST_SIDE, Warp
from hybridsnn.errors import InputError, check_choice, check_number, needs_extra
from hybridsnn.registry import unpack_layers
from hybridsnn.spikes import TOP_LEVEL, Layout

if TYPE_CHECKING:
    from hybridsnn.encoders.cnn_training import Head

_STAGE = r"([1-9]\d{0,2})(?:C([1-9]\d?)(-P)?|F)"
_AUGMENTATIONS = {"off": None, "warp": Warp(0.5), "noise": Clutter(Warp(0.5))}
_PERCENTILE = 99
_FEWEST_SHOWN, _MOST_EPOCHS = 30_000, 200


@dataclass(frozen=True, eq=False)
class CNNCode(FeatureCode, GivesLevels, name="cnn"):
    """A feature f has the level 255 min(f / ceiling, 1)."""

    layers: tuple[Convolution, ...]
    ceiling: float

    def __post_init__(self) -> None:
        if not (self.layers and 0 < self.ceiling < math.inf):
            raise ValueError("The encoder needs convolutions, and a ceiling above 0.")

    @cached_property
    def _shapes(self) -> list[tuple[int, int, int]]:
        depth, height, width = self.pixels.shape
        shapes = [(height, width, depth)]
        for layer in self.layers:
            shapes.append(layer.output_shape(shapes[-1]))
        return shapes

    @cached_property
    def layout(self) -> Layout:
        return Layout(*self._shapes[-1])

    @cached_property
    def macs(self) -> int:
        return sum(
            layer.macs(shape) for layer, shape in zip(self.layers, self._shapes, strict=False)
        )

    def maps(self, levels: U8) -> F32:
        """Return the last feature maps of images, as (rows, height, width, depth)."""
        x = as_fractions(levels)
        for layer in self.layers:
            x = layer(x)
        return x

    def features(self, levels: U8) -> U8:
        scaled = self.maps(levels) * np.float32(TOP_LEVEL / self.ceiling)
        return np.asarray(np.rint(scaled.clip(max=TOP_LEVEL)), np.uint8)

    @property
    def parameters(self) -> int:
        return sum(layer.parameters for layer in self.layers)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], **parts: Any) -> Self:
        return super().from_arrays(arrays, layers=unpack_layers(Convolution, arrays))


def _fitted_layout(side: int, maps: int) -> str:
    """Convolve and pool down to a side of at most 5, and end with filters that cover the rest."""
    stages: list[str] = []
    while side > 5:
        size, pooled = 5 if side > 11 and len(stages) < 2 else 3, side > 8
        stages.append(f"{maps << min(len(stages), 2)}C{size}{'-P' * pooled}")
        side = (side - size + 1) // (1 + pooled)
    return "-".join([*stages, f"{8 * maps}F"])


def _stages(
    layout: str, depth: int, height: int, width: int
) -> tuple[list[tuple[int, int, int, int]], int]:
    """Return each stage's (maps, rows, columns, pool), and the MACs of all."""
    stages, macs = [], 0
    for maps, size, pooled in re.findall(_STAGE, layout):
        rows, columns, pool = int(size or height), int(size or width), 2 if pooled else 1
        height, width = (height - rows + 1) // pool, (width - columns + 1) // pool
        if min(height, width) < 1:
            raise InputError(f'The images are too small for the layout {layout}. Try "auto".')
        stages.append((int(maps), rows, columns, pool))
        macs, depth = (
            macs + height * width * pool**2 * rows * columns * depth * int(maps),
            int(maps),
        )
    return stages, macs


@dataclass
class CNNEncoder(Encoder, name="cnn"):
    """Trains a CNN on the labels and keeps all but its dense head. Only training needs PyTorch.

    The 99th percentile of the positive features becomes the top level.

    Parameters
    ----------
    layout : str
        Stages joined by "-": "12C5" is 12 maps with unpadded 5x5 filters, "P" after it is 2x2 max
        pooling, and "128F" is 128 filters as large as their input. "auto" follows the image size.
    epochs : "auto" or int
        "auto" falls with the number of rows: 60 for 500, 8 for 10,000 and 4 for 40,000.
    optimiser : {"adam", "sgd"}
        "sgd" is steady, with batches of 32 and a hidden dense layer in the head.
    augment : {"warp", "noise", "off"}
        What the CNN trains on. "noise" adds synthetic noise and clutter to the warps.
    max_side : int
        As for `ImageEncoder`.
    max_time : float or None
        Seconds for training. The estimator's `max_time` sets it to half of its own.
    max_macs : float or None
        The "auto" layout gets fewer maps to keep to it. The estimator's `max_ops` sets it likewise.
    """

    learns: ClassVar[bool] = True

    layout: str = "auto"
    epochs: int | Literal["auto"] = "auto"
    optimiser: str = "adam"
    augment: str = "warp"
    max_side: int = 64
    max_time: float | None = None
    max_macs: float | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(f"auto|{_STAGE}(-{_STAGE})*", str(self.layout)):
            raise InputError(f'layout must be "auto" or like "6C6-12C5-P"; got {self.layout!r}.')
        check_number("epochs", self.epochs, whole=True, also=["auto"])
        check_choice("optimiser", self.optimiser, ("adam", "sgd"))
        check_choice("augment", self.augment, _AUGMENTATIONS)
        check_number("max_side", self.max_side, whole=True)
        check_number("max_time", self.max_time, also=[None])
        check_number("max_macs", self.max_macs, also=[None])

    def within(self, seconds: float | None, macs: float | None) -> CNNEncoder:
        if not (seconds or macs):
            return self
        return replace(self, max_time=self.max_time or seconds, max_macs=self.max_macs or macs)

    def _affordable_stages(self, shape: tuple[int, int, int]) -> list[tuple[int, int, int, int]]:
        if self.layout != "auto":
            return _stages(self.layout, *shape)[0]
        for maps in 16, 12, 8, 6, 4:
            stages, macs = _stages(_fitted_layout(min(shape[1:]), maps), *shape)
            if macs <= (self.max_macs or math.inf):
                return stages
        raise InputError(f"max_ops must be at least {2 * macs:,} for a CNN on these images.")

    def fit_with_head(self, X: Array, labels: I64, rows: I64, seed: int) -> tuple[CNNCode, Head]:
        """Do as `fit` does, and also return the discarded head."""
        with needs_extra("torch", "Training the CNN encoder"):
            from hybridsnn.encoders.cnn_training import Lessons, Stage, train_cnn

        sample = sample_images(X, rows)
        pixels = Pixels.fit(X, sample, self.max_side)
        stages = [Stage(*stage) for stage in self._affordable_stages(pixels.shape)]
        usual = min(max(800 / math.sqrt(len(rows)), _FEWEST_SHOWN / len(rows), 2), _MOST_EPOCHS)
        usual *= 2 if self.augment == "noise" else 1
        lessons = Lessons(
            usual if self.epochs == "auto" else self.epochs,
            32 if self.optimiser == "sgd" else 64,
            self.optimiser,
            _AUGMENTATIONS[self.augment] if min(pixels.shape[1:]) >= SMALLEST_SIDE else None,
            self.max_time or math.inf,
        )
        if self.optimiser == "adam":  # A rare class would otherwise get no features of its own.
            sizes = np.bincount(labels[rows])
            rows = np.repeat(rows, copies(np.sqrt(sizes.max() / sizes[labels[rows]]), 0.5))
        layers, head = train_cnn(pixels.levels(X)[rows], labels[rows], stages, lessons, seed)
        code = CNNCode(pixels, layers, 1.0)
        features = code.maps(pixels.levels(sample[:: -(-len(sample) // 500)]))
        ceiling = np.percentile(features[features > 0], _PERCENTILE) if features.any() else 1
        return replace(code, ceiling=float(ceiling)), head

    def fit(self, X: Array, labels: I64, rows: I64, seed: int) -> CNNCode:
        return self.fit_with_head(X, labels, rows, seed)[0]
