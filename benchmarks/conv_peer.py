"""SpikingJelly's VGG9, trained with hybridsnn's own optimiser, augmentation and CUDA graph.

So the peer is tuned as hard as we are, and differs only in its layers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from spikingjelly.activation_based import surrogate
from spikingjelly.activation_based.functional import lif_multi_step
from torch import Tensor
from torch.nn import functional

from hybridsnn.units import Task
from hybridsnn.units.conv_lif.blueprint import Blueprint
from hybridsnn.units.conv_lif.stimulus import centred
from hybridsnn.units.conv_lif.training.fast import FastLearner
from hybridsnn.units.conv_lif.training.inputs import Inputs
from hybridsnn.units.conv_lif.training.learner import Learner
from hybridsnn.units.conv_lif.training.trainer import stepping_on_gpu


class Layers(torch.nn.Module):
    """Convolution, batch normalisation, multi-step LIF neurons and pooling, with channels last."""

    def __init__(self, blueprint: Blueprint, device: str, backend: str) -> None:
        super().__init__()
        self.blueprint = blueprint
        self.backend, self.surrogate = backend, surrogate.ATan()
        self.means = [torch.zeros(g.maps, device=device) for g in blueprint.layers]
        self.variances = [torch.ones(g.maps, device=device) for g in blueprint.layers]

    def _fire(self, x: Tensor) -> Tensor:
        # The potentials' type picks the back end: float32 for Triton, bfloat16 for plain PyTorch.
        v = torch.zeros_like(x[0], dtype=torch.float32 if self.backend == "triton" else x.dtype)
        return lif_multi_step(x, v, 2.0, False, 1.0, 0.0, self.surrogate, True)[0].to(x.dtype)

    def forward(self, leaves: Sequence[Tensor], x: Tensor, folded: bool = False) -> Tensor:
        """Return the last layer's spike counts."""
        layers, steps = self.blueprint.layers, self.blueprint.steps
        x = x[:, 0].to(leaves[0].dtype).permute(0, 3, 1, 2)
        for i, g in enumerate(layers):
            gain, shift = leaves[len(layers) + 2 * i : len(layers) + 2 * i + 2]
            if g.padding:
                filters = leaves[i].view(g.maps, 3, 3, g.depth).permute(0, 3, 1, 2)
                x = functional.conv2d(x, filters, shift if folded else None, padding=1)
            else:
                flat = x.permute(0, 2, 3, 1).flatten(1)
                x = functional.linear(flat, leaves[i], shift if folded else None)[..., None, None]
            if not folded:
                x = functional.batch_norm(x, self.means[i], self.variances[i], gain, shift, True)
            x = x.permute(0, 2, 3, 1)
            x = self._fire(x.unflatten(0, (steps, -1)) if i else x.expand(steps, *x.shape))
            x = x.flatten(0, 1).permute(0, 3, 1, 2)
            if g.pool > 1:
                x = functional.avg_pool2d(x, g.pool)
        return x.reshape(steps, -1, x.shape[1]).sum(0).float()


class Peer(FastLearner):
    """`layers` may be shared between learners, so that it is compiled once."""

    def __init__(self, task: Task, layers: Layers) -> None:
        super().__init__(
            layers.blueprint, task.n_classes, task.device, np.random.default_rng(task.seed)
        )
        self.layers = layers

    leaves = Learner.leaves  # It has no use for rounded weights.

    def _forward(
        self, leaves: Sequence[Tensor], x: Tensor, folded: bool = False
    ) -> tuple[Tensor, list[Tensor]]:
        counts = self.layers(leaves, x, folded)
        return torch.addmm(leaves[-1], counts, leaves[-2].T, alpha=self._per_spike), []

    def predictor(self, inputs: Inputs, batch: int) -> Callable[[np.ndarray], np.ndarray]:
        """Fold the normalisation into the weights; return a function from images to labels."""
        leaves, n_layers = [own.detach() for own in self.leaves()], len(self.weights)
        for i, weights in enumerate(self.weights):
            gain, shift = self.others[2 * i : 2 * i + 2]
            scale = gain * (self.layers.variances[i] + 1e-5).rsqrt()
            leaves[i] = (weights * scale[:, None]).to(self.dtype)
            leaves[n_layers + 2 * i + 1] = (shift - scale * self.layers.means[i]).to(self.dtype)
        centre = torch.tensor(inputs.centre, device=self.device)

        @torch.no_grad()
        def predict(images: np.ndarray) -> np.ndarray:
            parts = centred(torch.from_numpy(images).to(self.device), centre).split(batch)
            return (
                torch.cat([self._forward(leaves, x, True)[0].argmax(1) for x in parts])
                .cpu()
                .numpy()
            )

        return predict


@contextmanager
def stepping(peer: Peer, inputs: Inputs, task: Task) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that takes one training step. On a CPU, it uses all cores."""
    if task.device == "cuda":
        with stepping_on_gpu(peer, inputs, task) as step:
            torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic = True, False
            yield step
        return

    def step(draws: np.ndarray) -> None:
        leaves = peer.leaves()
        loss = peer.loss(leaves, *inputs.batch(torch.from_numpy(draws), None), None)
        peer.update([own.float() for own in torch.autograd.grad(loss, leaves)], map)

    yield step
