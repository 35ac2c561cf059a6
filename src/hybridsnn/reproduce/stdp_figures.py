"""The pictures of an STDP network on digits."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from hybridsnn.arrays import Array
from hybridsnn.reproduce.figures import Figure, png
from hybridsnn.units import Network
from hybridsnn.units.stdp import kernels
from hybridsnn.units.stdp.network import STDPNetwork
from hybridsnn.units.stdp.poisson import draw_spikes


def overview(samples: Mapping[str, Array], network: Network) -> bytes:
    """Draw rows of sample images, the first one's spikes, the pair rule and the weights."""
    assert isinstance(network, STDPNetwork)
    figure = Figure((11, 8), layout="constrained")
    shown, raster, window, fields = figure.subplots(2, 2).ravel()
    first = next(iter(samples.values()))[0]
    side = len(first)
    shown.imshow(np.vstack([np.hstack(list(own)) for own in samples.values()]), cmap="gray")
    shown.set_yticks(side * (np.arange(len(samples)) + 0.5), list(samples))
    shown.set(title="Samples", xticks=[])

    spikes = draw_spikes(first.flatten(), network.gain, network.steps, 0)
    times = kernels.STEP * np.repeat(np.arange(network.steps), np.diff(spikes.starts))
    raster.plot(times, spikes.channels, "k.", markersize=1.5)
    raster.set(title="Input spikes of the first sample", xlabel="ms", ylabel="Pixel")

    lags = np.linspace(0, 80)
    window.plot(lags, kernels.POTENTIATION * np.exp(-lags / kernels.TAU_PRE), label="Potentiation")
    window.plot(-lags, -kernels.DEPRESSION * np.exp(-lags / kernels.TAU_FAST), label="Depression")
    window.set_yscale("symlog", linthresh=kernels.DEPRESSION)
    window.set(title="The pair rule", xlabel="Output spike after input spike, ms", ylabel="Change")
    window.legend()

    across = math.isqrt(network.weights.shape[1])
    tiles = network.weights.T[: across**2].reshape(across, across, side, side)
    fields.imshow(tiles.swapaxes(1, 2).reshape(across * side, -1), cmap="hot_r")
    fields.set(title="Receptive fields learned from pixels", xticks=[], yticks=[])
    return png(figure)
