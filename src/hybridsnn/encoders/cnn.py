"""Training an encoder's convolution with PyTorch. Nothing else imports this at load time."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch.nn import functional

from hybridsnn.arrays import F32, I64, U8
from hybridsnn.devices import one_torch_thread
from hybridsnn.spikes import TOP_LEVEL

_HIDDEN, _BATCH = 128, 64


def train_filters(
    levels: U8, labels: I64, n_maps: int, size: int, epochs: int, seed: int
) -> tuple[F32, F32]:
    """Train convolution, pooling and two dense layers by SGD; return the filters and their bias."""
    rng = np.random.default_rng(seed)

    def layer(*shape: int) -> list[torch.Tensor]:
        # From our own generator, so that PyTorch's global one is neither used nor disturbed.
        bound = 1 / math.sqrt(math.prod(shape[1:]))
        values = rng.uniform(-bound, bound, shape), np.zeros(shape[0])
        return [torch.tensor(part, dtype=torch.float32, requires_grad=True) for part in values]

    _, n_channels, height, width = levels.shape
    n_features = n_maps * ((height - size + 1) // 2) * ((width - size + 1) // 2)
    convolution = layer(n_maps, n_channels, size, size)
    hidden, output = layer(_HIDDEN, n_features), layer(int(labels.max()) + 1, _HIDDEN)
    optimiser = torch.optim.SGD([*convolution, *hidden, *output], lr=0.01, momentum=0.9)
    with one_torch_thread():
        for _ in range(epochs):
            for rows in np.array_split(rng.permutation(len(levels)), -(-len(levels) // _BATCH)):
                maps = functional.conv2d(
                    torch.from_numpy(levels[rows]) / TOP_LEVEL, convolution[0], convolution[1]
                )
                features = functional.max_pool2d(maps, 2).relu().flatten(1)
                scores = functional.linear(functional.linear(features, *hidden).relu(), *output)
                optimiser.zero_grad()
                torch.autograd.backward(
                    functional.cross_entropy(scores, torch.from_numpy(labels[rows]))
                )
                optimiser.step()
    return convolution[0].detach().numpy(), convolution[1].detach().numpy()
