"""Named data sets, downloaded once, checked, and kept in the user's cache."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from hybridsnn.datasets import backgrounds
from hybridsnn.datasets.cache import fetch, folder_of
from hybridsnn.errors import InputError
from hybridsnn.progress import Progress
from hybridsnn.readers import Data, Split, read
from hybridsnn.readers.amat import read_amat
from hybridsnn.readers.cifar import FOLDER, read_cifar
from hybridsnn.readers.idx import read_idx_pair

MNIST_URL = "https://ossci-datasets.s3.amazonaws.com/mnist/"
MNIST_SHA256 = {
    "train-images-idx3-ubyte.gz": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",  # noqa: E501
    "train-labels-idx1-ubyte.gz": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",  # noqa: E501
    "t10k-images-idx3-ubyte.gz": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
    "t10k-labels-idx1-ubyte.gz": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
}
CIFAR_URL = "https://www.cs.toronto.edu/~kriz/"
CIFAR_SHA256 = {
    "cifar-10-binary.tar.gz": "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
}
# The sets of Larochelle et al. (2007): the stem of their files, and what stands in for them.
_NOISY = {
    "mnist-bg": ("mnist_background_images", backgrounds.photographs),
    "mnist-bg-rand": ("mnist_background_random", backgrounds.static),
}


def _mnist(say: Progress) -> Data:
    folder = fetch("mnist", MNIST_URL, MNIST_SHA256, say)
    return Data(*(read_idx_pair(folder / file) for file in MNIST_SHA256 if "images" in file))


def _digits(say: Progress) -> Data:
    """scikit-learn's 1,797 images of 8x8 pixels, with every fifth kept for testing."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    x, is_test = digits.images.astype(np.uint8), np.arange(len(digits.target)) % 5 == 0
    return Data(*(Split(x[rows], digits.target[rows]) for rows in (~is_test, is_test)))


def _cifar10(say: Progress) -> Data:
    if (unpacked := folder_of("cifar10") / FOLDER).is_dir():
        return read_cifar(unpacked)
    return read_cifar(fetch("cifar10", CIFAR_URL, CIFAR_SHA256, say) / next(iter(CIFAR_SHA256)))


def _originals(name: str) -> list[Path]:
    """Return both original files of a noisy set, or none if the user has none."""
    paths = [folder_of(name) / f"{_NOISY[name][0]}_{part}.amat" for part in ("train", "test")]
    missing = [path for path in paths if not path.exists()]
    if len(missing) == 1:
        raise InputError(f"{missing[0]} is missing. Add it, or remove the other .amat file.")
    return [] if missing else paths


def _noisy(name: str, say: Progress) -> Data:
    if paths := _originals(name):
        # The file called "test" is the larger, and Xu et al. train on it.
        return Data(*sorted(map(read_amat, paths), key=lambda split: -len(split.x)))
    say(f"{name} is regenerated, as the original .amat files are not in {folder_of(name)}")
    return backgrounds.behind(_mnist(say), _NOISY[name][1])


def title(source: str) -> str:
    """Return a set's name as it must stand beside any figure measured on it."""
    return f"{source} (regenerated)" if source in _NOISY and not _originals(source) else source


NAMED: dict[str, Callable[[Progress], Data]] = {
    "digits": _digits,
    "mnist": _mnist,
    **{name: partial(_noisy, name) for name in _NOISY},
    "cifar10": _cifar10,
}


def load_data(source: str | Path, verbose: bool = False) -> Data:
    """Return a named set, or the contents of a file or folder.

    A name wins over a file of the same name, which can be given as "./mnist".
    """
    if isinstance(source, str) and source in NAMED:
        return NAMED[source](Progress(verbose))
    if not Path(source).exists():
        raise InputError(f"{source} is not a file, a folder or a known set ({', '.join(NAMED)}).")
    return read(Path(source))
