"""NumPy's .npz and .npy files."""

from __future__ import annotations

import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from hybridsnn.errors import InputError
from hybridsnn.readers.data import Data, pair

_DAMAGE = ValueError, EOFError, zipfile.BadZipFile, zlib.error, tokenize.TokenError, MemoryError


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        if "Object arrays" in str(error):
            raise InputError(
                f"{path} holds Python objects, which are unsafe to load. Save numbers, and labels "
                "as numbers or with .astype(str)."
            ) from error
        raise InputError(f"{path} is damaged, or is not a NumPy file: {error}") from error


def read_npz(path: Path) -> Data:
    """Read `x` and `y`, or `x_train`, `y_train`, `x_test` and `y_test`, in any letter case."""
    with _explained(path), path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
        names = {name.lower(): name for name in archive.files}
        if len(names) < len(archive.files):
            raise InputError(f"{path} has arrays whose names differ only in letter case.")
        if "x" in names and "x_train" in names:
            raise InputError(f"{path} holds both x and x_train; keep the one that is meant.")
        splits = [
            pair(
                np.asarray(archive[names[f"x{ending}"]]),
                np.asarray(archive[names[f"y{ending}"]]) if f"y{ending}" in names else None,
                f"{path}, x{ending}",
            )
            for ending in ("", "_train", "_test")
            if f"x{ending}" in names
        ]
    if not splits:
        raise InputError(
            f"{path} needs arrays named x and y, or x_train, y_train, x_test and y_test; "
            f"it has {', '.join(names.values()) or 'none'}."
        )
    return Data(*splits)


def read_npy(path: Path) -> Data:
    """Read rows without labels."""
    with _explained(path), path.open("rb") as stream:
        return Data(pair(np.lib.format.read_array(stream), None, str(path)))
