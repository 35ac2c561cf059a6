"""Training an encoder's convolutions with PyTorch. Nothing else imports this at load time."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import chain, count, pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hybridsnn.arrays import F32, I64, U8
from hybridsnn.devices import one_torch_thread
from hybridsnn.encoders.base import Augmentation
from hybridsnn.encoders.convolution import Convolution
from hybridsnn.jit import shares_done
from hybridsnn.spikes import TOP_LEVEL

_HIDDEN = 128
_KEPT = 0.6
_ADAM_RATE, _WARM_UP, _SMOOTHING = 5e-3, 0.15, 0.1


class Stage(NamedTuple):
    """One convolution to train."""

    maps: int
    rows: int
    columns: int
    pool: int


class Lessons(NamedTuple):
    """How to train."""

    epochs: float
    batch: int
    optimiser: str  # "sgd" has a steady rate and a hidden dense layer, as in the papers
    augmentation: Augmentation | None = None
    seconds: float = math.inf


class Head(NamedTuple):
    """The dense layers that a CNN trained with, as (weights, bias). They read planar features."""

    layers: Sequence[tuple[F32, F32]]

    def classify(self, maps: F32) -> I64:
        """Return the CNN's own classes for feature maps (rows, height, width, depth)."""
        x = maps.transpose(0, 3, 1, 2).reshape(len(maps), -1)
        for weights, bias in self.layers:
            x = x.clip(min=0) @ weights.T + bias
        return np.asarray(x.argmax(axis=1))


def _batches(
    n_rows: int, lessons: Lessons, rng: np.random.Generator
) -> Iterator[tuple[float, I64]]:
    """Yield the share of training done, by count or by the clock, and the rows of a step."""
    per_epoch = -(-n_rows // lessons.batch)
    epochs = (np.array_split(rng.permutation(n_rows), per_epoch) for _ in count())
    shares = shares_done(lessons.epochs * per_epoch, lessons.seconds)
    return zip(shares, chain.from_iterable(epochs), strict=False)


@one_torch_thread()
@torch.enable_grad()
def train_cnn(
    levels: U8, labels: I64, stages: Sequence[Stage], lessons: Lessons, seed: int
) -> tuple[tuple[Convolution, ...], Head]:
    """Train convolutions and a dense head on the labels."""
    rng, by_adam = np.random.default_rng(seed), lessons.optimiser == "adam"

    def layer(*shape: int) -> tuple[Tensor, Tensor]:
        # From our own generator, so that PyTorch's global one is neither used nor disturbed.
        bound = math.sqrt((3 if len(stages) > 1 else 1) / math.prod(shape[1:]))
        weights = torch.tensor(rng.uniform(-bound, bound, shape), dtype=torch.float32)
        return weights.requires_grad_(), torch.zeros(shape[0], requires_grad=True)

    def features(images: U8) -> Tensor:
        x = (torch.from_numpy(images) / TOP_LEVEL).to(memory_format=torch.channels_last)
        for stage, (filters, bias) in zip(stages, convolutions, strict=True):
            if x.shape[2:] == filters.shape[2:]:
                x = functional.linear(x.flatten(1), filters.flatten(1), bias)[..., None, None]
            else:
                x = functional.conv2d(x, filters, bias)
            x = (functional.max_pool2d(x, stage.pool) if stage.pool > 1 else x).relu()
        return x.flatten(1)

    depths = [levels.shape[1], *(stage.maps for stage in stages)]
    convolutions = [
        layer(s.maps, depth, s.rows, s.columns) for s, depth in zip(stages, depths, strict=False)
    ]
    sizes = [
        features(levels[:1].copy()).shape[1],
        *([] if by_adam else [_HIDDEN]),
        int(labels.max()) + 1,
    ]
    dense = [layer(size, before) for before, size in pairwise(sizes)]
    parameters = [own for pair in convolutions + dense for own in pair]
    optimiser = (
        torch.optim.AdamW(parameters, weight_decay=0.05, fused=True)
        if by_adam
        else torch.optim.SGD(parameters, lr=0.01, momentum=0.9, fused=True)
    )
    for done, rows in _batches(len(levels), lessons, rng):
        if by_adam:
            optimiser.param_groups[0]["lr"] = _ADAM_RATE * min(
                done / _WARM_UP, (1 - done) / (1 - _WARM_UP)
            )
        x = features(
            lessons.augmentation(levels[rows], rng) if lessons.augmentation else levels[rows]
        )
        if by_adam:  # Dropout makes each feature speak for a class on its own.
            x = x * torch.from_numpy(rng.random(x.shape, np.float32) < _KEPT) / _KEPT
        for weights, bias in dense:
            x = functional.linear(x.relu(), weights, bias)
        loss = functional.cross_entropy(
            x, torch.from_numpy(labels[rows]), label_smoothing=_SMOOTHING * by_adam
        )
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
    arrays = [
        (weights.detach().numpy(), bias.detach().numpy()) for weights, bias in convolutions + dense
    ]
    frozen = (
        Convolution(w.transpose(2, 3, 1, 0), b, s.pool)
        for s, (w, b) in zip(stages, arrays, strict=False)
    )
    return tuple(frozen), Head(arrays[len(stages) :])
