"""Putting one row's spikes in order of time, inside a kernel."""

from __future__ import annotations

import numpy as np

from hybridsnn.arrays import F32, I32, Array
from hybridsnn.jit import subroutine

_BITS = 9
_DIGITS = 1 << _BITS
_FEW = 48  # up to this many spikes, clearing the digits' counts would cost more than the sort


@subroutine
def sorting_space(capacity: int) -> tuple[Array, Array]:
    """Return the working space that `sort_spikes` needs for up to `capacity` spikes."""
    return np.empty((2, capacity), np.int64), np.empty(_DIGITS + 1, np.uint32)


@subroutine
def sort_spikes(z: F32, tags: I32, space: tuple[Array, Array]) -> None:
    """Sort `z`, which is not negative, and `tags` along with it. Ties keep their order.

    Such floats sort like their bits, so this is a radix sort over the bits that differ.
    """
    keys, starts, count = z.view(np.int32), space[1], np.uint64(z.size)
    items, spare = space[0][0], space[0][1]
    least, varying = 2**31, 0
    for k in range(count):
        least = min(least, keys[k])
    for k in range(count):
        items[k] = (keys[k] - least) << 32 | tags[k] & 0xFFFFFFFF
        varying |= keys[k] - least
    if count <= _FEW:
        for k in range(1, z.size):
            item, place = items[k], k
            while place and items[place - 1] >> 32 > item >> 32:
                items[place] = items[place - 1]
                place -= 1
            items[place] = item
        varying = 0
    shift = 32
    while varying:
        while not varying & 1:
            varying, shift = varying >> 1, shift + 1
        for digit in range(_DIGITS + 1):
            starts[digit] = 0
        for k in range(count):
            starts[(items[k] >> shift & _DIGITS - 1) + 1] += 1
        for digit in range(_DIGITS):
            starts[digit + 1] += starts[digit]
        for k in range(count):
            digit = items[k] >> shift & _DIGITS - 1
            spare[starts[digit]] = items[k]
            starts[digit] += 1
        items, spare, varying, shift = spare, items, varying >> _BITS, shift + _BITS
    for k in range(count):
        keys[k], tags[k] = (items[k] >> 32) + least, np.int32(items[k])
