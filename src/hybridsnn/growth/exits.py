"""Choosing, on validation rows, how sure a row must be to leave the tree early."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hybridsnn.arrays import F64, Bool, softmax
from hybridsnn.growth.calibration import log_loss
from hybridsnn.growth.sources import Rows

# Each exit may add this share to the errors that the whole tree is expected to make.
_TOLERANCE = 0.015
# Of a stage's confident errors, later nodes fix about this share of what they fix overall.
_CONFIDENT_SHARE = 0.25
_LEAST_FIXED = 0.1
_HOPELESS = 100.0


class Exits(NamedTuple):
    """Thresholds for each node, and what they do on the validation rows."""

    margins: list[float]  # in calibrated logits
    reach: list[float]  # the share of rows that each node runs on
    node_ops: list[float]  # each node's mean operations on those rows
    ops: float  # mean operations per decision
    within_budget: bool
    log_loss: float
    accuracy: float


class _Stage:
    """The rows in falling order of their margin at one node, and the harm of letting them leave.

    Harm is judged by the whole tree's probabilities, not by labels: exits change only a handful
    of validation answers, too few to count. It is averaged with a smooth estimate from the stage's
    own doubt, which also speaks when the sample holds no disagreement at all.
    """

    def __init__(self, logits: F64, final: F64, weights: F64) -> None:
        answers = logits.argmax(axis=0)
        ranked = np.sort(logits, axis=0)
        self.margins: F64 = ranked[-1] - ranked[-2]
        doubt = (1 - softmax(logits, axis=0).max(axis=0)) * weights
        final_doubt = ((1 - final.max(axis=0)) * weights).sum()
        fixed = max(1 - final_doubt / max(doubt.sum(), 1e-12), _LEAST_FIXED)
        seen = (final.max(axis=0) - final[answers, np.arange(len(weights))]) * weights
        regrets = (seen + _CONFIDENT_SHARE * fixed * doubt) / 2 / max(final_doubt, 1e-3)
        order = np.argsort(-self.margins)
        self._ranked_margins, self._total_regrets = self.margins[order], regrets[order].cumsum()

    def threshold(self, tolerance: float) -> float:
        n_leaving = int(np.searchsorted(self._total_regrets, tolerance, side="right"))
        if n_leaving == 0:
            return math.inf
        return float(self._ranked_margins[n_leaving - 1])


def choose_exits(
    logits: Sequence[F64], ops: Sequence[F64], rows: Rows, *, enabled: bool, max_ops: float
) -> Exits:
    """Return the thresholds that cost next to no accuracy, or lower ones if `max_ops` needs them.

    For each node, `logits` (classes, rows) are the calibrated totals so far and `ops` its own work.
    """
    final = softmax(logits[-1], axis=0)
    stages = [_Stage(stage, final, rows.weights) for stage in logits[:-1]]

    def route(tolerance: float) -> tuple[list[float], Bool, F64]:
        """Return the margins, the rows that each node runs on, and each row's operations."""
        margins = [stage.threshold(tolerance) if enabled else math.inf for stage in stages]
        runs = np.ones((len(logits), len(rows)), np.bool_)
        for index, stage in enumerate(stages):
            runs[index + 1] = runs[index] & (stage.margins < margins[index])
        return [*margins, math.inf], runs, (runs * np.array(ops)).sum(axis=0)

    tolerance = _TOLERANCE
    margins, runs, spent = route(tolerance)
    while enabled and stages and _mean_bound(spent) > max_ops and tolerance < _HOPELESS:
        tolerance *= 1.2
        margins, runs, spent = route(tolerance)
    at_exit = np.array(logits)[runs.sum(axis=0) - 1, :, np.arange(len(rows))].T
    return Exits(
        margins=margins,
        reach=runs.mean(axis=1).tolist(),
        node_ops=[float(o[r if r.any() else ...].mean()) for o, r in zip(ops, runs, strict=True)],
        ops=float(spent.mean()),
        within_budget=_mean_bound(spent) <= max_ops,
        log_loss=log_loss(at_exit, rows),
        accuracy=rows.accuracy(at_exit),
    )


def _mean_bound(values: F64) -> float:
    """Return the mean plus three standard errors, so that new rows keep within a budget too."""
    return float(values.mean() + 3 * values.std() / math.sqrt(len(values)))
