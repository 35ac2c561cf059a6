"""Vectors of float32 for use inside kernels.

Numba's auto-vectoriser keeps a sum over spikes in memory. An explicit vector stays in registers,
and LLVM maps it to whatever the processor has (AVX-512, AVX2, NEON). `+ - * /` work lane by lane,
and a number in place of a vector is broadcast. Offsets count elements from the start of a
C-ordered float32 array and are not checked.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Vector: TypeAlias = Any
LANES = 16

_FLOAT = ir.FloatType()
_INT = ir.IntType(32)


class _VectorType(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(name=f"float32x{lanes}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(_FLOAT, vector.lanes))  # type: ignore[no-untyped-call]


def _broadcast(builder: Any, value: Any, lanes: int) -> Any:
    blank = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    first = builder.insert_element(blank, value, _INT(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(_INT, lanes), None))


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any, vector: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def _llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _vector_among(*kinds: Any) -> _VectorType | None:
    return next((kind for kind in kinds if isinstance(kind, _VectorType)), None)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Return a code generator that broadcasts numbers, then calls `emit(builder, *vectors)`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = signature.return_type.lanes
        vectors = [
            value
            if isinstance(kind, _VectorType)
            else _broadcast(builder, context.cast(builder, value, kind, types.float32), lanes)
            for kind, value in zip(signature.args, arguments, strict=True)
        ]
        return emit(builder, *vectors)

    return generate


def _define_operator(function: Any, emit: Callable[..., Any]) -> None:
    type_callable(function)(lambda _: lambda left, right: _vector_among(left, right))
    for kinds in (
        (_VectorType, _VectorType),
        (_VectorType, types.Number),
        (types.Number, _VectorType),
    ):
        lower_builtin(function, *kinds)(_lanewise(emit))


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)


def _typed(emit: Callable[..., Any], *kinds: Any) -> Any:
    vector: Any = _vector_among(*kinds)
    return vector(*kinds), _lanewise(emit)


def _intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Hide the definition's signature from the type checker: callers pass no typing context."""
    compiled: Callable[..., Any] = intrinsic(prefer_literal=True)(definition)
    return compiled


@_intrinsic
def zeros(_: Any, lanes: Any) -> Any:
    """Return `lanes` zeros. The count must be a constant."""
    vector = _VectorType(lanes.literal_value)
    return vector(lanes), lambda context, *_: ir.Constant(context.get_value_type(vector), None)


@_intrinsic
def length(_: Any, vector: Any) -> Any:
    """Return the number of lanes."""
    return types.intp(vector), lambda context, *_: context.get_constant(types.intp, vector.lanes)


@_intrinsic
def load(_: Any, array: Any, offset: Any, like: Any) -> Any:
    """Read as many values as `like` has lanes."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = _address(context, builder, array, values[0], values[1], values[2].type)
        return builder.load(address, align=4)

    return like(array, types.intp, like), generate


@_intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write every lane."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = _address(context, builder, array, values[0], values[1], values[2].type)
        builder.store(values[2], address, align=4)

    return types.void(array, types.intp, vector), generate


@_intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c, in one instruction where the processor has it."""

    def emit(builder: Any, a: Any, b: Any, c: Any) -> Any:
        return _llvm(builder, f"llvm.fmuladd.v{a.type.count}f32", a.type, a, b, c)

    return _typed(emit, a, b, c)


@_intrinsic
def square_root(_: Any, a: Any) -> Any:
    """Return the square root of each lane."""
    return _typed(lambda builder, v: _llvm(builder, f"llvm.sqrt.v{a.lanes}f32", v.type, v), a)


@_intrinsic
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Return `then` in the lanes where a < b and `otherwise` in the rest, NaN included."""

    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)

    return _typed(emit, a, b, then, otherwise)


@_intrinsic
def lanes_less(_: Any, a: Any, b: Any) -> Any:
    """Return an integer whose bit i says whether a < b in lane i, for up to 32 lanes."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", *values), ir.IntType(a.lanes))
        return builder.zext(bits, ir.IntType(64))

    return (types.int64(a, b), generate) if isinstance(a, _VectorType) and a == b else None


@_intrinsic
def first_lane(_: Any, lanes: Any) -> Any:
    """Return the place of the lowest set bit in a result of `lanes_less`."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate


@_intrinsic
def total(_: Any, vector: Any) -> Any:
    """Return the sum of the lanes, added by halves in a fixed order."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        value = values[0]
        while (half := value.type.count // 2) > 0:
            picks = ir.VectorType(_INT, half)
            low = builder.shuffle_vector(value, value, picks(list(range(half))))
            high = builder.shuffle_vector(value, value, picks(list(range(half, 2 * half))))
            value = builder.fadd(low, high)
        return builder.extract_element(value, _INT(0))

    return types.float32(vector), generate


def _compress(builder: Any, values: Any, marks: Any) -> Iterator[tuple[Any, Any, Any]]:
    """Yield the marks as bits, the marked values moved to the front, and their former lanes."""
    places = ir.VectorType(_INT, LANES)(list(range(LANES)))

    def pack(vector: Any, suffix: str) -> Any:
        name = f"llvm.experimental.vector.compress.v{LANES}{suffix}"
        return _llvm(builder, name, vector.type, vector, marks, vector.type(ir.Undefined))

    yield builder.bitcast(marks, ir.IntType(LANES)), pack(values, "f32"), pack(places, "i32")


def _permute(builder: Any, values: Any, marks: Any) -> Iterator[tuple[Any, Any, Any]]:
    """Do as `_compress` does, eight lanes at a time from a table: LLVM's own stand-in is slow."""
    eight = ir.VectorType(_INT, 8)
    orders = [sorted(range(8), key=lambda lane: not bits >> lane & 1) for bits in range(256)]
    constant = ir.ArrayType(eight, 256)([eight(order) for order in orders])
    table = cgutils.global_constant(builder, builder.module.get_unique_name("orders"), constant)
    for first in range(0, LANES, 8):
        lanes = eight(list(range(first, first + 8)))
        packed = part = builder.shuffle_vector(values, values, lanes)
        bits = builder.bitcast(builder.shuffle_vector(marks, marks, lanes), ir.IntType(8))
        order = builder.load(builder.gep(table, [_INT(0), builder.zext(bits, _INT)]), align=4)
        for lane in map(_INT, range(8)):
            value = builder.extract_element(part, builder.extract_element(order, lane))
            packed = builder.insert_element(packed, value, lane)
        yield bits, packed, builder.add(order, eight([first] * 8))


@_intrinsic
def pack_below(
    _: Any,
    source: Any,
    offset: Any,
    count: Any,
    limit: Any,
    tag: Any,
    kept: Any,
    tags: Any,
    at: Any,
) -> Any:
    """Copy those of `count` (at most LANES) values that are below `limit`; return how many.

    The values go to `kept[at:]`, and `tag` plus their place among the `count` to the int32 array
    `tags[at:]`. Both need room for LANES entries, whatever the count.
    """
    floats, integers = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT, LANES)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        source_, offset_, count_, limit_, tag_, kept_, tags_, at_ = values
        places = integers(list(range(LANES)))
        inside = builder.icmp_signed("<", places, _broadcast(builder, count_, LANES))
        limits = _broadcast(builder, limit_, LANES)
        address = _address(context, builder, source, source_, offset_, floats)
        name = f"llvm.masked.load.v{LANES}f32.p0"
        read = _llvm(builder, name, floats, address, _INT(4), inside, limits)
        below = builder.fcmp_ordered("<", read, limits)
        has_compress = "+avx512f" in context.codegen().magic_tuple()[2]
        end = at_
        for marked, packed, origins in (_compress if has_compress else _permute)(
            builder, read, below
        ):
            numbered = builder.add(origins, _broadcast(builder, tag_, origins.type.count))
            for vector, kind, array in (packed, kept, kept_), (numbered, tags, tags_):
                builder.store(
                    vector, _address(context, builder, kind, array, end, vector.type), align=4
                )
            end = builder.add(end, builder.ctpop(builder.zext(marked, end.type)))
        return builder.sub(end, at_)

    index = types.intp
    return index(
        source, index, types.int32, types.float32, types.int32, kept, tags, index
    ), generate
