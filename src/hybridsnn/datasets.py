"""Named data sets, downloaded once, checked, and kept in the user's cache."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from hybridsnn.errors import InputError
from hybridsnn.progress import Progress
from hybridsnn.readers import Data, Split, read
from hybridsnn.readers.idx import read_idx_pair

MNIST_URL = "https://ossci-datasets.s3.amazonaws.com/mnist/"
MNIST_SHA256 = {
    "train-images-idx3-ubyte.gz": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",  # noqa: E501
    "train-labels-idx1-ubyte.gz": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",  # noqa: E501
    "t10k-images-idx3-ubyte.gz": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
    "t10k-labels-idx1-ubyte.gz": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
}


def _fetch(name: str, url: str, checksums: dict[str, str], say: Progress) -> Path:
    """Return the set's folder, once each file is there and has its checksum."""
    import pooch

    folder = (
        Path(os.environ.get("HYBRIDSNN_DATA") or pooch.os_cache("hybridsnn")).expanduser() / name
    )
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


def _mnist(say: Progress) -> Data:
    folder = _fetch("mnist", MNIST_URL, MNIST_SHA256, say)
    return Data(*(read_idx_pair(folder / file) for file in MNIST_SHA256 if "images" in file))


def _digits(say: Progress) -> Data:
    """scikit-learn's 1,797 images of 8x8 pixels, with every fifth kept for testing."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    x, is_test = digits.images.astype(np.uint8), np.arange(len(digits.target)) % 5 == 0
    return Data(*(Split(x[rows], digits.target[rows]) for rows in (~is_test, is_test)))


NAMED: dict[str, Callable[[Progress], Data]] = {"digits": _digits, "mnist": _mnist}


def load_data(source: str | Path, verbose: bool = False) -> Data:
    """Return a named set, or the contents of a file or folder.

    A name wins over a file of the same name, which can be given as "./mnist".
    """
    if isinstance(source, str) and source in NAMED:
        return NAMED[source](Progress(verbose))
    if not Path(source).exists():
        raise InputError(f"{source} is not a file, a folder or a known set ({', '.join(NAMED)}).")
    return read(Path(source))
