"""How large a network a budget affords, from nominal speeds that do not read the clock."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from hybridsnn.units.conv_lif.blueprint import Blueprint

# (steps, maps of the first layer), cheapest first
SIZES = (2, 16), (2, 32), (2, 64), (4, 64), (4, 96), (4, 128)
MOST_EPOCHS = 300
_ENOUGH_EPOCHS = 100

# Seconds per floating-point operation, per neuron update and per row: on two cores, and on an H100.
_PRICES = {"cpu": (0.95e-12, 1.2e-9, 2e-5), "cuda": (1.8e-15, 5e-12, 2e-6)}
_WITHOUT_BFLOAT16 = 2


@cache
def cpu_has_bfloat16() -> bool:
    """Whether the processor multiplies bfloat16 itself. Emulating it is slower than float32."""
    from llvmlite.binding import get_host_cpu_features

    return bool(get_host_cpu_features().get("avx512bf16"))


def row_effort(blueprint: Blueprint, device: str) -> float:
    """Return the nominal seconds to learn from one row."""
    per_flop, per_update, per_row = _PRICES[device]
    if device == "cpu" and not cpu_has_bfloat16():
        per_flop *= _WITHOUT_BFLOAT16
    return blueprint.flops * per_flop + blueprint.neuron_updates * per_update + per_row


def largest_affordable(
    blueprints: Sequence[Blueprint], device: str, effort: float, ops: float, n_rows: int
) -> Blueprint:
    """Return the last that keeps to `ops` and can train for long enough, or else the first."""

    def affordable(blueprint: Blueprint) -> bool:
        # A larger network needs more presentations before it overtakes a smaller one.
        needed = min(1e6 * (blueprint.flops / 4e8) ** (2 / 3), _ENOUGH_EPOCHS * n_rows)
        return blueprint.ops <= ops and needed * row_effort(blueprint, device) <= effort

    return next(filter(affordable, reversed(blueprints)), blueprints[0])
