"""Sums of int8 weights in 16-bit lanes, of which a register holds twice as many as of floats."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from hybridsnn.simd.floats import FLOAT, VectorType, broadcast, read_lanes, vector_intrinsic

_SHORT = ir.IntType(16)


class _ShortsType(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(name=f"int16x{lanes}")


@register_model(_ShortsType)
class _ShortsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, shorts: _ShortsType) -> None:
        super().__init__(manager, shorts, ir.VectorType(_SHORT, shorts.lanes))  # type: ignore[no-untyped-call]


@vector_intrinsic
def no_shorts(_: Any, like: Any) -> Any:
    """Return as many zeros as the float vector `like` has lanes."""
    return _ShortsType(like.lanes)(like), lambda *_: ir.VectorType(_SHORT, like.lanes)(None)


@vector_intrinsic
def add_bytes(_: Any, sums: Any, array: Any, offset: Any, factor: Any) -> Any:
    """Return `sums` plus `factor` times int8 values. The caller keeps them from overflowing."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        read = read_lanes(context, builder, array, values[1], values[2], sums.lanes)
        factors = broadcast(builder, values[3], sums.lanes)
        return builder.add(values[0], builder.mul(builder.sext(read, values[0].type), factors))

    return sums(sums, array, types.intp, types.int16), generate


@vector_intrinsic
def widen(_: Any, sums: Any) -> Any:
    """Return the sums as floats."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.sitofp(values[0], ir.VectorType(FLOAT, sums.lanes))

    return VectorType(sums.lanes)(sums), generate
