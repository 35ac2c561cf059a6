"""Listing the events in a row of values, without a branch for each."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from hybridsnn.simd.floats import (
    FLOAT,
    INT,
    LANES,
    address_of,
    broadcast,
    call_llvm,
    read_lanes,
    vector_intrinsic,
)


def _compress(builder: Any, values: Any, marks: Any) -> Iterator[tuple[Any, Any, Any]]:
    """Yield the marks as bits, the marked values moved to the front, and their former lanes."""
    places = ir.VectorType(INT, LANES)(list(range(LANES)))

    def pack(vector: Any, suffix: str) -> Any:
        name = f"llvm.experimental.vector.compress.v{LANES}{suffix}"
        return call_llvm(builder, name, vector.type, vector, marks, vector.type(ir.Undefined))

    yield builder.bitcast(marks, ir.IntType(LANES)), pack(values, "f32"), pack(places, "i32")


def _permute(builder: Any, values: Any, marks: Any) -> Iterator[tuple[Any, Any, Any]]:
    """Do as `_compress` does, eight lanes at a time from a table: LLVM's own stand-in is slow."""
    eight = ir.VectorType(INT, 8)
    orders = [sorted(range(8), key=lambda lane: not bits >> lane & 1) for bits in range(256)]
    constant = ir.ArrayType(eight, 256)([eight(order) for order in orders])
    table = cgutils.global_constant(builder, builder.module.get_unique_name("orders"), constant)
    for first in range(0, LANES, 8):
        lanes = eight(list(range(first, first + 8)))
        packed = part = builder.shuffle_vector(values, values, lanes)
        bits = builder.bitcast(builder.shuffle_vector(marks, marks, lanes), ir.IntType(8))
        order = builder.load(builder.gep(table, [INT(0), builder.zext(bits, INT)]), align=4)
        for lane in map(INT, range(8)):
            value = builder.extract_element(part, builder.extract_element(order, lane))
            packed = builder.insert_element(packed, value, lane)
        yield bits, packed, builder.add(order, eight([first] * 8))


def _store_marked(
    context: Any, builder: Any, values: Any, marks: Any, tag: Any, at: Any, *outputs: Any
) -> Any:
    """Write the marked values and their tags to two (type, array) pairs; return how many."""
    has_compress, end = "+avx512f" in context.codegen().magic_tuple()[2], at
    for marked, packed, origins in (_compress if has_compress else _permute)(
        builder, values, marks
    ):
        numbered = builder.add(origins, broadcast(builder, tag, origins.type.count))
        for vector, (kind, array) in zip((packed, numbered), outputs, strict=True):
            builder.store(
                vector, address_of(context, builder, kind, array, end, vector.type), align=4
            )
        end = builder.add(end, builder.ctpop(builder.zext(marked, end.type)))
    return builder.sub(end, at)


@vector_intrinsic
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
    floats, integers = ir.VectorType(FLOAT, LANES), ir.VectorType(INT, LANES)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        source_, offset_, count_, limit_, tag_, kept_, tags_, at_ = values
        places = integers(list(range(LANES)))
        inside = builder.icmp_signed("<", places, broadcast(builder, count_, LANES))
        limits = broadcast(builder, limit_, LANES)
        address = address_of(context, builder, source, source_, offset_, floats)
        name = f"llvm.masked.load.v{LANES}f32.p0"
        read = call_llvm(builder, name, floats, address, INT(4), inside, limits)
        below = builder.fcmp_ordered("<", read, limits)
        return _store_marked(context, builder, read, below, tag_, at_, (kept, kept_), (tags, tags_))

    index = types.intp
    return index(
        source, index, types.int32, types.float32, types.int32, kept, tags, index
    ), generate


@vector_intrinsic
def pack_nonzero(_: Any, source: Any, offset: Any, tag: Any, kept: Any, tags: Any, at: Any) -> Any:
    """Do as `pack_below` does, for those of LANES int8 values that are not 0."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        source_, offset_, tag_, kept_, tags_, at_ = values
        read = read_lanes(context, builder, source, source_, offset_, LANES)
        marks = builder.icmp_signed("!=", read, read.type(None))
        floats = builder.sitofp(read, ir.VectorType(FLOAT, LANES))
        return _store_marked(
            context, builder, floats, marks, tag_, at_, (kept, kept_), (tags, tags_)
        )

    return types.intp(source, types.intp, types.int32, kept, tags, types.intp), generate
