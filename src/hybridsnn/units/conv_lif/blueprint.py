"""The layers of a network, laid out from the size of its input, and what they will cost."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from hybridsnn.spikes import Layout
from hybridsnn.units.conv_lif.geometry import Geometry

_SMALLEST_POOLED_STEM, _SMALLEST_POOLED_STAGE = 16, 6
_USUAL_RATE = 0.11  # spikes per neuron and step


class Blueprint(NamedTuple):
    """What to train."""

    layers: tuple[Geometry, ...]
    tap: int  # the layer whose spikes children read
    steps: int
    steady: bool  # whether the input is the same at every step, so that it is convolved once

    def _repeats(self) -> list[int]:
        return [1 if self.steady else self.steps] + [self.steps] * (len(self.layers) - 1)

    @property
    def flops(self) -> int:
        """Floating-point operations to learn from one row."""
        pairs = zip(self.layers, self._repeats(), strict=True)
        return 6 * sum(layer.neurons * layer.fan_in * repeats for layer, repeats in pairs)

    @property
    def neuron_updates(self) -> int:
        """For one row."""
        return self.steps * sum(layer.neurons for layer in self.layers)

    @property
    def ops(self) -> float:
        """An estimate of the operations per decision, once trained."""
        rates = [1 if self.steady else _USUAL_RATE]
        rates += [_USUAL_RATE * layer.pool**2 for layer in self.layers[:-1]]
        parts = zip(self.layers, self._repeats(), rates, strict=True)
        return sum(layer.neurons * layer.fan_in * repeats * rate for layer, repeats, rate in parts)


def _stack(shape: Sequence[int], stages: Sequence[tuple[Sequence[int], bool]]) -> list[Geometry]:
    """Chain 3x3 convolutions. A stage is their numbers of maps, and whether the last one pools."""
    layers = []
    for maps, pooled in stages:
        for place, own in enumerate(maps, 1):
            height, width, depth = shape
            pool = 2 if pooled and place == len(maps) and min(height, width) > 1 else 1
            layers.append(Geometry(height, width, depth, 3, 3, 1, own, pool))
            shape = layers[-1].output
    return layers


def fitted(layout: Layout, is_child: bool, maps: int, steps: int, steady: bool) -> Blueprint:
    """One convolution on the pixels, then two at each size down to a side of 3 to 5."""
    side = min(layout.height, layout.width)
    stem = [] if is_child else [([maps], side >= _SMALLEST_POOLED_STEM)]
    side //= 2 if stem and stem[0][1] else 1
    n_stages = (side // _SMALLEST_POOLED_STAGE).bit_length() + 1
    factors = [4] * n_stages if is_child else [1] * (n_stages - 3) + [2, 4, 4][:n_stages]
    stages = [([f * maps] * 2, place < n_stages) for place, f in enumerate(factors, 1)]
    layers = _stack((layout.height, layout.width, layout.depth), stem + stages)
    return Blueprint(tuple(layers), len(stem) + 2 * max(n_stages - 2, 0), steps, steady)


def vgg9(layout: Layout, is_child: bool, maps: int, steps: int, steady: bool) -> Blueprint:
    """The network of Lee et al. A child is its dense layer alone, and reads its parent's."""
    shape = layout.height, layout.width, layout.depth
    stages = [([maps] * 2, True), ([2 * maps] * 2, True), ([4 * maps] * 3, True)]
    layers = [] if is_child else _stack(shape, stages)
    height, width, depth = layers[-1].output if layers else shape
    layers.append(Geometry(height, width, depth, height, width, 0, 16 * maps, 1))
    return Blueprint(tuple(layers), len(layers) - 1, steps, steady)


LAYOUTS = {"auto": fitted, "fitted": fitted, "vgg9": vgg9}
