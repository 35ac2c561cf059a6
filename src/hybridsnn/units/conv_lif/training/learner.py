"""What the two methods of training share: the weights, and convolving with them."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hybridsnn.arrays import Array
from hybridsnn.units.conv_lif.blueprint import Blueprint
from hybridsnn.units.conv_lif.geometry import Geometry
from hybridsnn.units.conv_lif.layer import Layer, to_bytes
from hybridsnn.units.conv_lif.sizing import cpu_has_bfloat16


class Learner(ABC):
    """A network while it learns. Activity is (rows, steps, height, width, maps) throughout."""

    poisson: ClassVar[bool]

    def __init__(self, blueprint: Blueprint, device: str, rng: np.random.Generator) -> None:
        self.blueprint, self.device, self._rng = blueprint, device, rng
        self.dtype = torch.bfloat16 if device == "cuda" or cpu_has_bfloat16() else torch.float32
        self.weights = [self._random(layer.maps, layer.fan_in) for layer in blueprint.layers]
        self.others: list[Tensor] = []
        self.rate = torch.zeros((), device=device)  # a tensor, so that a CUDA graph sees it change

    def _random(self, n_outputs: int, n_inputs: int) -> Tensor:
        values = self._rng.standard_normal((n_outputs, n_inputs), np.float32)
        return torch.tensor(values * np.float32(math.sqrt(2 / n_inputs)), device=self.device)

    def leaves(self) -> list[Tensor]:
        """Return the weights, in the type of the products, and then the other parameters."""
        copies = [own.to(self.dtype) for own in self.weights] + self.others
        return [own.detach().requires_grad_() for own in copies]

    def wake(self, x: Tensor, noise: torch.Generator) -> None:  # noqa: B027
        """Adjust the starting weights to a batch of input."""

    @abstractmethod
    def loss(
        self, leaves: Sequence[Tensor], x: Tensor, labels: Tensor, noise: torch.Generator
    ) -> Tensor:
        """Return the sum of the rows' losses, for int8 input."""

    @abstractmethod
    def update(self, gradients: Sequence[Tensor], map_over: Any) -> None:
        """Take a step of size `rate`. `map_over` is a `map` that may use threads."""

    @abstractmethod
    def schedule(self, done: float) -> float:
        """Return the share of the peak rate to use at this point of training."""

    @abstractmethod
    def freeze(self, batches: Iterable[Tensor]) -> dict[str, Any]:
        """Return the fields of `ConvLIFNetwork` that do not describe the input."""


def convolve(x: Tensor, weights: Tensor, g: Geometry) -> Tensor:
    """Return the currents. Steps count as rows, and channels come last in memory."""
    if not g.padding:
        return functional.linear(x.flatten(2), weights)[:, :, None, None]
    filters = weights.view(g.maps, g.rows, g.columns, g.depth).permute(0, 3, 1, 2)
    maps = functional.conv2d(x.flatten(0, 1).permute(0, 3, 1, 2), filters, padding=g.padding)
    return maps.permute(0, 2, 3, 1).contiguous().view(*x.shape[:4], g.maps)


def to_host(tensor: Tensor) -> Array:
    """Return trained values as an array."""
    values = tensor.detach().float().cpu().numpy()
    if not np.isfinite(values).all():
        raise FloatingPointError("Training diverged. Lower the unit's learning_rate.")
    return values


def frozen_layer(weights: Tensor, g: Geometry, scale: Any, bias: Array, leak: float) -> Layer:
    """Round a layer whose current is scale * (weights . input) + bias."""
    whole, own_scale = to_bytes(to_host(weights).T.reshape(g.rows, g.columns, g.depth, g.maps))
    return Layer(whole, own_scale * scale, bias, g.height, g.width, g.padding, g.pool, leak)
