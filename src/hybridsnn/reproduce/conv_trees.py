"""The experiment of Shen et al. (2021) on C-HybridSNN."""

from __future__ import annotations

from typing import Any

from hybridsnn.reproduce.lab import Lab
from hybridsnn.reproduce.results import Result, Row, row

_REDUCED_ROWS, _REDUCED_EPOCHS, _REDUCED_ROUNDS = 10_000, 3, 3
# By Lee's rule a deep network takes thousands of rows to get going, so a smoke run is shallow.
_QUICK: dict[str, Any] = {
    "encoder__max_side": 5,
    "unit__layout": "fitted",
    "unit__maps": 16,
    "unit__steps": 32,
}


def _rows(
    lab: Lab, name: str, published: tuple[float | None, float | None], **changes: Any
) -> list[Row]:
    (run,) = lab.runs("c-hybrid", data="cifar10", **changes, **_QUICK if lab.quick else {})
    # The first node trains on even weights, so it is the control: a lone VGG9 from the same start.
    return [
        row(f"One VGG9, {name}", published[0], run["staged_test"][:1]),
        row(f"C-HybridSNN, {name}", published[1], [run["test"]]),
        row(f"C-HybridSNN, {name}: depth", published[1] and 1, [run["depth"]], ""),
    ]


def cifar10(lab: Lab) -> Result:
    """C-HybridSNN on CIFAR-10, against one VGG9. It takes hours on a GPU, and months without."""
    short = _rows(lab, "40 epochs", (85.31, 87.05))
    return Result(short + _rows(lab, "120 epochs", (90.05, 91.15), unit__epochs=120, max_rounds=5))


def cifar10_reduced(lab: Lab) -> Result:
    """The same networks on a schedule that takes minutes on a GPU, to show that they learn."""
    changes: dict[str, Any] = {"unit__epochs": _REDUCED_EPOCHS, "max_rounds": _REDUCED_ROUNDS}
    return Result(
        _rows(lab, "reduced", (None, None), rows=_REDUCED_ROWS, **changes),
        f"Reduced, and not comparable with the paper: {_REDUCED_ROWS:,} training rows, "
        f"{_REDUCED_EPOCHS} epochs and {_REDUCED_ROUNDS} rounds.",
    )
