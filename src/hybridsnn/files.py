"""Writing a file so that a failure leaves the old one whole."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from hybridsnn.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def _draft(path: PathLike) -> Iterator[tuple[BinaryIO, Path]]:
    """Yield a new file beside the target, and the target. The draft is gone afterwards."""
    target = Path(os.path.realpath(path))
    draft = target.parent / f".{uuid.uuid4().hex}.part"
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"Cannot write {path}: it is not a regular file.")
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"Cannot write {path}: it is read-only.")
        stream = draft.open("xb")
        try:
            with stream:
                yield stream, target
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise type(error)(error.errno, f"Cannot write {path}: {error.strerror}") from error


def check_writable(path: PathLike) -> None:
    """Fail now, in the way that `write_atomically` would, without touching the file."""
    with _draft(path):
        pass


def write_atomically(path: PathLike, content: bytes) -> None:
    """Replace the file with `content` entirely or not at all."""
    with _draft(path) as (stream, target):
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())
        stream.close()
        if target.exists():
            shutil.copymode(target, stream.name)
        Path(stream.name).replace(target)
