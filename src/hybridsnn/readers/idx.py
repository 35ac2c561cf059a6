"""IDX, the format of MNIST and its relatives, plain or gzipped."""

from __future__ import annotations

import gzip
import io
import math
import re
import zlib
from pathlib import Path

import numpy as np

from hybridsnn.arrays import Array
from hybridsnn.errors import InputError
from hybridsnn.readers.data import Data, Split, pair

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
MOST_BYTES = 2**34
_BLOCK = 2**24


def read_idx(path: Path) -> Array:
    """Return the array in one IDX file."""
    with path.open("rb") as file:
        # By content, because browsers often unpack a download and keep its name.
        stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        try:
            return _parse(stream, path)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{path} is truncated or damaged: {error}") from error


def _parse(stream: io.BufferedIOBase, path: Path) -> Array:
    magic = stream.read(4)
    if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _TYPES or not 1 <= magic[3] <= 4:
        raise InputError(f"{path} is not in a format that hybridsnn reads: .npz, .npy or IDX.")
    sizes, dtype = stream.read(4 * magic[3]), np.dtype(_TYPES[magic[2]])
    if len(sizes) < 4 * magic[3]:
        raise InputError(f"{path} is truncated inside its header.")
    shape = tuple(np.frombuffer(sizes, ">u4").tolist())
    expected = math.prod(shape) * dtype.itemsize
    if not 0 < expected <= MOST_BYTES:
        raise InputError(f"{path} claims the shape {shape}; an IDX file may hold 1 B to 16 GiB.")
    # Read in blocks, so that memory follows what the file holds and not what it claims.
    content = bytearray()
    while len(content) <= expected and (block := stream.read(_BLOCK)):
        content += block
    if len(content) != expected:
        problem = "is truncated" if len(content) < expected else "has extra bytes"
        raise InputError(f"{path} {problem}: the shape {shape} takes {expected:,} bytes.")
    return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)


def _plain_name(path: Path) -> str:
    """Return the name without the parts in which copies of one file differ."""
    return re.sub(r"[-._]idx\d?([-._]\w+)?$", "", path.name.lower().removesuffix(".gz"))


def read_idx_pair(images: Path) -> Split:
    """Read a file, and its labels if a neighbour has "labels" where its name has "images"."""
    x = read_idx(images)
    if x.ndim == 1:
        raise InputError(f"{images} holds labels; give the file of images beside it.")
    wanted = _plain_name(images).replace("images", "labels")
    found = sorted(p for p in images.parent.iterdir() if p.is_file() and _plain_name(p) == wanted)
    if wanted == _plain_name(images) or not found:
        return Split(x, None)
    return pair(x, read_idx(found[0]), f"{images} and {found[0].name}")


def read_idx_folder(folder: Path) -> Data:
    """Read the training and test files of a folder laid out like MNIST's."""
    files = sorted(p for p in folder.iterdir() if p.is_file() and not p.name.startswith("."))
    splits = []
    for marks in ("train",), ("t10k", "test"):
        endings = tuple(f"{mark}{gap}images" for mark in marks for gap in "-_")
        found = {_plain_name(p): p for p in reversed(files) if _plain_name(p).endswith(endings)}
        if len(found) > 1:
            raise InputError(f"{folder} holds several data sets ({', '.join(found)}); name a file.")
        splits += [read_idx_pair(path) for path in found.values()]
    if not splits:
        raise InputError(f"{folder} holds no IDX file named like train-images-idx3-ubyte.")
    return Data(*splits)
