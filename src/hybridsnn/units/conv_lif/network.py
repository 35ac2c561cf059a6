"""A frozen chain of LIF layers with a readout that does not spike. It needs no PyTorch."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from hybridsnn.arrays import F32, F64, I8, Array, frozen_copy
from hybridsnn.cost import Counts
from hybridsnn.registry import unpack_layers
from hybridsnn.spikes import Layout, Signal, Trains
from hybridsnn.units.base import Network, Response
from hybridsnn.units.conv_lif.layer import Layer, kernels_for
from hybridsnn.units.conv_lif.stimulus import CERTAIN, centred, signed_spikes

MOST_STEPS = 1000
_MOST_UPDATES = 2**31


@dataclass(frozen=True, eq=False)
class ConvLIFNetwork(Network, name="conv-lif"):
    """score = bias + scale * sum over steps of emphasis * (readout . spikes of the last layer)."""

    runs_on_gpu: ClassVar[bool] = True

    layers: tuple[Layer, ...]
    tap: int  # the layer whose spikes children read
    centre: I8  # for each channel of the pixels; empty if the input is a parent's spikes
    poisson: bool  # whether pixels come as random signed spikes, and not as a steady current
    readout: I8  # (maps, classes), the same at every place
    scale: F32  # (classes,)
    bias: F32  # (classes,)
    emphasis: F32  # (steps,)

    def __post_init__(self) -> None:
        first, last = self.layers[0].geometry, self.layers[-1].geometry
        readout = frozen_copy("readout", self.readout, np.int8, (last.maps, -1))
        self._set(
            readout=readout,
            centre=frozen_copy("centre", self.centre, np.int8, (len(self.centre) and first.depth,)),
            scale=frozen_copy("scale", self.scale, np.float32, readout.shape[1:]),
            bias=frozen_copy("bias", self.bias, np.float32, readout.shape[1:]),
            emphasis=frozen_copy("emphasis", self.emphasis, np.float32, (-1,)),
        )
        if not 0 <= self.tap < len(self.layers) or self.layers[self.tap].pool > 1:
            raise ValueError("Children must read a layer that does not pool.")
        if not 0 < self.steps <= MOST_STEPS or self._neuron_updates > _MOST_UPDATES:
            raise ValueError(f"The network is too large to run for {self.steps} steps.")

    @property
    def steps(self) -> int:
        """The number of time steps."""
        return len(self.emphasis)

    @property
    def _takes_currents(self) -> bool:
        return bool(self.centre.size and not self.poisson)

    @cached_property
    def _neuron_updates(self) -> int:
        return self.steps * (sum(layer.geometry.neurons for layer in self.layers) + len(self.bias))

    def _stimulus(self, spikes: Signal) -> Any:
        put = kernels_for(spikes.device).put
        if not self.centre.size:
            if not isinstance(spikes, Trains):
                raise ValueError("The network reads a parent's spike trains.")
            return spikes.layout.maps(put(spikes.values))
        values = centred(spikes.layout.maps(put(spikes.levels)), put(self.centre))
        if not self.poisson:
            return values
        size = self.steps * spikes.layout.n_channels
        draws = np.empty((len(spikes), size), np.int8)
        for own, levels in zip(draws, spikes.levels, strict=True):
            # Keyed by the row's content, so that its answer does not depend on its batch.
            words = np.random.PCG64(zlib.crc32(levels)).random_raw(size // 8 + 1)
            np.bitwise_and(words.view(np.int8)[:size], CERTAIN - 1, out=own)
        return signed_spikes(values, put(draws).reshape(-1, self.steps, *values.shape[2:]))

    def run(self, spikes: Signal) -> Response:
        kernels, stages = kernels_for(spikes.device), [self._stimulus(spikes)]
        for layer in self.layers:
            stages.append(layer.fire(stages[-1], self.steps, spikes.device))
        n_rows, steps, height, width, maps = stages[-1].shape
        by_step = stages[-1].reshape(n_rows * steps, height * width, maps)
        sums = kernels.weigh(by_step, kernels.put(self._readout)).reshape(
            n_rows, steps, len(self.bias)
        )
        scores = (sums * self.emphasis[:, np.newaxis]).sum(axis=1) * self.scale + self.bias
        layout = Layout(*self.layers[self.tap].geometry.output)
        tapped = stages[self.tap + 1].reshape(n_rows, steps, layout.n_channels)
        return Response(scores.astype(np.float32), Trains(tapped, layout, spikes.device), stages)

    @cached_property
    def _readout(self) -> F64:
        return self.readout.astype(float)

    @cached_property
    def _fan_outs(self) -> list[F64]:
        """For each layer's input and for the readout's: the synapses of each channel, and a 1."""
        height, width, _ = self.layers[-1].geometry.output
        last = np.tile(np.count_nonzero(self.readout, axis=1), height * width)
        counts = [*(layer.fan_out for layer in self.layers), last]
        return [np.stack([own, np.ones(len(own))], axis=1) for own in counts]

    def _counts(self, work: list[Any]) -> Counts:
        """Add up (operations, spikes) of each stage. Currents are multiplied, and are no spikes."""
        macs = work.pop(0)[..., 0] if self._takes_currents else 0
        ops, n_spikes = np.sum(work, axis=0).T
        return Counts(ops, macs, self._neuron_updates, n_spikes)

    def count(self, spikes: Signal, response: Response) -> Counts:
        kernels, (first, *others) = kernels_for(spikes.device), response.layers
        return self._counts(
            [
                kernels.weigh(x.reshape(*x.shape[:2], len(fan_out)), kernels.put(fan_out))
                for x, fan_out in zip([first != 0, *others], self._fan_outs, strict=True)
            ]
        )

    @cached_property
    def worst_case(self) -> Counts:
        most = [1 if self._takes_currents else self.steps]
        most += [self.steps * layer.pool**2 for layer in self.layers]
        work = [n * own.sum(axis=0) for n, own in zip(most, self._fan_outs, strict=True)]
        return Counts(*map(int, self._counts(work)))

    @cached_property
    def parameters(self) -> int:
        arrays: list[Array] = [self.readout, self.bias]
        arrays += [own for layer in self.layers for own in (layer.weights, layer.bias)]
        return sum(int(np.count_nonzero(own)) for own in arrays)

    @property
    def dense_weights(self) -> int:
        return self.readout.size + sum(layer.weights.size for layer in self.layers)

    def __str__(self) -> str:
        maps = "-".join(str(layer.geometry.maps) for layer in self.layers)
        return f"LIF convolutions {maps}, {self.steps} steps"

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], **parts: Any) -> Self:
        return super().from_arrays(arrays, layers=unpack_layers(Layer, arrays))
