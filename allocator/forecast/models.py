"""`Forecaster`: how any model is fitted to scaled rows, whatever their targets stand for."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from allocator.errors import InputError, TrainingError
from allocator.forecast.cleaning.settings import CleaningSettings
from allocator.forecast.folds import purged_folds
from allocator.forecast.scaling import LIMIT
from allocator.forecast.threads import cores, in_threads
from allocator.forecast.vgbp.settings import IN_STRATEGIES, VGBPSettings

_FOLDS = 5
_RIDGE_PENALTIES = np.logspace(-3, 2, 11)  # per row


class Sample(NamedTuple):
    """Training rows in time order, and the rows to forecast."""

    inputs: np.ndarray
    targets: np.ndarray
    times: np.ndarray
    overlap: int  # targets fewer than this apart in time share data
    ahead: np.ndarray  # `Forecaster.context` rows of inputs for each forecast
    names: Sequence[str]  # of the inputs
    seed: int
    validate: bool  # whether `Fit.held_out` is needed
    is_exact: bool = False  # the inputs come from the assets' own prices, so a change in their variance is real


class Fit(NamedTuple):
    sample: Sample
    forecasts: np.ndarray  # (members, forecasts), unshrunk
    held_out: np.ndarray  # (2, rows): each training row's forecast from the other rows, and their mean target
    estimator: Any = None


class Forecaster:
    """A model writes `train`, and gets purged validation from here; or `fit`, if it validates itself."""

    context = 1  # consecutive rows of inputs that one forecast reads

    def __init__(self, model: Any, network: dict[str, Any]) -> None:
        """From `forecast.model` and `forecast.network`."""
        if network:
            raise InputError(f"the model {model} has no network to set.")
        self.model = model

    def fit_many(self, samples: Sequence[Sample], jobs: int) -> Iterator[Fit]:
        """The fits in order, on `jobs` threads. A sample may be built only when it is asked for."""
        each = max(cores(jobs) // max(len(samples), 1), 1)
        return in_threads(lambda place: self.fit(samples[place], each), range(len(samples)), jobs)

    def fit(self, sample: Sample, jobs: int) -> Fit:
        estimator = self.train(sample, np.ones(len(sample.targets), dtype=bool))
        forecasts = np.ravel(self.predict(estimator, sample.ahead))
        if not np.isfinite(forecasts).all():
            raise TrainingError(f"{self.model} forecast {forecasts[~np.isfinite(forecasts)][0]}.")
        return Fit(sample, forecasts[None], self.held_out(sample), estimator)

    def train(self, sample: Sample, rows: np.ndarray) -> Any:
        """Something with `predict`, which has learned from the rows that the mask picks."""
        raise NotImplementedError

    def predict(self, estimator: Any, ahead: np.ndarray) -> np.ndarray:
        if self.context == 1:
            return estimator.predict(ahead)
        return np.array([estimator.predict(recent)[-1] for recent in np.split(ahead, len(ahead) // self.context)])

    def estimator(self, fit: Fit) -> Any:
        """What users get of a fit."""
        return fit.estimator

    def held_out(self, sample: Sample) -> np.ndarray:
        if not sample.validate:
            return np.full((2, len(sample.targets)), np.nan)
        folds = purged_folds(sample.times, sample.overlap, _FOLDS)
        forecasts = np.transpose([np.ravel(self.train(sample, rows).predict(sample.inputs)) for rows in folds.trains.T])
        return np.stack([forecasts[folds.held_out], folds.training_means(sample.targets[:, None])[:, 0]])


class NoModel(Forecaster):
    """Leaves every forecast at its baseline."""

    def fit_many(self, samples: Sequence[Sample], jobs: int) -> Iterator[Fit]:
        return iter(())


class Regressor(Forecaster):
    """Any scikit-learn regressor."""

    def train(self, sample: Sample, rows: np.ndarray) -> Any:
        model = self._blank(sample)
        model.fit(sample.inputs[rows], sample.targets[rows])
        return model

    def _blank(self, sample: Sample) -> Any:
        from sklearn.base import clone

        model = clone(self.model)
        unseeded = [key for key, value in model.get_params().items() if key.endswith("random_state") and value is None]
        model.set_params(**dict.fromkeys(unseeded, sample.seed))
        return model


class Networks(Regressor):
    """`CleaningForecaster`, by its rule's name or as an object. Its members hold out rows themselves."""

    def __init__(self, model: Any, network: dict[str, Any]) -> None:
        super().__init__(model, {} if isinstance(model, str) else network)
        settings = CleaningSettings(**network)
        settings.check_validation(shrink=False)
        self.network = settings.stated()

    def fit(self, sample: Sample, jobs: int) -> Fit:
        model = self._trained(sample, slice(None), sample.times, jobs)
        held_out = self.held_out(sample) if np.isnan(model.held_out_).all() else model.held_out_[..., 0]
        return Fit(sample, model.predict_members(sample.ahead), held_out, model)

    def train(self, sample: Sample, rows: np.ndarray) -> Any:
        return self._trained(sample, rows, np.arange(rows.sum()), jobs=1)

    def estimator(self, fit: Fit) -> Any:
        if not isinstance(self.model, str):
            return fit.estimator
        from allocator.forecast.cleaning.estimator import CleaningForecaster

        sample = fit.sample
        options: dict[str, Any] = {"horizon": sample.overlap, "shrink": False, "random_state": sample.seed}
        model = CleaningForecaster(**self._settings(sample).stated(), **options)
        return model.adopt(fit.estimator, sample.inputs, flat_output=True)

    def _trained(self, sample: Sample, rows: np.ndarray | slice, times: np.ndarray, jobs: int) -> Any:
        """By name, the networks need neither torch nor scikit-learn, which take longer to import than they to train."""
        inputs, targets = sample.inputs[rows], sample.targets[rows]
        if not isinstance(self.model, str):
            model = self._blank(sample).set_params(horizon=sample.overlap, shrink=False, n_jobs=jobs)
            return model.fit(inputs, targets, times=times)
        from allocator.forecast.cleaning.fitting import Problem, fit_networks

        problem = Problem(np.ascontiguousarray(inputs, float), targets.astype(float)[:, None], times, sample.overlap)
        return fit_networks(problem, self._settings(sample), sample.seed, jobs)

    def _settings(self, sample: Sample) -> CleaningSettings:
        return CleaningSettings(**{"rule": self.model, "eras": not sample.is_exact, **self.network})


class VGBP(Forecaster):
    def __init__(self, model: Any, network: dict[str, Any]) -> None:
        settings = VGBPSettings(**IN_STRATEGIES | network)
        self.model, self.network, self.context = model, settings.stated(), settings.context

    def train(self, sample: Sample, rows: np.ndarray) -> Any:
        from allocator.forecast.vgbp.estimator import VGBPForecaster

        overlap = max(round(sample.overlap / np.median(np.diff(np.unique(sample.times)))), 1)
        model = VGBPForecaster(**self.network, horizon=overlap, n_jobs=1, random_state=sample.seed)
        targets = np.where(rows, np.clip(sample.targets, -LIMIT, LIMIT), np.nan)  # other rows still feed the taps
        return model.fit(sample.inputs, targets)


class Linear(NamedTuple):
    intercept_: float
    coef_: np.ndarray

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return self.intercept_ + np.asarray(inputs) @ self.coef_


class Ridge(Forecaster):
    """With the penalty chosen on purged folds; one decomposition serves all penalties."""

    def fit(self, sample: Sample, jobs: int) -> Fit:
        inputs, targets = sample.inputs, sample.targets

        def by_penalty(rows: np.ndarray | slice, new: np.ndarray) -> np.ndarray:
            center, mean = inputs[rows].mean(axis=0), targets[rows].mean()
            x = inputs[rows] - center
            values, vectors = np.linalg.eigh(x.T @ x)
            slopes = vectors @ ((targets[rows] @ x @ vectors)[:, None] / (values[:, None] + len(x) * _RIDGE_PENALTIES))
            return mean + (new - center) @ slopes

        folds = purged_folds(sample.times, sample.overlap, _FOLDS)
        forecasts = np.empty((len(targets), len(_RIDGE_PENALTIES)))
        for trains, tests in zip(folds.trains.T, folds.held_out.T, strict=True):
            forecasts[tests] = by_penalty(trains, inputs[tests])
        best = np.argmin(((forecasts - targets[:, None]) ** 2).sum(axis=0))
        held_out = np.stack([forecasts[:, best], folds.training_means(targets[:, None])[:, 0]])
        at_zero, *at_ones = by_penalty(slice(None), np.eye(inputs.shape[1] + 1, inputs.shape[1], -1))[:, best]
        model = Linear(at_zero, np.array(at_ones) - at_zero)
        return Fit(sample, model.predict(sample.ahead)[None], held_out, model)
