"""The folder in which named sets are kept, and downloading into it."""

from __future__ import annotations

import os
from pathlib import Path

from hybridsnn.errors import InputError
from hybridsnn.progress import Progress


def folder_of(name: str) -> Path:
    """Return where a set's files belong. It may not exist yet."""
    import pooch

    return Path(os.environ.get("HYBRIDSNN_DATA") or pooch.os_cache("hybridsnn")).expanduser() / name


def fetch(name: str, url: str, checksums: dict[str, str], say: Progress) -> Path:
    """Return the set's folder, once each file is there and has its checksum."""
    import pooch

    folder = folder_of(name)
    for file, checksum in checksums.items():
        path = folder / file
        if path.exists():
            # It may have been put there by hand, so it is not ours to replace.
            if pooch.file_hash(str(path)) != checksum:
                raise InputError(f"{path} is not the official file. Remove it to download again.")
            continue
        say(f"downloading {url}{file}")
        try:
            pooch.create(folder, url, registry=checksums).fetch(file)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Could not download {url}{file} ({error}). You can put the file in {folder}."
            ) from error
    return folder
