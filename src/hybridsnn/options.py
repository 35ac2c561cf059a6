"""The estimator's parameters, checked, and what their names and "auto" stand for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from hybridsnn.arrays import I64, Array
from hybridsnn.choice import choose_unit
from hybridsnn.devices import DEVICES
from hybridsnn.encoders import Encoder
from hybridsnn.errors import InputError, check_choice, check_number
from hybridsnn.growth.state import Boosting
from hybridsnn.inputs import INPUT_KINDS, choose_kind
from hybridsnn.registry import SETTINGS, Settings
from hybridsnn.units import LIF, FirstSpike, Unit

S = TypeVar("S", bound=Settings)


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
