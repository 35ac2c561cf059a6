"""The CSNN encoder of Xu et al. (2018): one trained convolution, pooling, and a latency code."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np

from hybridsnn.arrays import F32, I64, U8, Array, frozen_copy
from hybridsnn.encoders.base import Encoder
from hybridsnn.encoders.convolution import Convolution, as_fractions
from hybridsnn.encoders.features import LatencyCode
from hybridsnn.encoders.pixels import Pixels, sample_images
from hybridsnn.errors import InputError, check_number, needs_extra
from hybridsnn.spikes import Layout

_POOL, _BATCH = 2, 64
_FEWEST_SHOWN = 20_000


@dataclass(frozen=True, eq=False)
class CSNNCode(LatencyCode, name="csnn"):
    """Planes of max-pooled features."""

    filters: F32  # (maps, channels, size, size)
    bias: F32  # (maps,)

    def __post_init__(self) -> None:
        super().__post_init__()
        filters = frozen_copy("filters", self.filters, np.float32, (-1, -1, -1, -1))
        self._set(filters=filters, bias=frozen_copy("bias", self.bias, np.float32, (len(filters),)))

    @cached_property
    def _convolution(self) -> Convolution:
        return Convolution(self.filters.transpose(2, 3, 1, 0), self.bias, _POOL)

    @property
    def _image(self) -> tuple[int, ...]:
        return *self.pixels.shape[1:], self.pixels.shape[0]

    @cached_property
    def layout(self) -> Layout:
        return Layout(*self._convolution.output_shape(self._image), planar=True)

    @property
    def macs(self) -> int:
        return self._convolution.macs(self._image)

    @property
    def parameters(self) -> int:
        return self._convolution.parameters

    def features(self, levels: U8) -> F32:
        return self._convolution(as_fractions(levels)).transpose(0, 3, 1, 2)


@dataclass
class CSNNEncoder(Encoder, name="csnn"):
    """Trains a small CNN on the labels, and keeps its convolution and 2x2 max pooling.

    The stronger a feature, the earlier it fires. Training needs PyTorch; predicting does not.

    Parameters
    ----------
    maps : int
    size : int
        The side of a filter.
    epochs : int or "auto"
        "auto" is two, or 20,000 showings if that is more.
    max_side : int
        As for `ImageEncoder`.
    """

    learns: ClassVar[bool] = True

    maps: int = 6
    size: int = 5
    epochs: int | Literal["auto"] = 2
    max_side: int = 48

    def __post_init__(self) -> None:
        for name, value in self.get_params().items():
            check_number(name, value, whole=True, also=["auto"] * (name == "epochs"))

    def fit(self, X: Array, labels: I64, rows: I64, seed: int) -> CSNNCode:
        with needs_extra("torch", "Training the CSNN encoder"):
            from hybridsnn.encoders.cnn_training import Lessons, Stage, train_cnn

        sample = sample_images(X, rows)
        pixels = Pixels.fit(X, sample, self.max_side)
        if min(pixels.shape[1:]) <= self.size:
            raise InputError(f"Filters of size {self.size} need larger images than {X.shape[1:]}.")
        epochs = max(2, _FEWEST_SHOWN / len(rows)) if self.epochs == "auto" else self.epochs
        stage, lessons = (
            Stage(self.maps, self.size, self.size, _POOL),
            Lessons(epochs, _BATCH, "sgd"),
        )
        (layer,), _ = train_cnn(pixels.levels(X)[rows], labels[rows], [stage], lessons, seed)
        code = CSNNCode(pixels, 1.0, layer.filters.transpose(3, 2, 0, 1), layer.bias)
        return replace(code, strongest=float(code.prepare(sample).max()) or 1.0)
