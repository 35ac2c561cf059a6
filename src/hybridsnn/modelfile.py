"""The model file: safetensors with one JSON header. See docs/file-format.md."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from hybridsnn.arrays import Array
from hybridsnn.encoders import Code
from hybridsnn.errors import InputError, ModelFileError
from hybridsnn.files import PathLike, check_writable, write_atomically
from hybridsnn.model import Model
from hybridsnn.registry import STORED, Stored, nested, part
from hybridsnn.tree import Node, Tree
from hybridsnn.units import Network

FORMAT_VERSION = 1
_KEY = "hybridsnn"

S = TypeVar("S", bound=Stored)
Plain: TypeAlias = bool | int | float | str | None
Parameters: TypeAlias = dict[str, Plain | dict[str, Plain]]


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


class _NodeEntry(_Strict):
    kind: str
    parent: int | None
    weight: float
    scale: float
    exit_margin: float | None
    reach: float | None
    ops: float
    hard: bool = False


class _Header(_Strict):
    version: int
    encoder: str
    nodes: list[_NodeEntry]
    classes: Annotated[list[bool | int | float | str], Field(min_length=2)]
    class_type: Annotated[str, Field(pattern=r"^([biuf][1248]|U|O)$")]
    input_kind: str
    validation_accuracy: float | None
    feature_names: list[str] | None
    parameters: Parameters


def _checksum(header: Mapping[str, Any], arrays: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {list(array.shape)}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def _name_of(value: Stored) -> str:
    if not value.name:
        cls = type(value).__name__
        raise InputError(f'{cls} cannot be saved without a name: declare {cls}(..., name="...").')
    return value.name


def check_output(path: PathLike) -> None:
    """Refuse a path that cannot be written, or where a slip would destroy some other file."""
    check_writable(path)
    if Path(path).exists() and Path(path).stat().st_size:
        try:
            _read_verified(path)
        except ModelFileError as error:
            raise InputError(
                f"{path} exists and is not a model file; choose another name."
            ) from error


def save_model(path: PathLike, model: Model, parameters: Parameters) -> None:
    """Write the model, with the estimator parameters that it was trained with."""
    arrays, entries = nested("encoder", model.code.to_arrays()), []
    for index, node in enumerate(model.tree.nodes):
        arrays |= nested(f"nodes.{index}", node.network.to_arrays())
        entry = {key: getattr(node, key) for key in _NodeEntry.model_fields if key != "kind"}
        entry["exit_margin"] = node.exit_margin if node.exit_margin < np.inf else None
        entries.append(_NodeEntry(kind=_name_of(node.network), **entry))
    # safetensors ignores strides, and would save a view with the wrong values.
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    kind = model.classes.dtype.kind
    header = _Header(
        version=FORMAT_VERSION,
        encoder=_name_of(model.code),
        nodes=entries,
        classes=[
            np.asarray(c).item() if isinstance(c, np.number) else c for c in model.classes.tolist()
        ],
        class_type=kind if kind in "UO" else model.classes.dtype.str[1:],
        input_kind=model.input_kind,
        validation_accuracy=model.validation_accuracy,
        feature_names=None if model.feature_names is None else list(model.feature_names),
        parameters=parameters,
    ).model_dump()
    text = json.dumps(header | {"checksum": _checksum(header, arrays)})
    write_atomically(path, save(arrays, metadata={_KEY: text}))


def load_model(path: PathLike) -> tuple[Model, Parameters]:
    """Read a model, with the estimator parameters that it was trained with."""
    fields, arrays = _read_verified(path)
    try:
        header = _Header.model_validate(fields)
        model = _assemble(header, arrays)
        model.check_consistent()
        return model, header.parameters
    except ModelFileError as error:
        raise ModelFileError(f"{path} {error}") from None
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise ModelFileError(f"{path} has a bad header: {where}: {first['msg']}.") from error
    except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
        raise ModelFileError(f"{path} does not hold a consistent model: {error}") from error


def _read_verified(path: PathLike) -> tuple[dict[str, Any], dict[str, Array]]:
    if Path(path).stat().st_size < 9:
        raise ModelFileError(f"{path} is empty or truncated.")
    with Path(path).open("rb") as stream:
        if stream.read(9)[8:] != b"{":
            raise ModelFileError(f"{path} is not a hybridsnn model: it is not a safetensors file.")
    try:
        with safe_open(path, framework="numpy") as file:
            text = (file.metadata() or {}).get(_KEY)
            if text is None:
                raise ModelFileError(f"{path} is a safetensors file, but not a hybridsnn model.")
            header = json.loads(text)
            if header["version"] > FORMAT_VERSION:
                raise ModelFileError(
                    f"{path} has format version {header['version']}, newer than this hybridsnn "
                    f"reads ({FORMAT_VERSION}). Upgrade hybridsnn."
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, json.JSONDecodeError, KeyError, TypeError, RecursionError) as error:
        raise ModelFileError(f"{path} is truncated or damaged: {error}") from error
    if header.pop("checksum", None) != _checksum(header, arrays):
        raise ModelFileError(f"{path} was altered or damaged: its checksum does not match.")
    return header, arrays


def _rebuild(name: str, kind: type[S], arrays: Mapping[str, Array]) -> S:
    cls = STORED.get(name)
    if cls is None or not issubclass(cls, kind):
        raise ModelFileError(
            f"holds a {kind.__name__} named {name!r}, which is not known. Import the module that "
            "defines it before loading, or upgrade hybridsnn."
        )
    return cls.from_arrays(arrays)


def _assemble(header: _Header, arrays: Mapping[str, Array]) -> Model:
    nodes = []
    for index, entry in enumerate(header.nodes):
        network = _rebuild(entry.kind, Network, part(f"nodes.{index}", arrays))
        fields = entry.model_dump(exclude={"kind", "parent"}, exclude_none=True)
        nodes.append(Node(network, entry.parent, **fields))
    return Model(
        _rebuild(header.encoder, Code, part("encoder", arrays)),
        Tree(tuple(nodes)),
        np.array(header.classes, header.class_type),
        header.input_kind,
        header.validation_accuracy,
        None if header.feature_names is None else tuple(header.feature_names),
    )
