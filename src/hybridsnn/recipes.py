"""The papers' models, as settings of the one estimator."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from hybridsnn.encoders import (
    BinaryEncoder,
    CNNEncoder,
    CSNNEncoder,
    Encoder,
    GaborEncoder,
    LevelEncoder,
)
from hybridsnn.errors import check_choice
from hybridsnn.estimators import CovDenseSNNClassifier, HybridSNNClassifier
from hybridsnn.growth.samme import SAMME
from hybridsnn.units import STDP, ConvLIF, Mostafa, Tempotron, Unit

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


def _c_hybrid() -> dict[str, Any]:
    return _m_hybrid() | {
        "unit": ConvLIF("lee"),
        "encoder": LevelEncoder(),
        "augment": True,
        "max_rounds": 7,
    }


def _one_node(unit: Unit, encoder: Encoder) -> dict[str, Any]:
    return _PAPER | {
        "unit": unit,
        "encoder": encoder,
        "validation_fraction": 0,
        "max_rounds": 1,
        "cache_size": 0,
    }


def _published_stdp(rule: str, **others: Any) -> STDP:
    return STDP(
        rule=rule,
        inhibition=17,
        learning_rate=1,
        max_weight=1,
        anneal=False,
        threshold_step=0.05,
        target_spikes=None,
        input_rate=6500,
        equalise=False,
        readout="labels",
        **others,
    )


def _covdense() -> dict[str, Any]:
    encoder = CNNEncoder("6C6-12C5-24C5-P", optimiser="sgd", augment="off")
    return _one_node(_published_stdp("pair"), encoder)


RECIPES: dict[str, Callable[[], dict[str, Any]]] = {
    "t-hybrid": _t_hybrid,
    "t-adaboost": lambda: _t_hybrid() | {"topology": "flat"},
    "m-hybrid": _m_hybrid,
    "c-hybrid": _c_hybrid,
    "covdense": _covdense,
    "un-stdp": lambda: _one_node(
        _published_stdp("triplet", neurons=400, epochs="long"), LevelEncoder()
    ),
    "csnn": lambda: _one_node(Tempotron(group=30), CSNNEncoder(epochs="auto")),
    "s1c1": lambda: _one_node(Tempotron(group=30), GaborEncoder()),
}


def recipe(name: str, **changes: Any) -> HybridSNNClassifier:
    """Return an unfitted estimator with a paper's settings, then `set_params(**changes)`."""
    check_choice("recipe", name, RECIPES)
    settings = RECIPES[name]()
    kind = CovDenseSNNClassifier if isinstance(settings["unit"], STDP) else HybridSNNClassifier
    estimator = kind(**settings)
    estimator.set_params(**changes)
    return estimator
