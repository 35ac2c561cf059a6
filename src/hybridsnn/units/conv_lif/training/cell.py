"""The constants of a layer's neurons while it trains."""

from __future__ import annotations

from typing import NamedTuple

# The surrogate for d spike / du is 1 / (1 + (SHARPNESS * (u - threshold))^2).
SHARPNESS = 3.14159


class Cell(NamedTuple):
    """As in `Layer`. Currents are (rows, steps or 1, height, width, maps)."""

    steps: int
    pool: int
    leak: float
    threshold: float = 1.0
