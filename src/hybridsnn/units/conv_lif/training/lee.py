"""The method of Lee et al. (2020), which Shen et al. boost: no biases, dropout, and plain SGD."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hybridsnn.units.conv_lif.blueprint import Blueprint
from hybridsnn.units.conv_lif.geometry import Geometry
from hybridsnn.units.conv_lif.layer import Layer, to_bytes
from hybridsnn.units.conv_lif.training.cell import Cell
from hybridsnn.units.conv_lif.training.learner import Learner, convolve, frozen_layer, to_host
from hybridsnn.units.conv_lif.training.neurons import LeeNeurons

_LEAK = 0.99
_POOLING_THRESHOLD = 0.75
_KEPT = 0.8  # by dropout, with one mask for all steps
_WEIGHT_DECAY = 5e-4
_RATE_FALLS_AT = 0.47, 0.67, 0.83
_FEWEST_SPIKES = 0.5  # per neuron and row, at the start
_WAKING_ROWS, _WAKING_TRIES = 8, 12


class LeeLearner(Learner):
    """Each pooling is a layer of neurons too, which add up the mean of four inputs without leak."""

    poisson = True

    def __init__(
        self, blueprint: Blueprint, n_classes: int, device: str, rng: np.random.Generator
    ) -> None:
        super().__init__(blueprint, device, rng)
        self.others = [self._random(n_classes, blueprint.layers[-1].maps)]
        height, width, _ = blueprint.layers[-1].output
        self._per_spike = 1 / (blueprint.steps * height * width)
        self._emphasis = _LEAK ** torch.arange(blueprint.steps, 0, -1, device=device)

    def _layer(self, x: Tensor, weights: Tensor, g: Geometry, noise: torch.Generator) -> Tensor:
        steps = self.blueprint.steps
        x = LeeNeurons.apply(convolve(x, weights, g), Cell(steps, 1, _LEAK))  # type: ignore[no-untyped-call]
        x = x * torch.empty_like(x[:, :1]).bernoulli_(_KEPT, generator=noise).div_(_KEPT)
        if g.pool > 1:
            means = functional.avg_pool2d(x.flatten(0, 1).permute(0, 3, 1, 2), g.pool)
            means = means.permute(0, 2, 3, 1).contiguous().unflatten(0, x.shape[:2])  # type: ignore[no-untyped-call]
            x = LeeNeurons.apply(means, Cell(steps, 1, 1.0, _POOLING_THRESHOLD))  # type: ignore[no-untyped-call]
        return x

    def wake(self, x: Tensor, noise: torch.Generator) -> None:
        """Strengthen any layer that hardly fires, since it would pass no gradient.

        The paper's network needs none of this, but fewer steps or smaller images would.
        """
        x = x[:_WAKING_ROWS].to(self.dtype)
        for g, weights in zip(self.blueprint.layers, self.weights, strict=True):
            for _ in range(_WAKING_TRIES):
                spikes = self._layer(x, weights.to(self.dtype), g, noise)
                if spikes.float().sum(1).mean() >= _FEWEST_SPIKES:
                    break
                weights *= 1.3
            x = spikes

    def loss(
        self, leaves: Sequence[Tensor], x: Tensor, labels: Tensor, noise: torch.Generator
    ) -> Tensor:
        x = x.to(self.dtype)
        for g, weights in zip(self.blueprint.layers, leaves, strict=False):
            x = self._layer(x, weights, g, noise)
        inputs = x.sum((2, 3), dtype=torch.float32) @ leaves[-1].T * self._per_spike
        # The readout leaks, but its gradient does not.
        scores = inputs.sum(1) + (self._emphasis - 1) @ inputs.detach()
        targets = torch.zeros_like(scores).scatter_(1, labels[:, None], 1)
        return functional.mse_loss(scores, targets, reduction="sum")

    def update(self, gradients: Sequence[Tensor], map_over: Any) -> None:
        for own, gradient in zip(self.weights + self.others, gradients, strict=True):
            own.addcmul_(torch.add(gradient, own, alpha=_WEIGHT_DECAY), self.rate, value=-1)

    def schedule(self, done: float) -> float:
        return 0.2 ** sum(done > point for point in _RATE_FALLS_AT)

    def freeze(self, batches: Iterable[Tensor]) -> dict[str, Any]:
        layers: list[Layer] = []
        tap = 0
        for index, (g, weights) in enumerate(zip(self.blueprint.layers, self.weights, strict=True)):
            tap, no_bias = (
                len(layers) if index == self.blueprint.tap else tap,
                np.zeros(g.maps, np.float32),
            )
            layers.append(frozen_layer(weights, g, 1, no_bias, _LEAK))
            if g.pool > 1:
                relay, mean = np.eye(g.maps, dtype=np.int8)[None, None], no_bias + 1 / g.pool**2
                layers.append(
                    Layer(relay, mean, no_bias, *g.output[:2], 0, 1, 1.0, _POOLING_THRESHOLD)
                )
        whole, scale = to_bytes(to_host(self.others[0]).T)
        return {
            "layers": tuple(layers),
            "tap": tap,
            "readout": whole,
            "scale": scale * self._per_spike,
            "bias": np.zeros_like(scale),
            "emphasis": to_host(self._emphasis),
        }
