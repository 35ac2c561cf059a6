"""Choosing a layer's receptive fields and neuron count from the activity of its input."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hybridsnn.arrays import F64, I32
from hybridsnn.simd import LANES
from hybridsnn.spikes import Layout

_FIRING_RATE = 0.25  # typical of a trained layer
_MOST_NEURONS = 4096
_FEWEST_STEPS, _MOST_STEPS = 3, 7  # field positions along a side
_EDGE_SHARE = 0.002  # of the spikes, which may fall beyond the outermost fields on each side


class Wiring(NamedTuple):
    """The shape of a layer."""

    fields: I32  # (n_fields, inputs in each)
    field_rows: int  # the fields form a grid with this many rows
    width: int  # neurons per field


def wire(
    layout: Layout,
    rates: F64,
    n_classes: int,
    *,
    share: float,
    ops: float,
    most_neurons: float,
    neurons: int | None,
) -> Wiring:
    """Lay out fields that span `share` of each side, for a layer that starts at `ops` unpruned.

    `rates` is each channel's firing rate. A given number of `neurons` overrides the limits.
    """
    grid = layout.grid()
    activity = rates[grid].sum(axis=2)
    profiles = activity.sum(axis=1), activity.sum(axis=0)
    sides = [min(len(p), max(3, round(share * len(p)))) for p in profiles]

    def place(steps: int) -> tuple[I32, int]:
        tops, lefts = (_starts(p, side, steps) for p, side in zip(profiles, sides, strict=True))
        patches = [grid[y : y + sides[0], x : x + sides[1]] for y in tops for x in lefts]
        return np.sort(np.reshape(patches, (len(patches), -1))), len(tops)

    fields, _ = place(_MOST_STEPS)
    ops_per_neuron = rates[fields].sum(axis=1).mean() + 1 + _FIRING_RATE * n_classes
    count = neurons or min(ops / ops_per_neuron, most_neurons, _MOST_NEURONS)
    # Fields of 32 neurons or more keep the vector units busy.
    steps = min(max(round(math.sqrt(count / 36)), _FEWEST_STEPS), _MOST_STEPS)
    fields, field_rows = place(steps)
    if len(fields) > 1 and count < 0.6 * LANES * len(fields):
        limits = {"ops": ops, "most_neurons": most_neurons}
        return wire(layout, rates, n_classes, share=1.0, neurons=neurons, **limits)
    per_field = count / len(fields)
    if neurons or per_field < 24:
        width = LANES * max(1, round(per_field / LANES))
    elif per_field < 144:
        width = 32 * round(per_field / 32)
    else:  # With an even number of tiles, a tile's rows would crowd into a few sets of the cache.
        width = 64 * (2 * int(per_field / 128) + 1)
    return Wiring(fields, field_rows, width)


def _starts(profile: F64, side: int, steps: int) -> list[int]:
    """Spread fields evenly along the part of an axis that has spikes, leaving no gaps."""
    ends = np.cumsum(profile)
    first, last = np.searchsorted(ends, ends[-1] * np.array([_EDGE_SHARE, 1 - _EDGE_SHARE]))
    first = min(first, len(profile) - side)
    last = max(first, last + 1 - side)
    steps = max(steps, math.ceil((last - first) / side) + 1)
    return sorted({round(start) for start in np.linspace(first, last, steps)})
