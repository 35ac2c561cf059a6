"""Base classes for what a model file holds, and the names under which it holds them.

A file gives only names. They are looked up here, so loading never imports or runs anything.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from hybridsnn.arrays import Array
from hybridsnn.errors import InputError

S = TypeVar("S", bound="Stored")
STORED: dict[str, type[Stored]] = {}
SETTINGS: dict[str, type[Settings]] = {}


@dataclass(frozen=True, eq=False)
class Stored:
    """A trained, immutable value. Declare `class Mine(..., name="mine")` to make it savable.

    The default conversion suits a dataclass whose fields are all arrays and numbers. Its
    `__post_init__` must check them, because they may come from a file.
    """

    name: ClassVar[str] = ""

    def __init_subclass__(cls, name: str = "") -> None:
        cls.name = name
        if name:
            STORED[name] = cls

    def to_arrays(self) -> dict[str, Array]:
        """Return everything that `from_arrays` needs. Fields that are `Stored` are left out.

        A field `layers`, a tuple of `Stored`, is included; `unpack_layers` gives it back.
        """
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays: dict[str, Array] = {}
        if isinstance(layers := values.get("layers"), tuple) and isinstance(layers[0], Stored):
            values["n_layers"] = len(values.pop("layers"))
            for index, layer in enumerate(layers):
                arrays |= nested(f"layers.{index}", layer.to_arrays())
        return arrays | {k: np.asarray(v) for k, v in values.items() if not isinstance(v, Stored)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], **parts: Any) -> Self:
        """Rebuild the value from the result of `to_arrays`. `parts` are fields already rebuilt."""
        own = {field.name: arrays[field.name] for field in fields(cls) if field.name not in parts}
        return cls(
            **{k: value if value.ndim else value.item() for k, value in own.items()}, **parts
        )

    @property
    def bytes(self) -> int:
        """The size of the stored arrays."""
        return sum(array.nbytes for array in self.to_arrays().values())

    def _set(self, **values: Any) -> None:
        """Set fields of the frozen instance, from `__post_init__`."""
        self.__dict__.update(values)

    def __reduce__(self) -> tuple[Any, ...]:
        # Copying the arrays as they are would lose their alignment and read-only flag.
        return type(self), tuple(getattr(self, f.name) for f in fields(self) if f.init)


@dataclass
class Settings:
    """A dataclass of plain settings that scikit-learn can clone and search (`unit__neurons`)."""

    name: ClassVar[str] = ""

    def __init_subclass__(cls, name: str = "") -> None:
        cls.name = name
        if name:
            SETTINGS[name] = cls

    def __post_init__(self) -> None:
        """Check the settings."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the settings by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        """Change settings in place."""
        if unknown := params.keys() - self.get_params().keys():
            raise InputError(f"{type(self).__name__} has no setting {min(unknown)!r}.")
        self.__dict__.update(type(self)(**self.get_params() | params).__dict__)
        return self


def nested(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Return the arrays with `prefix.` before each key."""
    return {f"{prefix}.{key}": value for key, value in arrays.items()}


def part(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Undo `nested`: return the arrays under `prefix`."""
    start = f"{prefix}."
    return {
        key.removeprefix(start): value for key, value in arrays.items() if key.startswith(start)
    }


def unpack_layers(kind: type[S], arrays: Mapping[str, Array]) -> tuple[S, ...]:
    """Return the field `layers` that `Stored.to_arrays` wrote."""
    indices = range(int(arrays["n_layers"]))
    return tuple(kind.from_arrays(part(f"layers.{index}", arrays)) for index in indices)


def pack_sparse(name: str, matrix: Array) -> dict[str, Array]:
    """Store a pruned matrix as one bit per entry and its non-zero values."""
    present = matrix != 0
    shape = np.array(matrix.shape, np.int32)
    return nested(name, {"shape": shape, "mask": np.packbits(present), "values": matrix[present]})


def unpack_sparse(name: str, arrays: Mapping[str, Array]) -> Array:
    """Undo `pack_sparse`."""
    shape, mask, values = (arrays[f"{name}.{key}"] for key in ("shape", "mask", "values"))
    n_rows, n_columns = shape.tolist()
    # The slice, unlike `count=`, cannot allocate more than the file really holds.
    present = np.unpackbits(mask)[: n_rows * n_columns].reshape(n_rows, n_columns).view(np.bool_)
    matrix = np.zeros(present.shape, values.dtype)
    matrix[present] = values
    return matrix
