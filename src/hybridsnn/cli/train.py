"""`train`."""

from __future__ import annotations

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hybridsnn.arrays import Array
from hybridsnn.cli.summary import count, labelled, measure, show
from hybridsnn.cli.text import printable
from hybridsnn.datasets import load_data
from hybridsnn.encoders import CNNEncoder, Encoder
from hybridsnn.errors import InputError
from hybridsnn.estimators import CovDenseSNNClassifier, HybridSNNClassifier
from hybridsnn.inputs import check_input, choose_kind
from hybridsnn.modelfile import check_output
from hybridsnn.options import Options, auto_unit, resolve
from hybridsnn.progress import Progress
from hybridsnn.recipes import recipe
from hybridsnn.units import Unit

_COSTED_ROWS = 10_000


def run(
    source: str,
    test_source: str | None,
    unlabelled_source: str | None,
    output: Path | None,
    recipe_name: str | None,
    settings: dict[str, Any],
    as_json: bool,
) -> None:
    """Train, save and report. The output path and the test rows are checked before training."""
    verbose = settings["verbose"]
    if output:
        check_output(output)
    data = load_data(source, verbose)
    x, y = labelled(data.train, source)
    estimator = _estimator(recipe_name, settings, x)
    test = load_data(test_source, verbose).held_out if test_source else data.test
    if test:
        _check_test(
            labelled(test, test_source or f"The test part of {source}")[0], x, estimator.input_kind
        )

    more: dict[str, Any] = {}
    if unlabelled_source:
        if not isinstance(estimator, CovDenseSNNClassifier):
            raise InputError("--unlabelled needs --unit stdp, or the recipe covdense or un-stdp.")
        more["X_unlabelled"] = load_data(unlabelled_source, verbose).train.x

    say, began = Progress(verbose), time.perf_counter()
    estimator.fit(x, y, **more)
    seconds, model = time.perf_counter() - began, estimator.model_
    if output:
        estimator.save(output)
    say(f"saved {printable(str(output))}" if output else "not saved: give -o FILE to keep a model")
    if test:
        figures = measure(model, test, test_source or source, estimator.n_jobs, estimator.device)
    else:
        some = x[:: -(-len(x) // _COSTED_ROWS)]
        figures = {"accuracy": model.validation_accuracy} | count(
            model, some, estimator.n_jobs, estimator.device
        )[1]
    figures |= {"accuracy_on": "test" if test else "validation", "fit_seconds": seconds}
    show(model, figures, as_json)


def _estimator(recipe_name: str | None, settings: dict[str, Any], x: Array) -> HybridSNNClassifier:
    """`--unit stdp` is `CovDenseSNNClassifier`. Names become settings that options can set."""
    is_stdp = settings.get("unit") == "stdp"
    estimator = CovDenseSNNClassifier() if is_stdp else HybridSNNClassifier()
    estimator = recipe(recipe_name) if recipe_name else estimator
    plain = {name: value for name, value in settings.items() if "__" not in name}
    options = Options(**estimator.get_params(deep=False) | plain)
    unit, encoder = (
        resolve("unit", options.unit, Unit),
        resolve("encoder", options.encoder, Encoder),
    )
    if "encoder__augment" in settings:
        encoder = encoder or CNNEncoder()
        if not isinstance(encoder, CNNEncoder):
            raise InputError("--noise needs the cnn encoder.")
    if "unit__epochs" in settings and unit is None:
        options = replace(options, encoder=encoder or "auto")
        unit = auto_unit(options, x, np.arange(len(x)), Progress(options.verbose))
    estimator.set_params(**settings | {"unit": unit or "auto", "encoder": encoder or "auto"})
    return estimator


def _check_test(test_x: Array, train_x: Array, input_kind: str) -> None:
    kind = choose_kind(train_x, input_kind)
    compared = slice(1, -1 if kind == "series" else None)
    if test_x.shape[compared] != train_x.shape[compared]:
        raise InputError(
            f"Test rows have shape {test_x.shape[1:]}, but training rows have {train_x.shape[1:]}."
        )
    try:
        check_input(test_x, kind)
    except InputError as error:
        raise InputError(f"In the test rows, {error}") from error
