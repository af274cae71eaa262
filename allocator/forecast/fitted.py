"""A fitted model, and what it learned about its inputs."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from allocator.forecast.models import Fit, Forecaster

_ROWS = 256  # on which effects are measured


@dataclass(frozen=True)
class FittedModel:
    """It reads inputs in their standard deviations, and predicts departures from the prior in each asset's."""

    fitted_on: pd.Timestamp
    _forecaster: Forecaster = field(repr=False)
    _fit: Fit = field(repr=False)
    _dates: pd.DatetimeIndex = field(repr=False)  # of the market

    @cached_property
    def estimator(self) -> Any:
        return self._forecaster.estimator(self._fit)

    @property
    def treated_share(self) -> float:
        """Of a cleaning network's members, those trained to make up for the noise of an earlier era."""
        return getattr(self._fit.estimator, "treated_share_", 0.0)

    @property
    def training_inputs(self) -> pd.DataFrame:
        sample = self._fit.sample
        return pd.DataFrame(sample.inputs, self._dates[sample.times], list(sample.names))

    @cached_property
    def inputs(self) -> pd.DataFrame:
        """By input: the mean `effect` of one standard deviation more, and `relevance`, its share of all effects."""
        sample, context = self._fit.sample, self._forecaster.context
        ends = np.unique(np.linspace(context, len(sample.inputs), _ROWS // context + 1).astype(int))
        rows = sample.inputs[(ends[:, None] - np.arange(context, 0, -1)).ravel()]
        effects = np.array(
            [
                np.ravel(
                    self._forecaster.predict(self._fit.estimator, rows + step)
                    - self._forecaster.predict(self._fit.estimator, rows - step)
                )
                for step in np.eye(rows.shape[1]) / 2
            ]
        )
        sizes = np.abs(effects).mean(axis=1)
        table = pd.DataFrame(
            {"relevance": sizes / max(sizes.sum(), 1e-300), "effect": effects.mean(axis=1)}, sample.names
        )
        excess = getattr(self._fit.estimator, "excess_noise_", np.full((1, len(table)), np.nan))[0]
        return table.assign(noise_level=getattr(self._fit.estimator, "noise_levels_", np.nan), oldest_excess=excess)

    @cached_property
    def corrections(self) -> pd.DataFrame | None:
        """Of a cleaning network, by date and input: the root mean square over the assets, in standard deviations."""
        if not hasattr(self._fit.estimator, "corrections_"):
            return None
        rows = self.training_inputs
        squares = pd.DataFrame(self._fit.estimator.corrections_**2, rows.index, rows.columns)
        return squares.groupby(level=0).mean() ** 0.5
