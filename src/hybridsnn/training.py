"""From checked arrays and settings to a frozen model: split, encode, audition, grow."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hybridsnn.arrays import F64, I64, Array, copies
from hybridsnn.choice import choose_unit
from hybridsnn.devices import DEVICES, training_device
from hybridsnn.encoders import Augmentation, Code, Encoder
from hybridsnn.errors import InputError, check_choice, check_number
from hybridsnn.growth import SoftBoosting
from hybridsnn.growth.audition import choose_augmentation
from hybridsnn.growth.checks import cross_calibrated, warn_if_at_chance
from hybridsnn.growth.ladder import planner_for
from hybridsnn.growth.loop import grow
from hybridsnn.growth.plan import LEAST_OPS
from hybridsnn.growth.sources import Rows
from hybridsnn.growth.split import split_rows, validation_size
from hybridsnn.growth.state import Boosting, Job, Round
from hybridsnn.inputs import INPUT_KINDS, check_series, check_values, choose_kind
from hybridsnn.jit import clock
from hybridsnn.model import Model
from hybridsnn.progress import Progress
from hybridsnn.registry import SETTINGS, Settings
from hybridsnn.threads import count_workers
from hybridsnn.tree import Tree
from hybridsnn.units import LIF, FirstSpike, Unit

S = TypeVar("S", bound=Settings)
MOST_CLASSES = 1000


@dataclass(frozen=True)
class Options:
    """The parameters of `HybridSNNClassifier`, checked."""

    unit: Any
    encoder: Any
    input_kind: str
    max_rounds: int | None
    max_time: float | None
    max_ops: float | None
    topology: str
    early_exit: bool
    boosting: Any
    pool_size: int | None
    inherit_weights: bool
    cache_size: float
    augment: bool | str
    validation_fraction: float | str
    n_jobs: int | None
    device: str
    random_state: Any
    verbose: int | str

    def __post_init__(self) -> None:
        for name, kind in ("unit", Unit), ("encoder", Encoder), ("boosting", Boosting):
            resolve(name, getattr(self, name), kind)
        check_choice("input_kind", self.input_kind, ("auto", *INPUT_KINDS))
        check_number("max_rounds", self.max_rounds, whole=True, also=[None])
        check_number("max_time", self.max_time, also=[None])
        check_number("max_ops", self.max_ops, also=[None])
        check_choice("topology", self.topology, ("tree", "flat"))
        check_choice("early_exit", self.early_exit, (True, False))
        check_number("pool_size", self.pool_size, whole=True, also=[None])
        check_choice("inherit_weights", self.inherit_weights, (True, False))
        check_number("cache_size", self.cache_size, also=[0])
        check_choice("augment", self.augment, ("auto", True, False))
        check_number("validation_fraction", self.validation_fraction, at_most=0.9, also=["auto", 0])
        if self.n_jobs is not None and not (
            isinstance(self.n_jobs, int | np.integer) and self.n_jobs
        ):
            raise InputError(
                f"n_jobs must be None or a non-zero whole number; got {self.n_jobs!r}."
            )
        check_choice("device", self.device, DEVICES)
        check_number("verbose", self.verbose, whole=True, also=["auto", 0, True])


def resolve(name: str, value: Any, kind: type[S]) -> S | None:
    """Return the settings for a registered name, a class or an instance; None for "auto"."""
    named = {key: cls for key, cls in SETTINGS.items() if issubclass(cls, kind)}
    if isinstance(value, str):
        check_choice(name, value, ("auto", *named))
        return None if value == "auto" else named[value]()
    if isinstance(value, type) and issubclass(value, kind):
        return value()
    if not isinstance(value, kind):
        raise InputError(f"{name} must be 'auto', a name or a {kind.__name__}; got {value!r}.")
    return value


def auto_unit(options: Options, X: Array, rows: I64, say: Callable[[str], None]) -> Unit:
    """Return what `unit="auto"` means for these training rows."""
    input_kind = choose_kind(X, options.input_kind)
    if input_kind == "image" and options.encoder == "auto":
        return choose_unit(X, rows, options.max_ops, options.max_time, say)
    return LIF() if input_kind == "series" else FirstSpike()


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
    check_series(X) if input_kind == "series" else check_values(X)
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
    usual_encoder = SETTINGS[unit.image_encoder if input_kind == "image" else input_kind]
    encoder = resolve("encoder", options.encoder, Encoder) or usual_encoder()
    assert isinstance(encoder, Encoder)
    encoder = encoder.within(*(own and own / 2 for own in (options.max_time, options.max_ops)))

    def fit_code(rows: I64) -> Code:
        if encoder.learns and np.ptp(weights[rows]):
            rows = np.repeat(rows, copies(weights[rows] / weights[rows].mean(), 0.5))
        return encoder.fit(X, labels, rows, seed)

    def recode(rows: Rows) -> Rows:
        if not encoder.learns:
            return rows
        own = fit_code(rows.indices)
        return replace(rows, code=own, prepared=own.prepare(X))

    code = fit_code(kept)
    least_ops = code.worst_case.ops + 2 * LEAST_OPS
    if (options.max_ops or math.inf) < least_ops:
        raise InputError(f"max_ops must be at least {least_ops:,} for this input.")
    if options.augment and options.augment != "auto" and not code.augmentations():
        raise InputError(f"augment is on, but {type(encoder).__name__} has none for this input.")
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
