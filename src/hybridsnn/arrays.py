"""Array type aliases, and the memory layout that kernels expect."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Bool: TypeAlias = NDArray[np.bool_]
U8: TypeAlias = NDArray[np.uint8]
I8: TypeAlias = NDArray[np.int8]
I32: TypeAlias = NDArray[np.int32]
I64: TypeAlias = NDArray[np.int64]
F32: TypeAlias = NDArray[np.float32]
F64: TypeAlias = NDArray[np.float64]

CACHE_LINE = 64


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
    """Return zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + CACHE_LINE, np.uint8)
    start = -buffer.ctypes.data % CACHE_LINE
    return buffer[start : start + size].view(dtype).reshape(shape)


def frozen_copy(name: str, values: ArrayLike, dtype: DTypeLike, shape: tuple[int, ...]) -> Array:
    """Return an aligned, unwritable copy of finite values. In `shape`, -1 allows any length."""
    given = np.asarray(values)
    fits = given.ndim == len(shape) and all(
        wanted in (-1, length) for wanted, length in zip(shape, given.shape, strict=True)
    )
    if not fits:
        raise ValueError(f"{name} has shape {given.shape}, but {shape} is needed.")
    copy = aligned_zeros(given.shape, dtype)
    copy[...] = given
    if not np.isfinite(copy).all():
        raise ValueError(f"{name} holds NaN or infinite values.")
    copy.flags.writeable = False
    return copy


def read_only(values: Array) -> Array:
    """Return an unwritable view: Numba would compile a kernel twice to serve both kinds."""
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view


def copies(weights: F64, offset: float) -> I64:
    """Round weights to whole numbers with the same running total, from an offset below 1."""
    return np.diff(np.floor(np.cumsum(weights) + offset), prepend=0).astype(np.int64)


def softmax(logits: F64, axis: int = 1) -> F64:
    """Return probabilities that sum to 1 along `axis`."""
    odds: F64 = np.exp(logits - logits.max(axis=axis, keepdims=True))
    odds /= odds.sum(axis=axis, keepdims=True)
    return odds
