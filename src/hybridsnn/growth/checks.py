"""Judging a finished model on rows that it did not train on."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hybridsnn.arrays import Array
from hybridsnn.growth.calibration import fit_factors
from hybridsnn.growth.ladder import planner_for
from hybridsnn.growth.loop import grow
from hybridsnn.growth.sources import Rows
from hybridsnn.growth.state import Boosting, Job
from hybridsnn.model import Model
from hybridsnn.tree import Tree

_CHECKED_ROWS = 1000
_FOLDS = 3
_FEWEST_FOLDED_ROWS, _MOST_FOLDED_ROWS = 12, 200


def warn_if_at_chance(model: Model, X: Array, validation: Rows) -> None:
    """Warn if the model's probabilities are no better than the shares of the classes."""
    shares = np.bincount(validation.labels, validation.weights) / len(validation)
    if model.validation_accuracy is None or model.validation_accuracy > shares.max() + 0.05:
        return
    rows = validation.sample(_CHECKED_ROWS, np.random.default_rng(0))
    probabilities = model.probabilities(model.trace(X[rows.indices], 1))
    right = probabilities[np.arange(len(rows)), rows.labels] + 1e-300
    if (rows.weights * np.log(right / shares[rows.labels])).mean() < 1e-3:
        warnings.warn(
            "The model learned nothing: on validation rows it does no better than the shares of "
            "the classes. The input may be silent (blank or constant), or unrelated to the labels.",
            stacklevel=5,
        )


def cross_calibrated(
    model: Model, X: Array, job: Job, boosting: Boosting, recode: Callable[[Rows], Rows]
) -> Model:
    """Calibrate and score, by cross-validation, a model whose rows were too few to hold any out.

    Calibrated on the rows that it has learned by heart, it would be sure of everything. So would an
    encoder that has seen their labels, which `recode` fits anew to a fold's rows.
    """
    rows = job.training
    if not _FEWEST_FOLDED_ROWS <= len(rows) <= _MOST_FOLDED_ROWS:
        return model
    logits, by_class = np.empty((rows.n_classes, len(rows))), np.argsort(rows.labels, kind="stable")
    for fold in range(_FOLDS):
        held = by_class[fold::_FOLDS]
        others = recode(rows.take(np.setdiff1d(by_class, held)))
        part = replace(job, training=others, validation=others, unlabelled=None)
        nodes = grow(part, boosting, planner_for(part), None, lambda _: None)[0].nodes
        twin = replace(model, code=others.code, tree=Tree(nodes))
        logits[:, held] = twin.logits(twin.trace(X[rows.indices[held]], 1)).T
    (factor,) = fit_factors([logits], rows).tolist()
    nodes = tuple(replace(node, scale=node.scale * factor) for node in model.tree.nodes)
    return replace(model, tree=Tree(nodes), validation_accuracy=rows.accuracy(logits))
