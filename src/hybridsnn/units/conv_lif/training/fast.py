"""The default method: pixels as currents, batch normalisation, and orthogonalised steps."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hybridsnn.units.conv_lif.blueprint import Blueprint
from hybridsnn.units.conv_lif.cpu import Synapses
from hybridsnn.units.conv_lif.layer import to_bytes
from hybridsnn.units.conv_lif.training import sparse
from hybridsnn.units.conv_lif.training.cell import Cell
from hybridsnn.units.conv_lif.training.learner import Learner, convolve, frozen_layer, to_host
from hybridsnn.units.conv_lif.training.neurons import NormalisedNeurons, normalising_terms

_LEAK = 0.5
_SMOOTHING = 0.1
_MOMENTUM = 0.8
_WARM_UP = 0.04
_ADAM_SHARE = 0.3  # of the rate, for the normalisation and the readout
_READOUT_GAIN = 64


def usual_rate(n_steps: float) -> float:
    """Return the peak rate for a training of this length."""
    return min(0.6 * math.pow(n_steps, -0.4), 0.1)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Bring the singular values near 1, by the iteration of Muon (Jordan et al., 2024)."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    x: Tensor = matrix / (matrix.norm() + 1e-20)
    for _ in range(4):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class FastLearner(Learner):
    """Normalisation makes a layer's scale irrelevant, so its norm is held and only turned."""

    poisson = False

    def __init__(
        self, blueprint: Blueprint, n_classes: int, device: str, rng: np.random.Generator
    ) -> None:
        super().__init__(blueprint, device, rng)
        maps = [layer.maps for layer in blueprint.layers]
        self.others = [torch.full((n,), start, device=device) for n in maps for start in (1.0, 0.0)]
        self.others += [self._random(n_classes, maps[-1]), torch.zeros(n_classes, device=device)]
        height, width, _ = blueprint.layers[-1].output
        self._per_spike = _READOUT_GAIN / math.sqrt(maps[-1]) / (blueprint.steps * height * width)
        self._momenta = [torch.zeros_like(own) for own in self.weights]
        self._rounded: list[Synapses | None] = [None] * len(maps)
        self._adam_rate = torch.zeros_like(self.rate)
        self._adam = torch.optim.Adam(
            self.others, self._adam_rate, (0.9, 0.99), fused=True, capturable=device == "cuda"
        )

    def leaves(self) -> list[Tensor]:
        if self.device == "cpu":
            for index, g in enumerate(self.blueprint.layers):
                if g.padding and (index or not self.blueprint.steady):
                    self._rounded[index] = sparse.rounded(self.weights[index], g)
        return super().leaves()

    def _forward(self, leaves: Sequence[Tensor], x: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return the scores, and each layer's moments."""
        layers, x, all_moments = self.blueprint.layers, x.to(self.dtype), []
        *norms, readout, bias = leaves[len(layers) :]
        parts = zip(layers, leaves, self._rounded, norms[::2], norms[1::2], strict=False)
        for g, weights, rounded, gain, shift in parts:
            x = (
                convolve(x, weights, g)
                if rounded is None
                else sparse.SparseConvolution.apply(x, weights, rounded)  # type: ignore[no-untyped-call]
            )
            cell = Cell(self.blueprint.steps, g.pool, _LEAK)
            x, moments = NormalisedNeurons.apply(x, gain, shift, cell)  # type: ignore[no-untyped-call]
            all_moments.append(moments)
        counts = x.flatten(1, 3).sum(1).float()
        return torch.addmm(bias, counts, readout.T, alpha=self._per_spike), all_moments

    def loss(
        self, leaves: Sequence[Tensor], x: Tensor, labels: Tensor, noise: torch.Generator
    ) -> Tensor:
        scores = self._forward(leaves, x)[0]
        return functional.cross_entropy(scores, labels, reduction="sum", label_smoothing=_SMOOTHING)

    def update(self, gradients: Sequence[Tensor], map_over: Any) -> None:
        def turn(weights: Tensor, momentum: Tensor, gradient: Tensor) -> None:
            torch.add(gradient, momentum, alpha=_MOMENTUM, out=momentum)
            ahead = torch.add(gradient, momentum, alpha=_MOMENTUM).to(self.dtype)
            weights.mul_(math.sqrt(min(weights.shape)) / weights.norm())
            weights.addcmul_(_orthogonalised(ahead), self.rate, value=-1)

        list(map_over(turn, self.weights, self._momenta, gradients))
        for own, gradient in zip(self.others, gradients[len(self.weights) :], strict=True):
            own.grad = gradient
        torch.mul(self.rate, _ADAM_SHARE, out=self._adam_rate)
        self._adam.step()

    def schedule(self, done: float) -> float:
        return min(done / _WARM_UP, (1.002 - done) / (1 - _WARM_UP))

    @torch.no_grad()
    def freeze(self, batches: Iterable[Tensor]) -> dict[str, Any]:
        leaves, (*norms, readout, bias) = self.leaves(), self.others
        seen = zip(*(self._forward(leaves, x)[1] for x in batches), strict=True)
        layers = []
        parts = self.blueprint.layers, self.weights, seen, norms[::2], norms[1::2]
        for g, weights, moments, gain, shift in zip(*parts, strict=True):
            scale, offset = to_host(normalising_terms(torch.stack(moments).mean(0), gain, shift)[0])
            layers.append(frozen_layer(weights, g, scale, offset, _LEAK))
        whole, scale = to_bytes(to_host(readout).T)
        return {
            "layers": tuple(layers),
            "tap": self.blueprint.tap,
            "readout": whole,
            "scale": scale * self._per_spike,
            "bias": to_host(bias),
            "emphasis": np.ones(self.blueprint.steps),
        }
