"""scikit-learn's contract around the frozen model. No algorithm lives here."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    clone,
)
from sklearn.utils import Tags, TransformerTags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from hybridsnn.arrays import F64, Array
from hybridsnn.cost import Cost
from hybridsnn.encoders import CNNEncoder, Encoder
from hybridsnn.errors import InputError
from hybridsnn.files import PathLike
from hybridsnn.growth.state import Boosting
from hybridsnn.inputs import choose_kind, is_collection, pad_series
from hybridsnn.model import Model, Trace
from hybridsnn.options import Options
from hybridsnn.pruning import prune
from hybridsnn.registry import SETTINGS, Settings
from hybridsnn.training import fit_model
from hybridsnn.units import Unit

# Finite values are checked by the model, whose message says where the bad one is.
_ARRAY_CHECKS: dict[str, Any] = {"allow_nd": True, "ensure_all_finite": False}


class HybridSNNClassifier(ClassifierMixin, BaseEstimator):
    """A boosted tree of small spiking networks that grows its own structure.

    Parameters
    ----------
    unit : "auto", name, Unit or Unit subclass
        The learner in each node. "auto" is "conv-lif" for colour photographs, "lif" for series, and
        otherwise "first-spike".
    encoder : "auto", name, Encoder or Encoder subclass
        How values become spikes. "auto" follows the input kind.
    input_kind : {"auto", "table", "image", "series"}
        With "auto", 2-D is a table, and 4-D, or 3-D that is uint8 or square, is images. Other 3-D
        is series as (rows, channels, time), and so is a list of (channels, time) of unequal length.
    max_rounds : int or None
        The most rounds. Each adds at most one node.
    max_time : float or None
        Seconds for the whole fit, not counting the loading or compiling of kernels. This is the
        only setting under which a seed does not fix the model.
    max_ops : float or None
        The most operations per decision (synaptic operations plus MACs), as a mean over rows like
        the training rows.
    topology : {"tree", "flat"}
        With "flat", every node reads the encoded input.
    early_exit : bool
        Whether a row whose class is already clear skips the remaining nodes.
    boosting : "auto", name or Boosting
        The rule for votes, sample weights and stopping. "auto" is "soft".
    pool_size : int or None
        The most candidates in a round. None tries every source.
    inherit_weights : bool
        Whether a candidate starts from the weights last trained on its source (the paper's warm
        start). Tempotron and Mostafa units use them; FirstSpike nodes differ in shape, and do not.
    cache_size : float
        Megabytes for keeping the spikes that the pool reads, when there is no augmentation.
    augment : "auto" or bool
        Whether to train on warped images. "auto" decides on validation rows.
    validation_fraction : "auto" or float
        The share of rows held out to choose nodes, votes and exits.
    n_jobs : int or None
        Threads. None and -1 use all cores.
    device : {"auto", "cpu", "cuda"}
        Where convolutional nodes train and predict. "auto" takes a GPU if PyTorch finds one, in
        prediction only for large jobs. A fitted model gives the same answers on both.
    random_state : int, RandomState or None
        Fixes the model, whatever `n_jobs` is.
    verbose : "auto" or int
        Whether to print progress to stderr. "auto" does once a fit has taken five seconds.

    Attributes
    ----------
    classes_ : ndarray
    tree_ : Tree
        `tree_.nodes` have `parent` and `weight`; `print(tree_)` draws it.
    model_ : Model
        The frozen encoder, tree and labels.
    input_kind_ : str
    validation_score_ : float or None
        Accuracy on the validation rows. They guided growth, so it is a little optimistic.
    history_ : list of Round
        Every round's candidates. It is not saved in the model file, nor is `augmentation_`.
    augmentation_ : Augmentation or None
    """

    _mark: ClassVar[dict[str, str]] = {}  # tells `load` the class

    def __init__(
        self,
        unit: str | Unit | type[Unit] = "auto",
        *,
        encoder: str | Encoder | type[Encoder] = "auto",
        input_kind: str = "auto",
        max_rounds: int | None = None,
        max_time: float | None = None,
        max_ops: float | None = None,
        topology: str = "tree",
        early_exit: bool = True,
        boosting: str | Boosting = "auto",
        pool_size: int | None = 2,
        inherit_weights: bool = False,
        cache_size: float = 0,
        augment: bool | str = "auto",
        validation_fraction: float | str = "auto",
        n_jobs: int | None = None,
        device: str = "auto",
        random_state: int | np.random.RandomState | None = None,
        verbose: int | str = "auto",
    ) -> None:
        self.unit = unit
        self.encoder = encoder
        self.input_kind = input_kind
        self.max_rounds = max_rounds
        self.max_time = max_time
        self.max_ops = max_ops
        self.topology = topology
        self.early_exit = early_exit
        self.boosting = boosting
        self.pool_size = pool_size
        self.inherit_weights = inherit_weights
        self.cache_size = cache_size
        self.augment = augment
        self.validation_fraction = validation_fraction
        self.n_jobs = n_jobs
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Grow the tree. The validation split divides none of the `groups`."""
        return self._fit(X, y, sample_weight, groups, None)

    def _settle(self, options: Options, X: Array) -> Options:
        """Return the options with whatever this class means by "auto"."""
        return options

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any, unlabelled: Any) -> Self:
        options = Options(**self.get_params(deep=False))
        if is_collection(X):
            if options.input_kind not in ("auto", "series"):
                raise InputError("Only series may differ in shape, or be objects in an array.")
            X, options = pad_series(X), replace(options, input_kind="series")
        # Checking sets attributes, so it is done on a stand-in: a failed fit keeps the old model.
        checked = type(self)()
        rows, labels = validate_data(checked, X, y, **_ARRAY_CHECKS)
        check_classification_targets(labels)
        weights = _check_weights(sample_weight, len(rows))
        if groups is not None:
            groups = _one_per_row("groups", np.asarray(groups), len(rows))
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        if unlabelled is not None:
            unlabelled = validate_data(checked, unlabelled, reset=False, **_ARRAY_CHECKS)
        options = self._settle(options, rows)
        fitted = fit_model(options, rows, labels, weights, groups, seed, unlabelled)
        model, self.history_, self.augmentation_ = fitted
        names = getattr(checked, "feature_names_in_", None)
        return self._adopt(replace(model, feature_names=None if names is None else tuple(names)))

    def _adopt(self, model: Model) -> Self:
        self.model_, self.tree_, self.classes_ = model, model.tree, model.classes
        self.input_kind_, self.validation_score_ = model.input_kind, model.validation_accuracy
        self.n_features_in_ = model.code.input_shape[0]
        self.__dict__.pop("feature_names_in_", None)
        if model.feature_names is not None:
            self.feature_names_in_ = np.array(model.feature_names, object)
        return self

    def _rows(self, X: Any) -> Array:
        model = vars(self).get("model_")
        is_plain = type(X) is np.ndarray and X.dtype.kind in "buif"
        if not (
            model and is_plain and not model.feature_names and X.shape[1:] == model.code.input_shape
        ):
            check_is_fitted(self)
            if self.input_kind_ == "table":
                X = validate_data(self, X, reset=False, **_ARRAY_CHECKS)
            else:
                X = check_array(
                    pad_series(X) if is_collection(X) else X, ensure_2d=False, **_ARRAY_CHECKS
                )
        rows: Array = X
        return rows

    def _trace(self, X: ArrayLike, count: bool = False, staged: bool = False) -> Trace:
        rows = self._rows(X)
        return self.model_.trace(rows, self.n_jobs, device=self.device, count=count, staged=staged)

    def predict(self, X: ArrayLike) -> Array:
        """Return the class of each row."""
        trace = self._trace(X)
        return self.model_.labels(trace)

    def predict_proba(self, X: ArrayLike) -> F64:
        """Return calibrated probabilities, as (rows, classes)."""
        trace = self._trace(X)
        return self.model_.probabilities(trace)

    def staged_predict(self, X: ArrayLike) -> Iterator[Array]:
        """Yield the classes as they stand after each node. The last equals `predict`."""
        trace = self._trace(X, staged=True)
        return self.model_.staged_labels(trace)

    def exit_nodes(self, X: ArrayLike) -> Array:
        """Return the index of the last node that ran for each row."""
        return self._trace(X).exits

    def cost(self, X: ArrayLike) -> Cost:
        """Run the rows, and return the mean work per decision with the model's size."""
        trace = self._trace(X, count=True)
        return self.model_.cost(trace)

    def prune(
        self,
        n_nodes: int | None = None,
        *,
        keep_ancestors: bool = False,
        max_parameters: int | None = None,
        max_ops: float | None = None,
        X: ArrayLike | None = None,
    ) -> Self:
        """Return a new model with fewer nodes. Nothing is retrained.

        `n_nodes` is the paper's rule: keep that many of the largest votes, then drop any whose
        ancestor is gone, or with `keep_ancestors` keep those ancestors without a vote.

        `max_parameters` and `max_ops` keep as many nodes as fit. Operations are the mean on the
        rows `X`, or without them the worst case.
        """
        check_is_fitted(self)
        rows = None if X is None else self._rows(X)
        pruned = prune(self.model_, n_nodes, keep_ancestors, max_parameters, max_ops, rows)
        twin: Self = clone(self)
        return twin._adopt(pruned)

    def save(self, path: PathLike) -> None:
        """Write the model file. If that fails, an older file at `path` stays whole."""
        from hybridsnn.modelfile import save_model

        check_is_fitted(self)
        plain = {name: _to_plain(value) for name, value in self.get_params(deep=False).items()}
        # These describe a run on some machine, and would make equal models' files differ.
        kept = plain.keys() - {"n_jobs", "device", "verbose"}
        parameters = {k: v for k, v in plain.items() if k in kept and v is not ...}
        save_model(path, self.model_, parameters | self._mark)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


class CovDenseSNNClassifier(ClassNamePrefixFeaturesOutMixin, TransformerMixin, HybridSNNClassifier):
    """Deep CovDenseSNN: a small CNN's features, as Poisson spikes, into an STDP layer.

    It has the parameters and attributes of `HybridSNNClassifier`. Here the unit "auto" is `STDP()`,
    the encoder "auto" is `CNNEncoder()` for images, and `max_rounds=None` is one layer. More rounds
    boost STDP layers into a tree. Training the CNN needs PyTorch; predicting does not.
    """

    _mark: ClassVar[dict[str, str]] = {"": "covdense"}

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        X_unlabelled: ArrayLike | None = None,
    ) -> Self:
        """Train the CNN on X and y, then the STDP layer on X and `X_unlabelled`, and label it."""
        return self._fit(X, y, sample_weight, groups, X_unlabelled)

    def _settle(self, options: Options, X: Array) -> Options:
        encoder, augment = options.encoder, options.augment
        if encoder in ("auto", "cnn") and choose_kind(X, options.input_kind) == "image":
            encoder = CNNEncoder(augment="warp" if augment else "off")
        augment = False if isinstance(encoder, CNNEncoder) else augment  # It has its own setting.
        unit = "stdp" if options.unit == "auto" else options.unit
        rounds = options.max_rounds or 1
        return replace(options, unit=unit, encoder=encoder, augment=augment, max_rounds=rounds)

    def transform(self, X: ArrayLike) -> Array:
        """Return each excitatory neuron's spike count, as (rows, neurons of all nodes)."""
        rows = self._rows(X)
        return self.model_.levels(rows, self.n_jobs)

    @property
    def _n_features_out(self) -> int:
        return sum(own.spikes.layout.n_channels for own in self.model_.dry_run())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=[])
        return tags


def load(path: PathLike) -> HybridSNNClassifier:
    """Return the fitted estimator in a model file. Nothing in the file is run."""
    from hybridsnn.modelfile import load_model

    model, parameters = load_model(path)
    estimator = CovDenseSNNClassifier() if parameters.pop("", None) else HybridSNNClassifier()
    estimator.set_params(**{name: _from_plain(value) for name, value in parameters.items()})
    return estimator._adopt(model)


def _to_plain(value: Any) -> Any:
    """Return a parameter in a form that JSON holds, or `...` if it has none."""
    if isinstance(value, Settings) and value.name:
        settings = {name: _to_plain(own) for name, own in value.get_params().items()}
        if not any(own is ... or isinstance(own, dict) for own in settings.values()):
            return {"": value.name} | settings
    if isinstance(value, np.generic):
        return value.item()
    return value if isinstance(value, bool | int | float | str | None) else ...


def _from_plain(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    settings = dict(value)
    name = settings.pop("")
    # A unit that is not imported is not needed to predict; fitting again would ask for it by name.
    return SETTINGS[name](**settings) if name in SETTINGS else name


def _one_per_row(name: str, values: Array, n_rows: int) -> Array:
    if values.shape != (n_rows,):
        raise InputError(f"{name} has shape {values.shape}, but there are {n_rows} rows.")
    return values


def _check_weights(sample_weight: ArrayLike | None, n_rows: int) -> F64:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = _one_per_row("sample_weight", np.asarray(sample_weight, np.float64), n_rows)
    if not (np.isfinite(weights).all() and weights.min() >= 0):
        raise InputError("sample_weight must be finite and not negative.")
    if not weights.any():
        raise InputError("sample_weight is zero for every row; it needs a non-zero weight.")
    return weights
