"""The papers' models, as settings of the one estimator."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from hybridsnn.encoders import BinaryEncoder, CSNNEncoder
from hybridsnn.errors import check_choice
from hybridsnn.estimators import HybridSNNClassifier
from hybridsnn.growth.samme import SAMME
from hybridsnn.units import Mostafa, Tempotron

_PAPER = {
    "input_kind": "image",
    "pool_size": None,
    "early_exit": False,
    "augment": False,
    "cache_size": 2500,
}


def _t_hybrid() -> dict[str, Any]:
    return _PAPER | {
        "unit": Tempotron(epochs=1),
        "encoder": CSNNEncoder(),
        "boosting": SAMME(gate="no-worse"),
        "inherit_weights": True,
        "validation_fraction": 0.2,
        "max_rounds": 30,
    }


def _m_hybrid() -> dict[str, Any]:
    return _PAPER | {
        "unit": Mostafa(),
        "encoder": BinaryEncoder(),
        "boosting": SAMME(enhancement="e*ln10/m"),
        "validation_fraction": 0,
        "max_rounds": 10,
    }


RECIPES: dict[str, Callable[[], dict[str, Any]]] = {
    "t-hybrid": _t_hybrid,
    "t-adaboost": lambda: _t_hybrid() | {"topology": "flat"},
    "m-hybrid": _m_hybrid,
}


def recipe(name: str, **changes: Any) -> HybridSNNClassifier:
    """Return an unfitted estimator with a paper's settings, then `set_params(**changes)`."""
    check_choice("recipe", name, RECIPES)
    estimator = HybridSNNClassifier(**RECIPES[name]())
    estimator.set_params(**changes)
    return estimator
