"""Performance measures, as pure functions. Returns are fractions per period; an undefined measure is NaN.

The functions on returns take a dated Series and read the periods a year from its dates, or any array
together with `periods_per_year`. On irregular dates each period counts by the days that it lasts, and
`periods_per_year` may likewise have a number for each. A 2-D array gives one figure per column. Missing values are
left out.
"""

import bisect
import math
from typing import Any

import numpy as np
import pandas as pd

from allocator import periods
from allocator.errors import InputError
from allocator.frames import floats, on_local_dates
from allocator.periods import Pace, mean_pace

Values = Any  # a Series, a DataFrame, an array or a list

HIGH_CASH_RATE = 0.06  # where no cash rate is given, a verdict must hold at this one as well as at 0

_FLAT = 1e-12  # a standard deviation of returns below this is rounding error


def price_returns(prices: pd.Series) -> pd.Series:
    """Returns from each known price to the next."""
    known = _in_order(prices).dropna(how="all").astype(float)
    if len(wrong := np.argwhere(known.to_numpy() <= 0)):
        price = known.to_numpy()[tuple(wrong[0])]
        raise InputError(f"The price on {known.index[wrong[0][0]]} is {price}, but a price must be positive.")
    return (known / known.ffill().shift() - 1).iloc[1:]


def period_rate(yearly_rate: Values, periods_per_year: Pace) -> Values:
    """The rate per period that compounds to `yearly_rate`."""
    return (1 + yearly_rate) ** (1 / periods_per_year) - 1


def hit_rate(forecast: Values, outcome: Values) -> float:
    """Share of forecasts on the right side. Above 0 is buy, anything else sell; outcomes of 0 are left out."""
    profit = _sided(forecast, outcome)
    return _ratio(np.sum(profit > 0), np.sum(profit != 0))


def realized_potential(forecast: Values, outcome: Values) -> float:
    """The sign rule's summed profit as a share of perfect foresight's."""
    profit = _sided(forecast, outcome)
    return _ratio(profit.sum(), np.abs(profit).sum())


def average_yearly_profit(forecast: Values, outcome: Values, horizon: int, periods_per_year: float) -> float:
    """Zimmermann and Neuneier's "annualized return": no compounding and no costs."""
    profit = _sided(forecast, outcome)
    return _ratio(profit.sum(), len(profit)) * periods_per_year / horizon


def out_of_sample_r2(forecast: Values, outcome: Values, training_mean: Values) -> float:
    """One less the forecast's squared error over that of the mean known at training time."""
    forecast, outcome, mean = _paired(forecast, outcome, training_mean)
    return 1 - _ratio(np.sum((outcome - forecast) ** 2), np.sum((outcome - mean) ** 2))


def nmse(forecast: Values, outcome: Values) -> float:
    """Wah and Qian's eq. 1: the mean squared error over the variance of the outcomes."""
    forecast, outcome = _paired(forecast, outcome)
    return _ratio(np.sum((outcome - forecast) ** 2), len(outcome) and len(outcome) * outcome.var())


def annualized_return(returns: Values, periods_per_year: Pace | None = None) -> Any:
    """Compounded: `growth ** (1 / years) - 1`, and -1 after ruin."""
    values = _known(returns)
    growth = np.prod(np.maximum(1 + values, 0), axis=0)
    return yearly_growth(growth, len(values), mean_pace(_pace(returns, periods_per_year)))


def money_weighted_return(values: pd.Series, flows: pd.Series) -> float:
    """The yearly rate at which the first value and the later flows would have grown to the last value.

    Deposits are positive, and a flow is included in the value of its date. Time is days over 365.25. Of several such
    rates, it is the one nearest to 0.
    """
    values, flows = _in_order(values).dropna(), _in_order(flows).dropna()
    start, end = values.index[[0, -1]]
    flows = flows[(flows.index > start) & (flows.index <= end) & (flows != 0)]
    amounts = np.r_[values.iloc[0], flows.to_numpy(), -values.iloc[-1]]
    days = np.r_[(end - start).days, (end - flows.index).days, 0][amounts != 0]
    amounts = amounts[amounts != 0]
    if not len(days) or days[0] == days[-1]:
        return -1.0 if len(days) and days[0] and amounts.sum() > 0 else math.nan
    ages = (days - days[-1]) / (days[0] - days[-1])

    def is_ahead(growth: float) -> bool:
        """At this log growth from the first amount to the last."""
        return bool(amounts @ np.exp(growth * ages) > 0)

    grid = np.sinh(np.linspace(-7, 7, 281))
    changes = np.flatnonzero(np.diff([is_ahead(growth) for growth in grid]))
    if not len(changes):
        return -1.0 if is_ahead(grid[0]) else math.nan
    low, high = grid[changes[np.abs(grid[changes]).argmin()] :][:2]
    step, side = (high - low) / 2**48, is_ahead(high)
    growth = low + step * bisect.bisect(range(2**48), False, key=lambda count: is_ahead(low + step * count) == side)
    with np.errstate(over="ignore"):
        return float(np.expm1(growth * periods.DAYS_A_YEAR / (days[0] - days[-1])))


def yearly_growth(growth: Values, count: Values, periods_per_year: Values) -> Any:
    """The yearly return that compounds to `growth` in `count` periods."""
    with np.errstate(over="ignore"):
        return _plain(np.where(count > 0, growth ** _ratio(periods_per_year, count) - 1, np.nan))


def drawdowns(returns: Values) -> np.ndarray:
    """Each period's fall from the peak of wealth so far, starting wealth included."""
    wealth = np.cumprod(np.maximum(1 + _known(returns), 0), axis=0)
    return 1 - wealth / np.maximum(np.maximum.accumulate(wealth, axis=0), 1)


def max_drawdown(returns: Values) -> Any:
    """The largest of `drawdowns`, a positive fraction."""
    falls = drawdowns(returns)
    return _plain(falls.max(axis=0)) if len(falls) else math.nan


def volatility(returns: Values, periods_per_year: Pace | None = None) -> Any:
    """Yearly sample standard deviation."""
    pace = _pace(returns, periods_per_year)
    return _plain(_deviation(_known(returns), pace) * np.sqrt(mean_pace(pace)))


def sharpe_ratio(returns: Values, cash_rate: Values = 0.0, periods_per_year: Pace | None = None) -> Any:
    """Yearly mean over standard deviation of returns in excess of `cash_rate`, which is a yearly rate.

    In a Series of rates, the rate known at one date applies to the next return.
    """
    pace = _pace(returns, periods_per_year)
    excess = _excess(returns, cash_rate, pace)
    if len(excess) < 2:
        return math.nan
    return yearly_sharpe(excess.mean(axis=0), _deviation(excess, pace), mean_pace(pace))


def certainty_equivalent(
    returns: Values, risk_aversion: float = 5.0, cash_rate: Values = 0.0, periods_per_year: Pace | None = None
) -> Any:
    """The sure yearly return over `cash_rate` that is worth as much: mean - risk_aversion / 2 × variance."""
    pace = _pace(returns, periods_per_year)
    excess = _excess(returns, cash_rate, pace)
    if len(excess) < 2:
        return math.nan
    return _plain((excess.mean(axis=0) - risk_aversion / 2 * _deviation(excess, pace) ** 2) * mean_pace(pace))


def yearly_sharpe(mean: Values, deviation: Values, periods_per_year: Values) -> Any:
    """The Sharpe ratio from the mean and standard deviation of excess returns per period."""
    return _plain(_ratio(mean, np.where(deviation > _FLAT, deviation, 0)) * np.sqrt(periods_per_year))


def sortino_ratio(returns: Values, cash_rate: Values = 0.0, periods_per_year: Pace | None = None) -> float:
    """Like `sharpe_ratio`, over the root mean square of shortfalls from cash."""
    pace = _pace(returns, periods_per_year)
    excess = _excess(returns, cash_rate, pace)
    if len(excess) < 2:
        return math.nan
    return yearly_sharpe(excess.mean(axis=0), np.sqrt(np.mean(np.minimum(excess, 0) ** 2, axis=0)), mean_pace(pace))


def calmar_ratio(returns: Values, periods_per_year: Pace | None = None) -> float:
    """Annualized return over maximum drawdown."""
    return _ratio(annualized_return(returns, periods_per_year), max_drawdown(returns))


def value_at_risk(returns: Values, level: float = 0.95) -> float:
    """The loss in one period that a share `1 - level` of periods exceeded."""
    values = _known(returns)
    return _plain(0.0 - np.quantile(values, 1 - level, axis=0)) if len(values) else math.nan


def expected_shortfall(returns: Values, level: float = 0.95) -> float:
    """CVaR: the mean loss in the worst share `1 - level` of the periods.

    The period on the boundary counts for its fraction of that share (Acerbi and Tasche, 2002), so that periods with
    equal returns cannot enlarge the tail.
    """
    if not 0 <= level <= 1:
        raise InputError(f"level is {level}, but it must be from 0 to 1, such as 0.95.")
    values = np.sort(_known(returns), axis=0)
    if not len(values):
        return math.nan
    tail_size = max((1 - level) * len(values), 1)
    weights = np.minimum(tail_size - np.arange(math.ceil(tail_size)), 1)
    return _plain(0.0 - weights @ values[: len(weights)] / tail_size)


def alpha_beta(excess: Values, benchmark_excess: Values, periods_per_year: Pace | None = None) -> tuple[float, float]:
    """Regress one Series of returns over cash on another. Alpha is the intercept, compounded to a year."""
    own, other = _paired(excess, benchmark_excess)
    if not _deviation(other) > _FLAT:
        return math.nan, math.nan
    beta = float(np.cov(own, other)[0, 1] / other.var(ddof=1))
    growth = np.maximum(1 + np.mean(own - beta * other), 0)
    return yearly_growth(growth, 1, mean_pace(_pace(excess, periods_per_year))), beta


def worst_drawdowns(returns: pd.Series, count: int = 5) -> pd.DataFrame:
    """The deepest separate falls: depth, and the dates of the first loss, the bottom and the recovery."""
    dates, falls = _in_order(returns).dropna().index, drawdowns(returns)
    edges = np.flatnonzero(np.diff(np.r_[False, falls > _FLAT, False])).reshape(-1, 2)
    bottoms = np.array([start + falls[start:end].argmax() for start, end in edges], dtype=int)
    worst = np.argsort(-falls[bottoms], kind="stable")[:count]
    recovered = pd.Series(dates).reindex(edges[worst, 1]).to_numpy()
    dated = {"start": dates[edges[worst, 0]], "bottom": dates[bottoms[worst]], "recovered": recovered}
    return pd.DataFrame({"depth": falls[bottoms[worst]], **dated})


def high_interest(pace: Pace, count: int) -> np.ndarray:
    """What cash would have earned in each of `count` periods at HIGH_CASH_RATE."""
    return np.zeros(count) + period_rate(HIGH_CASH_RATE, pace)


def may_be_cash(returns: np.ndarray, periods_per_year: Pace) -> Any:
    """Whether returns are so calm that they may be little else than the cash rate."""
    return volatility(returns, periods_per_year) < 0.02


def summary(returns: np.ndarray, cash_returns: np.ndarray | float, periods_per_year: Pace) -> dict[str, float]:
    """The measures that every backtest reports."""
    excess = returns - cash_returns
    return {
        "annualized_return": annualized_return(returns, periods_per_year),
        "max_drawdown": max_drawdown(returns),
        "volatility": volatility(returns, periods_per_year),
        "sharpe_ratio": sharpe_ratio(excess, periods_per_year=periods_per_year),
        "sortino_ratio": sortino_ratio(excess, periods_per_year=periods_per_year),
        "calmar_ratio": calmar_ratio(returns, periods_per_year),
        "value_at_risk": value_at_risk(returns),
        "expected_shortfall": expected_shortfall(returns),
    }


def _pace(returns: Values, given: Pace | None) -> Pace:
    if given is not None:
        return given
    returns = _in_order(returns)
    if not isinstance(getattr(returns, "index", None), pd.DatetimeIndex):
        raise InputError("The returns have no dates. Pass a Series with a DatetimeIndex, or periods_per_year.")
    dates = returns.dropna(how="all").index
    return periods.pace(dates) if len(dates) > 1 else math.nan


def _by_row(values: Values, table: np.ndarray) -> Values:
    """A value for each period, in a shape that applies to every column."""
    return values[:, None] if np.ndim(values) == 1 and table.ndim == 2 else values


def _in_order(returns: Values) -> Values:
    returns = on_local_dates(returns)
    dated = isinstance(getattr(returns, "index", None), pd.DatetimeIndex)
    return returns.sort_index() if dated and not returns.index.is_monotonic_increasing else returns


def _known(returns: Values) -> np.ndarray:
    values = floats(_in_order(returns), "returns")
    missing = np.isnan(values)
    if not missing.any():
        return values
    if values.ndim == 2 and (missing != missing[:, :1]).any():
        raise InputError("The columns of returns have gaps on different rows. Measure one column at a time.")
    return values[~missing.reshape(len(values), -1)[:, 0]]


def _excess(returns: Values, cash_rate: Values, pace: Pace) -> np.ndarray:
    values = _known(returns)
    if isinstance(cash_rate, pd.Series):
        rates, returns = _in_order(cash_rate).dropna(), _in_order(returns)
        if rates.empty or not isinstance(returns, pd.Series | pd.DataFrame):
            raise InputError("cash_rate is a Series, so it needs values, and returns with dates to match them to.")
        before = np.maximum(rates.index.searchsorted(returns.dropna(how="all").index) - 1, 0)
        cash_rate = floats(rates, "cash_rate")[before]
    if np.any(np.abs(cash_rate) > 1):
        raise InputError(f"cash_rate reaches {np.max(cash_rate):g}, but it is a fraction a year: 5% is 0.05.")
    return values - _by_row(period_rate(cash_rate, pace), values) if np.any(cash_rate) else values


def _deviation(values: np.ndarray, pace: Pace = 1.0) -> Any:
    """The sample standard deviation, around a mean that grows with each period's length."""
    if len(values) < 2:
        return math.nan
    plain = values.std(axis=0, ddof=1)
    if not np.ndim(pace):
        return _plain(plain)
    years = _by_row(1 / pace, values)
    expected = years * values.sum(axis=0) / years.sum(axis=0)
    return _plain(np.sqrt(np.sum((values - expected) ** 2, axis=0) / (len(values) - 1)) * (plain > _FLAT))


def _paired(*series: Values) -> list[np.ndarray]:
    """Flat arrays of the entries known in every argument; pandas objects are matched by label."""
    series = tuple(map(on_local_dates, series))
    labelled = [item for item in series if isinstance(item, pd.Series | pd.DataFrame)]
    common = labelled[0] if labelled else None
    for item in labelled[1:]:
        assert common is not None
        if item.ndim == common.ndim:
            common = common.align(item, join="inner")[0]
    arrays = []
    for item in series:
        if isinstance(item, pd.Series | pd.DataFrame) and common is not None and item.ndim == common.ndim:
            item = item.align(common, join="right")[0]
        array = floats(item, "forecast and outcome")
        arrays.append(array[:, 0] if array.shape[1:] == (1,) else array)
    if len({array.shape for array in arrays if array.ndim}) > 1:
        shapes = " and ".join(str(array.shape) for array in arrays[:2])
        raise InputError(f"forecast and outcome have shapes {shapes}, but they must match.")
    stacked = np.stack(np.broadcast_arrays(*arrays)).reshape(len(arrays), -1)
    return list(stacked[:, ~np.isnan(stacked).any(axis=0)])


def _sided(forecast: Values, outcome: Values) -> np.ndarray:
    forecast, outcome = _paired(forecast, outcome)
    return np.where(forecast > 0, outcome, -outcome)


def _ratio(above: Values, below: Values) -> Any:
    return _plain(above / np.where(below != 0, below, np.nan))


def _plain(value: Values) -> Any:
    return float(value) if np.ndim(value) == 0 else value
