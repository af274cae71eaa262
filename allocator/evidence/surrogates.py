"""Markets in which nothing can be predicted, made from a real one.

One random sign per date multiplies every asset's demeaned log return over cash, and every series'
innovation. Mean returns, covariances and volatility clusters survive, and any link from past to future
is cut.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from allocator.market import VOLUME, Market

SHUFFLES = 99
ENOUGH = 5  # with so many as good, p would be above 5% however the others came out


def surrogate(market: Market, random: np.random.Generator) -> Market:
    # Changes of period averages are correlated with their neighbours, so rows flip in pairs. A longer block
    # would also keep real skill, and hide it from the test.
    block, rows = 2 if market.averaged.any() else 1, len(market.dates)
    signs = np.repeat(random.choice([-1.0, 1.0], rows + 1), block)[random.integers(block) :][:rows]
    cash = np.log1p(market.cash_returns).cumsum()

    def rebuilt(name: str, frame: pd.DataFrame) -> pd.DataFrame:
        if name == "price":
            return np.exp(_flipped_walks(np.log(frame).sub(cash, axis=0), signs).add(cash, axis=0))
        if name == VOLUME:  # which only sets the costs
            return frame
        if frame.isin([0, 1]).sum().sum() == frame.count().sum():  # flags, such as membership, have no innovations
            return frame
        return frame.apply(_flipped_innovations, signs=signs)

    series = market.series.copy()
    for name, values in market.series.items():
        if market.kinds.get(name) == "price":
            series[name] = np.exp(_flipped_walks(np.log(values), signs))
        else:
            series[name] = _flipped_innovations(values, signs)
    return replace(market, fields={name: rebuilt(name, frame) for name, frame in market.fields.items()}, series=series)


def as_good(observed: float, by_luck: np.ndarray) -> np.ndarray:
    """Ties count."""
    return by_luck >= observed - 1e-9


def luck_p_value(observed: float, by_luck: np.ndarray, stopped: bool = False) -> float:
    """(1 + surrogates as good) / (1 + surrogates). If the test `stopped` at the last of them, without the ones."""
    return float((as_good(observed, by_luck).sum() + (not stopped)) / (len(by_luck) + (not stopped)))


def stopping_point(observed: float, by_luck: np.ndarray) -> int | None:
    """Besag and Clifford's sequential test: how many surrogates it took until ENOUGH were as good, if they were."""
    places = np.flatnonzero(as_good(observed, by_luck))
    return int(places[ENOUGH - 1]) + 1 if len(places) >= ENOUGH else None


def _flipped_walks(levels: pd.DataFrame | pd.Series, signs: np.ndarray) -> pd.DataFrame | pd.Series:
    steps = levels.ffill().diff().where(levels.notna())
    flipped = (steps - steps.mean()).mul(signs, axis=0) + steps.mean()
    return (flipped.fillna(0).cumsum() + levels.bfill().iloc[0]).where(levels.notna())


def _flipped_innovations(values: pd.Series, signs: np.ndarray) -> pd.Series:
    """The series as a first-order autoregression, so that it stays as persistent as it was."""
    from scipy.signal import lfilter

    known = values.notna().to_numpy()
    x = values.to_numpy()[known]
    if len(x) < 3 or not x[:-1].std():
        return values
    memory = np.clip(np.cov(x[1:], x[:-1])[0, 1] / x[:-1].var(ddof=1), -1, 1)
    shocks = x[1:] - memory * x[:-1]
    shocks = shocks.mean() + signs[known][1:] * (shocks - shocks.mean())
    return pd.Series(lfilter([1], [1, -memory], np.r_[x[0], shocks]), values.index[known]).reindex(values.index)
