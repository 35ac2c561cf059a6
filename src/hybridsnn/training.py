"""From checked arrays and settings to a frozen model: split, encode, audition, grow."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hybridsnn.arrays import F64, I64, Array, copies
from hybridsnn.devices import training_device
from hybridsnn.encoders import Augmentation, Code, Encoder
from hybridsnn.errors import InputError
from hybridsnn.growth import SoftBoosting
from hybridsnn.growth.audition import choose_augmentation
from hybridsnn.growth.checks import cross_calibrated, warn_if_at_chance
from hybridsnn.growth.ladder import planner_for
from hybridsnn.growth.loop import grow
from hybridsnn.growth.plan import LEAST_OPS
from hybridsnn.growth.sources import Rows
from hybridsnn.growth.split import split_rows, validation_size
from hybridsnn.growth.state import Boosting, Job, Round
from hybridsnn.inputs import check_input, choose_kind
from hybridsnn.jit import clock
from hybridsnn.model import Model
from hybridsnn.options import Options, auto_unit, resolve
from hybridsnn.progress import Progress
from hybridsnn.registry import SETTINGS
from hybridsnn.threads import count_workers
from hybridsnn.tree import Tree
from hybridsnn.units import Unit

MOST_CLASSES = 1000


class Fitted(NamedTuple):
    """A model, and how it came to be."""

    model: Model
    history: list[Round]
    augmentation: Augmentation | None


def fit_model(
    options: Options,
    X: Array,
    y: Array,
    weights: F64,
    groups: Array | None,
    seed: int,
    unlabelled: Array | None = None,
) -> Fitted:
    """Grow a model. Rows of weight 0 play no part, except that their classes are known."""
    deadline, say = clock() + (options.max_time or math.inf), Progress(options.verbose)
    input_kind = choose_kind(X, options.input_kind)
    check_input(X, input_kind)
    classes, labels = np.unique(y, return_inverse=True)
    used = np.flatnonzero(weights)
    _check_classes(classes, labels[used])
    size = validation_size(len(used), options.validation_fraction)
    kept, held = split_rows(used, labels, groups, size, np.random.default_rng(seed))
    say(
        f"{input_kind} input of shape {X.shape[1:]}, {len(classes)} classes; "
        f"{len(kept):,} rows for training and {len(held):,} for validation"
    )

    unit = resolve("unit", options.unit, Unit) or auto_unit(options, X, kept, say)
    if input_kind == "series" and not unit.reads_time:
        raise InputError(f'{type(unit).__name__} cannot read series. Use the unit "lif".')
    device = training_device(options.device, unit.runs_on_gpu)
    if unit.runs_on_gpu:
        say(f"device: {device}")
    encoder = _encoder(options, unit, input_kind)
    fit_code = partial(_fit_code, encoder, X, labels, weights, seed)

    def recode(rows: Rows) -> Rows:
        if not encoder.learns:
            return rows
        own = fit_code(rows.indices)
        return replace(rows, code=own, prepared=own.prepare(X))

    code = fit_code(kept)
    _check_code(code, encoder, options)
    prepared = code.prepare(X)

    def rows(indices: I64) -> Rows:
        shares = weights[indices] / weights[indices].max()
        shares /= shares.mean()
        return Rows(code, prepared, indices, labels[indices], shares, len(classes), device)

    training = rows(kept)
    boosting = resolve("boosting", options.boosting, Boosting) or SoftBoosting()
    job = Job(
        training=training,
        validation=rows(held) if len(held) else training,
        unit=unit,
        seed=seed,
        flat=options.topology == "flat",
        early_exit=options.early_exit,
        pool_size=options.pool_size,
        inherit_weights=options.inherit_weights,
        cache_bytes=0 if unit.runs_on_gpu else 1e6 * options.cache_size,
        max_rounds=boosting.most_rounds(options.max_rounds, can_validate=len(held) > 0),
        max_ops=(options.max_ops or math.inf) - code.worst_case.ops,
        deadline=deadline,
        n_workers=count_workers(options.n_jobs),
        unlabelled=None if unlabelled is None else _unlabelled_rows(training, unlabelled),
    )
    planner = planner_for(job)
    if options.augment == "auto":
        augmentation = choose_augmentation(job, planner)
    else:
        augmentation = code.augmentations()[0] if options.augment else None
    if code.augmentations():
        say(f"augmentation: {augmentation or 'none'}")
    grown, history = grow(job, boosting, planner, augmentation, say)
    accuracy = grown.accuracy if job.can_validate else None
    model = Model(code, Tree(grown.nodes), classes, input_kind, accuracy)
    if job.can_validate:
        warn_if_at_chance(model, X, job.validation)
    elif options.validation_fraction == "auto":
        model = cross_calibrated(model, X, job, boosting, recode)
    return Fitted(model, history, augmentation)


def _encoder(options: Options, unit: Unit, input_kind: str) -> Encoder:
    """Return the encoder, with half of each budget."""
    usual = SETTINGS[unit.image_encoder if input_kind == "image" else input_kind]
    encoder = resolve("encoder", options.encoder, Encoder) or usual()
    assert isinstance(encoder, Encoder)
    return encoder.within(*(own and own / 2 for own in (options.max_time, options.max_ops)))


def _fit_code(encoder: Encoder, X: Array, labels: I64, weights: F64, seed: int, rows: I64) -> Code:
    if encoder.learns and np.ptp(weights[rows]):
        rows = np.repeat(rows, copies(weights[rows] / weights[rows].mean(), 0.5))
    return encoder.fit(X, labels, rows, seed)


def _check_code(code: Code, encoder: Encoder, options: Options) -> None:
    least_ops = code.worst_case.ops + 2 * LEAST_OPS
    if (options.max_ops or math.inf) < least_ops:
        raise InputError(f"max_ops must be at least {least_ops:,} for this input.")
    if options.augment and options.augment != "auto" and not code.augmentations():
        raise InputError(f"augment is on, but {type(encoder).__name__} has none for this input.")


def _unlabelled_rows(like: Rows, X: Array) -> Rows:
    try:
        like.code.check(X)
    except InputError as error:
        raise InputError(f"In the unlabelled rows, {error}") from error
    prepared, indices = like.code.prepare(X), np.arange(len(X))
    return replace(
        like, prepared=prepared, indices=indices, labels=0 * indices, weights=np.ones(len(X))
    )


def _check_classes(classes: Array, labels: I64) -> None:
    if classes.dtype.kind not in "biufUO":
        raise InputError(f"Labels must be numbers or text, not {classes.dtype}.")
    if len(classes) > MOST_CLASSES:
        raise InputError(f"y has {len(classes):,} classes; the most is {MOST_CLASSES:,}.")
    if labels.min() == labels.max():
        (only,) = classes[labels[:1]].tolist()
        raise InputError(f"y has only one class, {only!r}; a classifier needs two or more.")
