"""All that a formula can do. Values are (dates, assets), or (dates, 1) if all assets share them; NaN is unknown."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from allocator.formulas import rounding
from allocator.formulas.windows import Window, lagged, reach, rolled


@dataclass(frozen=True)
class Scope:
    dates: pd.DatetimeIndex
    periods_per_year: float
    eligible: Callable[[], np.ndarray]  # by date and asset: which assets a cross-section is made of
    classes: np.ndarray  # a number for each asset


class Function(NamedTuple):
    arguments: tuple[str, ...]  # as the manual names them; "window" is no value
    apply: Callable[..., np.ndarray]  # to the scope and the arguments
    across_assets: bool = False


def _lag(scope: Scope, values: np.ndarray, window: Window) -> np.ndarray:
    return lagged(values, reach(window, scope.dates))


def _change(scope: Scope, values: np.ndarray, window: Window) -> np.ndarray:
    change = _lag(scope, values, window)
    np.divide(values, change, out=change)
    change -= 1
    return rounding.clear_residue(change, 1.0)


def _rolled(statistic: str, scope: Scope, values: np.ndarray, window: Window) -> np.ndarray:
    return rolled(values, reach(window, scope.dates), statistic)


def _compute_deviation(scope: Scope, values: np.ndarray, window: Window) -> np.ndarray:
    """A running variance keeps the rounding error of earlier rows, so constant windows are set to 0 explicitly."""
    rows = reach(window, scope.dates)
    deviation = rolled(values, rows, "std")
    has_changed = rounding.subtract(values[1:], values[:-1]) != 0
    if has_changed.all():
        return deviation
    change_counts = np.zeros(values.shape, dtype=np.int32)
    np.cumsum(has_changed, axis=0, out=change_counts[1:])
    is_constant = change_counts == change_counts[np.maximum(rows.before + 1, 0)]
    deviation[is_constant & (deviation > 0)] = 0
    return deviation


def _exponential(scope: Scope, values: np.ndarray, window: Window) -> np.ndarray:
    half_life = window.rows or window.years * scope.periods_per_year
    average = pd.DataFrame(values, copy=False).ewm(halflife=half_life, min_periods=round(half_life)).mean()
    return np.where(np.isnan(values), np.nan, average)


def _cross_section(scope: Scope, values: np.ndarray) -> np.ndarray:
    return np.where(scope.eligible(), values, np.nan)


def _rank(scope: Scope, values: np.ndarray) -> np.ndarray:
    rounded = rounding.round_significand(_cross_section(scope, values))
    return pd.DataFrame(rounded, copy=False).rank(axis=1, pct=True).to_numpy()


def _zscore(scope: Scope, values: np.ndarray) -> np.ndarray:
    table = _cross_section(scope, values)
    residuals, counts = _subtract_row_means(table), np.sum(~np.isnan(table), axis=1, keepdims=True)
    residuals /= np.sqrt(rounding.compute_row_means(residuals**2) * counts / (counts - 1))
    return residuals


def _demean(scope: Scope, values: np.ndarray) -> np.ndarray:
    table = _cross_section(scope, values)
    if not scope.classes.any():
        return _subtract_row_means(table)
    for class_code in np.unique(scope.classes):
        in_class = scope.classes == class_code
        table[:, in_class] = _subtract_row_means(table[:, in_class])
    return table


def _subtract_row_means(table: np.ndarray) -> np.ndarray:
    """Subtract in place. A mean's error grows with the largest value that it sums, even if the mean is near 0."""
    magnitudes = np.fmax(np.fmax.reduce(table, axis=1), -np.fmin.reduce(table, axis=1))
    table -= rounding.compute_row_means(table)
    return rounding.clear_residue(table, magnitudes[:, None])


def _compute_log(values: np.ndarray) -> np.ndarray:
    return rounding.clear_residue(np.log(values), 1.0)


def _where(_: Scope, condition: np.ndarray, yes: np.ndarray, no: np.ndarray) -> np.ndarray:
    return np.where(condition > 0, yes, np.where(condition <= 0, no, np.nan))


def _fill(_: Scope, values: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), other, values)


def _each(work: Callable[..., np.ndarray], *arguments: str) -> Function:
    return Function(arguments, lambda _, *values: work(*values))


FUNCTIONS = {
    "lag": Function(("x", "window"), _lag),
    "change": Function(("x", "window"), _change),
    "mean": Function(("x", "window"), partial(_rolled, "mean")),
    "deviation": Function(("x", "window"), _compute_deviation),
    "minimum": Function(("x", "window"), partial(_rolled, "min")),
    "maximum": Function(("x", "window"), partial(_rolled, "max")),
    "exponential": Function(("x", "window"), _exponential),
    "rank": Function(("x",), _rank, across_assets=True),
    "zscore": Function(("x",), _zscore, across_assets=True),
    "demean": Function(("x",), _demean, across_assets=True),
    "where": Function(("condition", "x", "y"), _where),
    "abs": _each(np.abs, "x"),
    "sign": _each(np.sign, "x"),
    "log": _each(_compute_log, "x"),
    "sqrt": _each(np.sqrt, "x"),
    "clip": _each(np.clip, "x", "low", "high"),
    "fill": Function(("x", "y"), _fill),
}

# What other tools call them, to suggest.
KNOWN_AS = {
    "lag": ("shift", "delay", "ref"),
    "change": ("pct_change", "roc", "momentum"),
    "mean": ("sma", "ma", "avg", "average"),
    "deviation": ("std", "stdev", "sd", "volatility"),
    "exponential": ("ema", "ewm", "ewma"),
    "minimum": ("min",),
    "maximum": ("max",),
    "where": ("iif",),
}


def _comparison(compare: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    def truth(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        difference = rounding.subtract(left, right)
        found = compare(difference, 0).astype(float)
        found[np.isnan(difference)] = np.nan
        return found

    return truth


def _and(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.where((left <= 0) | (right <= 0), 0.0, np.sign(left) * np.sign(right))


def _or(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.where((left > 0) | (right > 0), 1.0, np.abs(left * 0 + right * 0))


def _power(base: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    return base**exponent + 0 * base + 0 * exponent  # NumPy makes 1 of an unknown to the power of 0


# Above 0 is true. An unknown operand makes the result unknown, unless the other one settles it.
OPERATORS: dict[type[ast.AST], Callable[..., np.ndarray]] = {
    ast.Add: rounding.add,
    ast.Sub: rounding.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: _power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Gt: _comparison(np.greater),
    ast.GtE: _comparison(np.greater_equal),
    ast.Lt: _comparison(np.less),
    ast.LtE: _comparison(np.less_equal),
    ast.Eq: _comparison(np.equal),
    ast.NotEq: _comparison(np.not_equal),
    ast.And: _and,
    ast.Or: _or,
    ast.Not: lambda values: 1 - np.maximum(np.sign(values), 0),
}
