"""Small, accurate spiking classifiers that grow their own structure."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hybridsnn.errors import InputError, ModelFileError
    from hybridsnn.estimators import CovDenseSNNClassifier, HybridSNNClassifier, load
    from hybridsnn.growth import SAMME, SoftBoosting
    from hybridsnn.recipes import recipe

__version__ = "0.1.0"
__all__ = [
    "SAMME",
    "CovDenseSNNClassifier",
    "HybridSNNClassifier",
    "InputError",
    "ModelFileError",
    "SoftBoosting",
    "load",
    "recipe",
]

# Names resolve on first use, so that `hybridsnn --help` imports neither Numba nor scikit-learn.
_HOMES = {
    "CovDenseSNNClassifier": "estimators",
    "HybridSNNClassifier": "estimators",
    "InputError": "errors",
    "ModelFileError": "errors",
    "SAMME": "growth",
    "SoftBoosting": "growth",
    "load": "estimators",
    "recipe": "recipes",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hybridsnn' has no attribute {name!r}")
    return getattr(import_module(f"hybridsnn.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_HOMES]
