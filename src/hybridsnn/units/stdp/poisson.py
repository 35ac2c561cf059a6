"""Poisson spike trains for one presentation, from a stream that a key fixes."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hybridsnn.arrays import I32, U8
from hybridsnn.jit import kernel, subroutine

MOST_SPIKES = 600.0  # expected of one input; beyond it, exp(-mean) would underflow


class Input(NamedTuple):
    """Spikes in order of time. Those of step t are channels[starts[t]:starts[t + 1]]."""

    starts: I32
    channels: I32


@subroutine
def _scramble(word: np.uint64) -> np.uint64:
    """The output function of SplitMix64 (Steele et al., 2014)."""
    word = (word ^ word >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ word >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return word ^ word >> np.uint64(31)


@kernel
def draw_spikes(levels: U8, per_level: float, n_steps: int, salt: int) -> Input:
    """Give each input a mean of level * per_level spikes. The key is the levels and the salt."""
    state, expected = _scramble(np.uint64(salt)), 0.0
    for channel in range(levels.size):
        if levels[channel]:
            state += _scramble(np.uint64(channel << 8 | levels[channel]))
            expected += min(levels[channel] * per_level, MOST_SPIKES)
    room = int(expected + 10 * math.sqrt(expected)) + 10
    steps, sources = np.empty(room, np.uint32), np.empty(room, np.int32)
    starts, n_spikes = np.zeros(n_steps + 2, np.int32), 0
    for channel in range(levels.size):
        if not levels[channel]:
            continue
        # Knuth's count: multiply uniform numbers until the product falls below exp(-mean).
        product = math.exp(min(levels[channel] * per_level, MOST_SPIKES))
        while n_spikes < room:
            state += np.uint64(0x9E3779B97F4A7C15)
            word = _scramble(state)
            product *= np.uint32(word >> np.uint64(32)) * 2.0**-32
            if product <= 1:
                break
            step = np.uint32(np.uint64(np.uint32(word)) * np.uint64(n_steps) >> np.uint64(32))
            steps[n_spikes], sources[n_spikes] = step, channel
            starts[step + 2] += 1
            n_spikes += 1
    for t in range(n_steps + 1):
        starts[t + 1] += starts[t]
    channels = np.empty(n_spikes, np.int32)
    for k in range(n_spikes):
        channels[starts[steps[k] + 1]] = sources[k]
        starts[steps[k] + 1] += 1
    return Input(starts[:-1], channels)
