"""The binary version of CIFAR-10: records of a label byte and three planes of 32x32 pixels."""

from __future__ import annotations

import tarfile
from pathlib import Path

import numpy as np

from hybridsnn.errors import InputError
from hybridsnn.readers.data import Data, Split

FOLDER = "cifar-10-batches-bin"
_FILES = [*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin"]
_SIDE, _RECORD, BATCH_ROWS = 32, 3073, 10_000


def read_cifar(path: Path) -> Data:
    """Read the official archive, or the folder that it unpacks to."""
    if path.is_dir():
        contents = {name: (path / name).read_bytes() for name in _FILES}
    else:
        with tarfile.open(path, "r|gz") as archive:
            streams = ((Path(own.name).name, archive.extractfile(own)) for own in archive)
            contents = {name: stream.read() for name, stream in streams if stream}
    for name in _FILES:
        if len(contents.get(name, b"")) != BATCH_ROWS * _RECORD:
            raise InputError(f"{name} in {path} does not hold {BATCH_ROWS:,} whole images.")
    records = np.frombuffer(b"".join(contents.pop(name) for name in _FILES), np.uint8).reshape(
        -1, _RECORD
    )
    x = records[:, 1:].reshape(-1, 3, _SIDE, _SIDE).transpose(0, 2, 3, 1).copy()
    y = records[:, 0].astype(int)
    return Data(Split(x[:-BATCH_ROWS], y[:-BATCH_ROWS]), Split(x[-BATCH_ROWS:], y[-BATCH_ROWS:]))
