"""Readers: from files to arrays."""

from __future__ import annotations

from pathlib import Path

from hybridsnn.errors import InputError
from hybridsnn.readers.amat import read_amat
from hybridsnn.readers.data import Data, Split
from hybridsnn.readers.idx import read_idx_folder, read_idx_pair
from hybridsnn.readers.npz import read_npy, read_npz

__all__ = ["Data", "Split", "read"]


def read(path: Path) -> Data:
    """Read an .npz, .npy, .amat or IDX file, or a folder of IDX files."""
    if path.is_dir():
        return read_idx_folder(path)
    if not path.stat().st_size:
        raise InputError(f"{path} is empty.")
    if path.suffix.lower() == ".npz":
        return read_npz(path)
    if path.suffix.lower() == ".npy":
        return read_npy(path)
    if path.suffix.lower() == ".amat":
        return Data(read_amat(path))
    return Data(read_idx_pair(path))
