"""Vectors of float32 for use inside kernels.

Numba's auto-vectoriser keeps a sum over spikes in memory. An explicit vector stays in registers,
and LLVM maps it to whatever the processor has (AVX-512, AVX2, NEON). `+ - * /` work lane by lane,
and a number in place of a vector is broadcast. Offsets count elements from the start of a
C-ordered array and are not checked.
"""

from hybridsnn.simd.floats import (
    LANES,
    Vector,
    first_lane,
    if_less,
    lanes_less,
    length,
    load,
    multiply_add,
    scratch,
    square_root,
    store,
    total,
    zeros,
)
from hybridsnn.simd.packing import pack_below, pack_nonzero
from hybridsnn.simd.shorts import add_bytes, no_shorts, widen

__all__ = [
    "LANES",
    "Vector",
    "add_bytes",
    "first_lane",
    "if_less",
    "lanes_less",
    "length",
    "load",
    "multiply_add",
    "no_shorts",
    "pack_below",
    "pack_nonzero",
    "scratch",
    "square_root",
    "store",
    "total",
    "widen",
    "zeros",
]
