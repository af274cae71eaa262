"""What is to be forecast, and the scaled rows that each fit gets of it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from allocator.forecast.history import History
from allocator.forecast.inputs import Inputs
from allocator.forecast.models import Sample
from allocator.forecast.scaling import Scaling
from allocator.forecast.settings import ForecastSettings

MOST_ROWS = 20_000  # of one fit; a larger pool of assets and dates is sampled


class Target(NamedTuple):
    """Models learn the outcomes' departure from the baseline."""

    history: History
    # From the row of a fit and some rows: the baseline and its standard error, each as (rows, assets).
    baseline: Callable[[int, np.ndarray], np.ndarray]
    inputs: Callable[[np.ndarray], Inputs]  # on some rows
    # Whether the baseline is worth holding in itself. A shrunk model then leaves the mean level to it, and needs
    # stronger evidence to depart from it.
    trusted: bool = False


class Job(NamedTuple):
    """One fit of one model."""

    group: str
    assets: np.ndarray
    block: slice  # of the decisions; the fit is made on the first
    scale: np.ndarray  # of each asset's outcomes


class Samples(Sequence[Sample]):
    """A sample for each job, built when it is asked for. Each asset is scaled by its own training window."""

    def __init__(
        self, target: Target, decisions: np.ndarray, jobs: list[Job], settings: ForecastSettings, seed: int
    ) -> None:
        self.target, self.decisions, self.jobs, self.seed = target, decisions, jobs, seed
        self.validate, history = settings.shrink, target.history
        # Origins a quarter of the horizon apart hold nearly all that daily ones do.
        self.stride = max(history.horizon // 4, 1) if history.market.frequency == "daily" else 1
        # The rows that each forecast reads, a stride apart like the training rows.
        self.read = np.maximum(decisions[:, None] - self.stride * np.arange(settings.forecaster.context)[::-1], 0)

    @cached_property
    def inputs(self) -> Inputs:
        """Not built for a baseline without a model, which asks for no sample."""
        return self.target.inputs(np.union1d(np.arange(0, self.decisions[-1], self.stride), self.read))

    def __len__(self) -> int:
        return len(self.jobs)

    def __getitem__(self, place: Any) -> Any:
        _, assets, block, scale = self.jobs[place]
        history, fitted_on = self.target.history, self.decisions[block.start]
        window = history.origins(fitted_on)
        origins = np.arange(-(-window.start // self.stride) * self.stride, window.stop, self.stride)
        baseline = self.target.baseline(fitted_on, origins)[0]
        targets = (history.outcomes[np.ix_(origins, assets)] - baseline[:, assets]) / scale
        # An asset's rows from before it joined the universe are those of one that was going to succeed.
        row, asset = np.nonzero(~np.isnan(targets) & history.market.members[np.ix_(origins, assets)])
        random = np.random.default_rng([self.seed, fitted_on])
        if len(row) > MOST_ROWS:
            kept = np.sort(random.choice(len(row), MOST_ROWS, replace=False))
            row, asset = row[kept], asset[kept]

        table = self.inputs.at(origins, assets)
        scaling = self._scaling(table, row, asset, len(assets))
        inputs = self._long(scaling.apply(table), row, asset, len(assets))
        useful = np.flatnonzero(inputs.any(axis=0) | ~inputs.any())
        table = scaling.apply(self.inputs.at(self.read[block].ravel(), assets))
        ahead = self._long(table, *np.divmod(np.arange(len(table) * len(assets)), len(assets)), len(assets))
        known = inputs[:, useful], targets[row, asset], origins[row], history.horizon
        names = [self.inputs.names[column] for column in useful]
        is_exact = not (self.inputs.signals or self.inputs.shared.size)
        return Sample(*known, ahead[:, useful], names, int(random.integers(2**31)), self.validate, is_exact)

    def _scaling(self, table: np.ndarray, row: np.ndarray, asset: np.ndarray, assets: int) -> Scaling:
        """A signal has one scale for all assets, so that their differences survive."""
        scaling, width = Scaling.fit(table), self.inputs.own.shape[2]
        for place in range(width - self.inputs.signals, width):
            pooled = Scaling.fit(table[row, asset * width + place][:, None])
            for each, shared in zip(scaling, pooled, strict=True):
                each[place : assets * width : width] = shared
        return scaling

    def _long(self, table: np.ndarray, row: np.ndarray, asset: np.ndarray, assets: int) -> np.ndarray:
        """One row for each pair of a row of `Inputs.at` and an asset."""
        width = self.inputs.own.shape[2]
        own = table[row[:, None], asset[:, None] * width + np.arange(width)]
        return np.hstack([own, table[row, assets * width :]])
