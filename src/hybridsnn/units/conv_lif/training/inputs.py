"""Training rows on the device: from stored levels, through augmentation and any ancestors."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor

from hybridsnn.arrays import F64, I8, I64
from hybridsnn.units.base import Task
from hybridsnn.units.conv_lif.network import ConvLIFNetwork
from hybridsnn.units.conv_lif.stimulus import CERTAIN, centred, signed_spikes
from hybridsnn.units.conv_lif.training.jitter import Jitter

_FULL_STRENGTH_EPOCHS = 120
_CENTRING_ROWS = 256


class Inputs:
    """Turns draws, which are made on the host, into batches with no further word from it."""

    def __init__(self, task: Task, poisson: bool, steps: int, epochs: float) -> None:
        source, self._device = task.source, task.device
        self._poisson, self._steps = poisson, steps
        encoded = source.encoded()
        levels, layout = encoded.layout.maps(encoded.levels), encoded.layout
        self._levels = layout.maps(torch.from_numpy(encoded.levels).to(task.device))
        self._labels = torch.tensor(task.labels, device=task.device)
        ancestors = [n for n in source.networks if isinstance(n, ConvLIFNetwork)]
        self._layers = [layer for n in ancestors for layer in n.layers[: n.tap + 1]]
        # A median makes a plain background silent, and so free. Lee et al. subtract the mean.
        sample = levels[:: -(-len(levels) // _CENTRING_ROWS)].reshape(-1, layout.depth)
        own = ((np.mean if poisson else np.median)(sample, axis=0) // 2).astype(np.int8)
        self.centre: I8 = own[:0] if ancestors else own
        self._centre = torch.tensor(ancestors[0].centre if ancestors else own, device=task.device)
        self._jitter = None
        if source.augmentation is not None:
            strength = min(math.sqrt(epochs / _FULL_STRENGTH_EPOCHS), 1)
            reach, strength = (1, 0) if poisson else (0.3 + 0.7 * strength, strength)
            mirror = getattr(source.augmentation, "mirror", False)
            self._jitter = Jitter(
                layout.height, layout.width, layout.depth == 3, mirror, reach, strength
            )

    def draw(self, rows: I64, rng: np.random.Generator) -> F64:
        """Return all that is random about a batch, but for its spikes."""
        changes = self._jitter.draw(len(rows), rng) if self._jitter else np.empty((len(rows), 0))
        return np.column_stack([rows, changes])

    def batch(self, draws: Tensor, noise: torch.Generator) -> tuple[Tensor, Tensor]:
        """Return the int8 input of the network's first layer, and the labels."""
        rows = draws[:, 0].long()
        levels = self._levels[rows]
        x = centred(self._jitter(levels, draws[:, 1:]) if self._jitter else levels, self._centre)
        if self._poisson:
            chances = x.new_empty((len(x), self._steps, *x.shape[2:]))
            x = signed_spikes(x, chances.random_(CERTAIN, generator=noise))
        for layer in self._layers:
            x = torch.as_tensor(
                layer.fire(x if x.is_cuda else x.numpy(), self._steps, self._device)
            )
        return x.contiguous(), self._labels[rows]
