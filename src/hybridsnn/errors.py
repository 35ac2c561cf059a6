"""Errors that a user can put right, and the checks on settings that raise them."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real


class InputError(ValueError):
    """The data, a setting or a file is not usable. The message says why."""


class ModelFileError(InputError):
    """A model file is damaged, foreign or too new."""


class MissingExtraError(ImportError):
    """A feature needs an optional dependency."""


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Turn a failed import into a message with the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'{feature} needs {error.name}. In the hybridsnn folder, run: pip install ".[{extra}]"'
        ) from error


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse a setting that is not one of `choices`."""
    if not (isinstance(value, Hashable) and value in choices):
        listed = ", ".join(repr(choice) for choice in choices)
        raise InputError(f"{name} must be one of {listed}; got {value!r}.")


def check_number(
    name: str,
    value: object,
    *,
    above: float = 0,
    at_most: float = math.inf,
    whole: bool = False,
    also: Collection[object] = (),
) -> None:
    """Refuse a setting that is neither a finite number in (above, at_most] nor one of `also`."""
    if isinstance(value, str | Real | None) and value in also:
        return
    if isinstance(value, Real) and not isinstance(value, bool):
        in_range = above < float(value) <= at_most and math.isfinite(value)
        if in_range and (not whole or isinstance(value, Integral)):
            return
    wanted = f"a whole number from {above + 1}" if whole else f"a number above {above}"
    if at_most < math.inf:
        wanted += f" up to {at_most}"
    wanted += "".join(f" or {other!r}" for other in also)
    raise InputError(f"{name} must be {wanted}; got {value!r}.")
