"""`VGBPForecaster`: one series in, single-step and iterated forecasts out."""

import numbers
import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.utils.validation import check_is_fitted, validate_data

from allocator.errors import InputError
from allocator.forecast.folds import check_horizon
from allocator.forecast.neural import StoredEstimator, one_thread
from allocator.forecast.threads import generators, one_blas_thread
from allocator.forecast.vgbp.bounds import Bounds
from allocator.forecast.vgbp.committee import Committee, is_noisy
from allocator.forecast.vgbp.network import RecurrentFIR, Shape, averaged
from allocator.forecast.vgbp.search import HISTORY
from allocator.forecast.vgbp.settings import MOST_WEIGHTS, VGBPSettings

_DEFAULT = VGBPSettings()
_SPREAD = 0.5  # the standard deviation that data is scaled to
_MOST_HELD = 0.1  # the share of the steps of a loop that may be held at its bounds without a warning
_FEWEST_PATTERNS = 5


@dataclass(repr=False, eq=False)
class VGBPForecaster(StoredEstimator):
    """Recurrent FIR networks trained under constraints, for a series of one or several columns.

    Parameters
    ----------
    lags, hidden, feedback, output_taps : the shape of the largest network; see `RecurrentFIR`. By default it has
        24 hidden units, and 24 lags divided among the columns; without growing, 12 and 8.
    linear : the input taps also reach the outputs directly.
    grow : try networks from a linear one up to that shape; if off, only that shape.
    members : at most so many networks are averaged, by the errors to expect of them: 16 by default.
    search : "levenberg_marquardt"; "published" for the slides' first-order search; "backprop" for plain descent.
        The last two train the stated shape as the slides draw it, and by default keep one network.
    steps, restarts : of one start, and the starts of the best shapes; by default set from the size of the problem.
    guidance : raise the multipliers of violated constraints.
    relax : start with loose constraints and tighten them; by default only in the published search.
    windows, window_steps : the validation windows inside the training span.
    root : work on square roots. By default the second-order search does for a series that is never negative
        and skewed to the right, like counts or intensities, whose peaks would saturate the tanh units.
    temperature : α of eq. 7.
    horizon : how many consecutive targets overlap, when `fit` is given targets of their own.
    n_jobs : threads for the starts. The result does not depend on it.

    Attributes
    ----------
    module_ : the members' weighted mean as one `RecurrentFIR`, in the data's units.
    members_ : a row for each member: its lags, its hidden units and its share.
    feature_names_in_ : the columns of a frame given to `fit`. Later frames must have the same, in that order.
    n_weights_, lags_ : the weights of all members, and how many items one forecast reads.
    history_ : the best member's, a row per block of up to 50 steps; `history()` labels it.
    """

    lags: int | None = None
    hidden: int | None = None
    feedback: int = _DEFAULT.feedback
    _: KW_ONLY
    output_taps: int = _DEFAULT.output_taps
    linear: bool = _DEFAULT.linear
    grow: bool = _DEFAULT.grow
    members: int | None = None
    search: str = _DEFAULT.search
    steps: int | None = None
    restarts: int | None = None
    guidance: bool = _DEFAULT.guidance
    relax: bool | None = None
    windows: int | None = None
    window_steps: int | None = None
    root: bool | None = None
    temperature: float = _DEFAULT.temperature
    horizon: int = 1
    n_jobs: int | None = None
    random_state: Any = None

    def fit(self, series: Any, y: Any = None) -> Self:
        """Learn each item from the ones before it or, given `y`, learn y[t] from `series` up to t.

        With `y` the validation constraints are single-step, and a row whose target is NaN is not trained on.
        """
        settings = VGBPSettings(**{name: getattr(self, name) for name in VGBPSettings.model_fields})
        check_horizon(self.horizon)
        inputs = _columns(series)
        self._validate_feature_names(series, inputs, reset=True)
        inputs, targets = (inputs[:-1], inputs[1:]) if y is None else (inputs, _columns(y, "y", gaps=True))
        if len(inputs) != len(targets):
            raise InputError(f"series has {len(inputs)} rows and y has {len(targets)}, but they must match.")
        largest = _largest_shape(inputs, targets, settings)
        self.n_features_in_, self.n_outputs_, self.autoregressive_ = inputs.shape[1], targets.shape[1], y is None
        self.root_ = y is None and _wants_root(np.vstack([inputs[:1], targets]), settings)
        self.range_, self.margin_, self.growth_, self.floor_ = Bounds.of(targets, self.root_)
        if self.root_:
            inputs, targets = np.sqrt(inputs), np.sqrt(targets)
        scalings = [np.stack([np.nanmean(v, axis=0), np.nanstd(v, axis=0) / _SPREAD]) for v in (inputs, targets)]
        for scaling in scalings:
            scaling[1, scaling[1] <= 1e-12 * np.abs(scaling[0])] = 1e-12 if y is None else 1.0
        (x_mean, x_scale), (y_mean, y_scale) = scalings = [scalings[1]] * 2 if y is None else scalings
        scaled = (inputs - x_mean) / x_scale, (targets - y_mean) / y_scale
        random = generators(self.random_state, 1)[0]
        with one_blas_thread():
            members, shares = Committee(largest, *scaled, settings, y is None, self.horizon, random, self.n_jobs).run()
        networks = [(member.shape, member.search.point.weights) for member in members]
        shape, weights = averaged(networks, shares, settings.lags or 1)
        self.shape_: list[Any] = list(shape)
        self.n_weights_ = sum(member.shape.size for member in members)
        self.members_ = np.array([(m.shape.lags, m.shape.hidden, s) for m, s in zip(members, shares, strict=True)])
        self.module_, self.history_ = self._blank_module(), np.array(members[0].search.history)
        self.module_.weights.data = torch.tensor(weights)
        self.module_.input_scaling, self.module_.output_scaling = map(torch.tensor, scalings)
        self.lift_ = np.zeros(self.n_outputs_)
        if self.root_ and is_noisy(members):  # the square of a mean root falls short of the mean by the root's variance
            self.lift_ = np.nanvar(np.sqrt(self._run(inputs**2)) - targets, axis=0)
        return self

    @property
    def lags_(self) -> int:
        """How many items one forecast reads."""
        return self.module_.shape.lags

    def predict_steps(self, series: Any) -> Any:
        """Open loop: item t from the items before t, and NaN where they are too few. Shaped like `series`."""
        values = self._series(series, True)
        forecasts = np.full(values.shape, np.nan)
        if len(values) > self.lags_:
            forecasts[1:] = self._run(values[:-1])
        if isinstance(series, pd.Series):
            return pd.Series(forecasts[:, 0], series.index, name=series.name)
        if isinstance(series, pd.DataFrame):
            return pd.DataFrame(forecasts, series.index, series.columns)
        return forecasts.reshape(np.shape(series))

    def forecast(self, series: Any, steps: int = 100) -> np.ndarray:
        """Closed loop: the `steps` items that follow the end of `series`, each from the forecasts before it.

        They are held near the range of the training span and of `series`, which widens as it did lately.
        """
        values = self._series(series, True)
        if len(values) < self.lags_ or not isinstance(steps, numbers.Integral) or not 1 <= steps <= 1_000_000:
            raise InputError(
                f"forecast needs {self.lags_} items or more, and a whole number of steps from 1 to 1,000,000."
            )
        bounds = Bounds(self.range_, self.margin_, self.growth_, self.floor_)
        limits = bounds.ahead(values, steps)
        forecasts = self._run(values, steps - 1, torch.tensor(limits))[-steps:]
        held = bounds.held(forecasts - self.lift_, limits)
        if len(held) > _MOST_HELD * steps:
            warnings.warn(
                f"From step {held[0] + 1} on, {len(held)} of {steps} forecasts were held at the edge of the values "
                "seen, and are not to be trusted. Forecast fewer steps, or forecast the changes of the series.",
                RuntimeWarning,
                stacklevel=2,
            )
        return forecasts.reshape(steps, *np.shape(series)[1:])

    def predict(self, X: Any) -> np.ndarray:
        """After `fit(X, y)`: y[t] from the rows up to t, and NaN where they are too few."""
        values = self._series(X, False)
        forecasts = self._run(values) if len(values) >= self.lags_ else np.full((len(values), self.n_outputs_), np.nan)
        return forecasts[:, 0] if self.n_outputs_ == 1 else forecasts

    def history(self) -> pd.DataFrame:
        """By step: training nMSE, largest violation, τ, share of steps accepted and step size."""
        check_is_fitted(self, "module_")
        return pd.DataFrame(self.history_, columns=HISTORY).set_index("step")

    def _series(self, series: Any, autoregressive: bool) -> np.ndarray:
        check_is_fitted(self, "module_")
        if autoregressive != self.autoregressive_:
            raise InputError("After fit(series) use predict_steps or forecast, and after fit(X, y) use predict.")
        values = _columns(series)
        if values.shape[1] != self.n_features_in_:
            raise InputError(
                f"series has {values.shape[1]} columns, but the model was fitted on {self.n_features_in_}."
            )
        if hasattr(self, "feature_names_in_"):
            self._validate_feature_names(series, values, reset=False)
        return values

    def _validate_feature_names(self, series: Any, values: np.ndarray, reset: bool) -> None:
        """Record the column names of `series`, or compare them with those of the fit, as scikit-learn does."""
        validate_data(self, series if np.ndim(series) == 2 else values, reset=reset, skip_check_array=True)

    def _run(self, values: np.ndarray, ahead: int = 0, bounds: torch.Tensor | None = None) -> np.ndarray:
        with torch.no_grad(), one_thread():
            forecasts = self.module_(torch.tensor(values), ahead, bounds).numpy()
        return np.maximum(forecasts, 0) + self.lift_ if self.root_ else forecasts

    def _upgrade(self, state: dict[str, torch.Tensor]) -> None:
        """Format 1 holds one network of the stated shape, whose loop could go a whole range beyond the values seen."""
        self.shape_ = [self.n_features_in_, self.lags, self.hidden, self.feedback, self.output_taps, self.n_outputs_]
        self.linear, self.grow, self.members_ = False, False, np.array([[self.lags, self.hidden, 1.0]])
        self.margin_, self.growth_, self.floor_ = 1.0, np.zeros((2, self.n_outputs_)), np.full(self.n_outputs_, -np.inf)
        self.lift_ = np.zeros(self.n_outputs_)

    def _blank_module(self) -> RecurrentFIR:
        return RecurrentFIR(Shape(*self.shape_), self.root_)


def _largest_shape(inputs: np.ndarray, targets: np.ndarray, settings: VGBPSettings) -> Shape:
    known = np.isfinite(targets).all(axis=1)
    lags = settings.most_lags
    if settings.grows and settings.lags is None:
        lags = max(min(int(known.sum()) // 4, max(lags // inputs.shape[1], 4)), 1)
    if (patterns := known[lags - 1 :].sum()) < _FEWEST_PATTERNS:
        raise InputError(
            f"Too little history: {lags} lags leave {patterns} patterns, but {_FEWEST_PATTERNS} are needed."
        )
    shape = Shape(
        inputs.shape[1], lags, settings.most_hidden, settings.feedback, settings.output_taps, targets.shape[1]
    )
    needed = shape._replace(lags=settings.lags or 1, hidden=settings.hidden or 1) if settings.grows else shape
    if needed.size > MOST_WEIGHTS:
        raise InputError(f"The network has {needed.size:,} weights, but the limit is {MOST_WEIGHTS:,}.")
    linear = settings.linear and settings.second_order and needed._replace(linear=1).size <= MOST_WEIGHTS
    return shape._replace(linear=int(linear))


def _wants_root(series: np.ndarray, settings: VGBPSettings) -> bool:
    if settings.root and series.min() < 0:
        raise InputError(f"root is set, but the series falls to {series.min():g}.")
    if settings.root is not None:
        return settings.root
    skewed = np.mean((series - series.mean(axis=0)) ** 3, axis=0) > 0.5 * series.std(axis=0) ** 3 + 1e-30
    return bool(settings.search == "levenberg_marquardt" and series.min() >= 0 and skewed.all())


def _columns(values: Any, name: str = "series", gaps: bool = False) -> np.ndarray:
    try:
        array = np.array(values, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from None
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(f"{name} has shape {array.shape}, but it must be (steps,) or (steps, columns).")
    array = array.reshape(len(array), -1)
    if len(wrong := np.flatnonzero((np.isinf(array) if gaps else ~np.isfinite(array)).any(axis=1))):
        raise InputError(f"{name} is not a finite number at position {wrong[0]}. Fill or cut out the gap.")
    return array
