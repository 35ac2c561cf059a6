"""Arithmetic on vectors of float32."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from hybridsnn.arrays import CACHE_LINE, F32
from hybridsnn.jit import subroutine

Vector: TypeAlias = Any
LANES = 16

FLOAT = ir.FloatType()
INT = ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(name=f"float32x{lanes}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(FLOAT, vector.lanes))  # type: ignore[no-untyped-call]


def broadcast(builder: Any, value: Any, lanes: int) -> Any:
    blank = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    first = builder.insert_element(blank, value, INT(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(INT, lanes), None))


def address_of(context: Any, builder: Any, kind: Any, array: Any, offset: Any, vector: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def read_lanes(context: Any, builder: Any, kind: Any, array: Any, offset: Any, lanes: int) -> Any:
    stored = ir.VectorType(context.get_data_type(kind.dtype), lanes)
    return builder.load(address_of(context, builder, kind, array, offset, stored), align=1)


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _vector_among(*kinds: Any) -> VectorType | None:
    return next((kind for kind in kinds if isinstance(kind, VectorType)), None)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Return a code generator that broadcasts numbers, then calls `emit(builder, *vectors)`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = signature.return_type.lanes
        vectors = [
            value
            if isinstance(kind, VectorType)
            else broadcast(builder, context.cast(builder, value, kind, types.float32), lanes)
            for kind, value in zip(signature.args, arguments, strict=True)
        ]
        return emit(builder, *vectors)

    return generate


def _define_operator(function: Any, emit: Callable[..., Any]) -> None:
    type_callable(function)(lambda _: lambda left, right: _vector_among(left, right))
    for kinds in (
        (VectorType, VectorType),
        (VectorType, types.Number),
        (types.Number, VectorType),
    ):
        lower_builtin(function, *kinds)(_lanewise(emit))


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)


def _typed(emit: Callable[..., Any], *kinds: Any) -> Any:
    vector: Any = _vector_among(*kinds)
    return vector(*kinds), _lanewise(emit)


def vector_intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Hide the definition's signature from the type checker: callers pass no typing context."""
    compiled: Callable[..., Any] = intrinsic(prefer_literal=True)(definition)
    return compiled


@vector_intrinsic
def zeros(_: Any, lanes: Any) -> Any:
    """Return `lanes` zeros. The count must be a constant."""
    vector = VectorType(lanes.literal_value)
    return vector(lanes), lambda context, *_: ir.Constant(context.get_value_type(vector), None)


@vector_intrinsic
def length(_: Any, vector: Any) -> Any:
    """Return the number of lanes."""
    return types.intp(vector), lambda context, *_: context.get_constant(types.intp, vector.lanes)


@vector_intrinsic
def load(_: Any, array: Any, offset: Any, like: Any) -> Any:
    """Read as many values as `like` has lanes, from float32, int8, or bfloat16 held as uint16."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        floats, words = values[2].type, ir.VectorType(INT, like.lanes)
        read = read_lanes(context, builder, array, values[0], values[1], like.lanes)
        if array.dtype == types.uint16:
            return builder.bitcast(builder.shl(builder.zext(read, words), words(16)), floats)
        return builder.sitofp(read, floats) if array.dtype == types.int8 else read

    return like(array, types.intp, like), generate


@vector_intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write every lane, to any array that `load` reads."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        value, words = values[2], ir.VectorType(INT, vector.lanes)
        stored = ir.VectorType(context.get_data_type(array.dtype), vector.lanes)
        if array.dtype == types.uint16:
            rounded = builder.add(builder.bitcast(value, words), words(0x8000))
            value = builder.trunc(builder.lshr(rounded, words(16)), stored)
        elif array.dtype == types.int8:
            value = builder.trunc(builder.fptosi(value, words), stored)
        builder.store(
            value, address_of(context, builder, array, values[0], values[1], stored), align=1
        )

    return types.void(array, types.intp, vector), generate


@vector_intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c, in one instruction where the processor has it."""

    def emit(builder: Any, a: Any, b: Any, c: Any) -> Any:
        return call_llvm(builder, f"llvm.fmuladd.v{a.type.count}f32", a.type, a, b, c)

    return _typed(emit, a, b, c)


@vector_intrinsic
def square_root(_: Any, a: Any) -> Any:
    """Return the square root of each lane."""
    return _typed(lambda builder, v: call_llvm(builder, f"llvm.sqrt.v{a.lanes}f32", v.type, v), a)


@vector_intrinsic
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Return `then` in the lanes where a < b and `otherwise` in the rest, NaN included."""

    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)

    return _typed(emit, a, b, then, otherwise)


@vector_intrinsic
def lanes_less(_: Any, a: Any, b: Any) -> Any:
    """Return an integer whose bit i says whether a < b in lane i, for up to 32 lanes."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", *values), ir.IntType(a.lanes))
        return builder.zext(bits, ir.IntType(64))

    return (types.int64(a, b), generate) if isinstance(a, VectorType) and a == b else None


@vector_intrinsic
def first_lane(_: Any, lanes: Any) -> Any:
    """Return the place of the lowest set bit in a result of `lanes_less`."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate


@vector_intrinsic
def total(_: Any, vector: Any) -> Any:
    """Return the sum of the lanes, added by halves in a fixed order."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        value = values[0]
        while (half := value.type.count // 2) > 0:
            picks = ir.VectorType(INT, half)
            low = builder.shuffle_vector(value, value, picks(list(range(half))))
            high = builder.shuffle_vector(value, value, picks(list(range(half, 2 * half))))
            value = builder.fadd(low, high)
        return builder.extract_element(value, INT(0))

    return types.float32(vector), generate


@subroutine
def scratch(size: int) -> F32:
    """Return zeros that start on a cache line. Numba's own would split every vector in two."""
    buffer = np.zeros(size + LANES, np.float32)
    start = np.intp(-np.intp(buffer.ctypes.data) % CACHE_LINE // 4)
    return buffer[start : start + size]
