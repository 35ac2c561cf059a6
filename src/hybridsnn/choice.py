"""What `unit="auto"` means for some data."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from importlib.util import find_spec

import numpy as np

from hybridsnn.arrays import I64, Array
from hybridsnn.encoders.pixels import Pixels, sample_images
from hybridsnn.units import ConvLIF, FirstSpike, Unit

# Below any of these, convolutions do not clearly beat the far cheaper first-spike unit.
_LEAST_SIDE, _FEWEST_ROWS, _LEAST_OPS, _LEAST_SECONDS = 16, 1000, 1e7, 20


def _are_photographs(X: Array, rows: I64) -> bool:
    """Whether the images are in colour, and not mostly one plain background."""
    sample = sample_images(X, rows)[:500]
    levels = Pixels.fit(X, sample, 64).levels(sample)
    if levels.shape[1] not in (3, 4) or min(levels.shape[2:]) < _LEAST_SIDE:
        return False
    colours = levels[:, :3].reshape(len(levels), 3, -1)
    plain = (colours == np.median(colours, axis=2, keepdims=True)).all(axis=1)
    return bool(plain.mean() < 0.5 and np.ptp(colours, axis=1).mean() > 4)


def choose_unit(
    X: Array, rows: I64, max_ops: float | None, max_time: float | None, say: Callable[[str], None]
) -> Unit:
    """Return the unit for images, of which `rows` are for training."""
    affordable = (max_ops or math.inf) >= _LEAST_OPS and (max_time or math.inf) >= _LEAST_SECONDS
    if not (affordable and len(rows) >= _FEWEST_ROWS and _are_photographs(X, rows)):
        say("unit: first-spike")
        return FirstSpike()
    if not find_spec("torch"):
        warnings.warn(
            "These look like colour photographs, on which convolutions do far better than the "
            "dense model that is trained instead. In the hybridsnn folder, run: "
            'pip install ".[torch]"',
            stacklevel=6,
        )
        return FirstSpike()
    say('unit: conv-lif, as these look like colour photographs; "first-spike" is far quicker')
    return ConvLIF()
