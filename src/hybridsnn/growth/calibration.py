"""Weighing scores so that their softmax is a calibrated probability."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from hybridsnn.arrays import F64, softmax
from hybridsnn.growth.sources import Rows


def log_loss(logits: F64, rows: Rows) -> float:
    """Return the weighted mean of -ln p(label), for logits (classes, rows)."""
    shifted = logits - logits.max(axis=0)
    losses = np.log(np.exp(shifted).sum(axis=0)) - shifted[rows.labels, np.arange(len(rows))]
    return float((losses * rows.weights).mean())


def fit_factors(scores: Sequence[F64], rows: Rows) -> F64:
    """Return the positive factors of the scores whose sum has the least log loss.

    A prior that is worth about one row keeps them finite when no row is wrong, and near an even
    vote when rows are few. The problem is convex, so this is Newton's method with step halving.
    """
    stack = np.stack([part - part.mean(axis=0) for part in scores])
    at_label = stack[:, rows.labels, np.arange(len(rows))]
    # An exponential prior on each factor, with a log barrier at 0: its mode is an even vote.
    pull = len(stack)

    def penalised(factors: F64) -> float:
        loss = log_loss(np.einsum("a,akr->kr", factors, stack), rows)
        return loss * len(rows) + float((pull * factors - np.log(factors)).sum())

    factors = np.full(len(stack), 1 / pull)
    value = penalised(factors)
    for _ in range(50):
        p = softmax(np.einsum("a,akr->kr", factors, stack), axis=0)
        means = np.einsum("akr,kr->ar", stack, p)
        gradient = ((means - at_label) * rows.weights).sum(axis=1) + pull - 1 / factors
        centred = stack - means[:, np.newaxis]
        curvature = np.einsum("akr,bkr->ab", centred * (p * rows.weights), centred)
        step = np.linalg.solve(curvature + np.diag(factors**-2), gradient)
        while np.abs(step / factors).max() > 1e-3:
            if (step < factors).all() and (tried := penalised(factors - step)) < value:
                factors, value = factors - step, tried
                break
            step /= 2
        else:
            break
    return factors
