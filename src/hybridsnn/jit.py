"""The one way in which kernels are compiled, and a clock that stands still meanwhile."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numba.core import event

P = ParamSpec("P")
R = TypeVar("R")

# No fastmath: silence is an infinite time, and a row's answer must not depend on its batch.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a serial function that releases the GIL, and keep the result on disk."""
    try:
        return cast("Callable[P, R]", numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # No cache folder is writable.
        return cast("Callable[P, R]", numba.njit(**_OPTIONS)(function))


def subroutine(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that only kernels call. Leaving out its Python wrapper saves time."""
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
    return cast("Callable[P, R]", numba.njit(**options)(function))


def inner_loop(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a subroutine that allocates nothing: inlined, and without counting references."""
    options: dict[str, Any] = {"no_cpython_wrapper": True, "forceinline": True, "_nrt": False}
    return cast("Callable[P, R]", numba.njit(**_OPTIONS | options)(function))


class _WorkClock(event.Listener):
    """Seconds, less those spent compiling, which would use up the first fit's `max_time`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._compiling = 0
        self._stopped_at = self._lost = 0.0

    def on_start(self, event: Any) -> None:
        with self._lock:
            if not self._compiling:
                self._stopped_at = time.perf_counter()
            self._compiling += 1

    def on_end(self, event: Any) -> None:
        with self._lock:
            self._compiling -= 1
            if not self._compiling:
                self._lost += time.perf_counter() - self._stopped_at

    def __call__(self) -> float:
        with self._lock:
            return (self._stopped_at if self._compiling else time.perf_counter()) - self._lost


clock = _WorkClock()
event.register("numba:compiler_lock", clock)


def shares_done(n_steps: float, seconds: float) -> Iterator[float]:
    """Yield the share of work done before each step, by count or by the clock, ending with 1."""
    began, step, done = clock(), 0, 0.0
    while done < 1:
        step += 1
        yield (done := min(max(step / n_steps, (clock() - began) / seconds), 1.0))
