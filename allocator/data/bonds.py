"""Total returns of a constant-maturity bond, from its yields."""

import numpy as np
import pandas as pd

from allocator.periods import Pace, years


def bond_return(
    old_yield: np.ndarray, new_yield: np.ndarray, maturity: float, years: np.ndarray | float, coupons: int = 2
) -> np.ndarray:
    """The return on a bond bought at par and repriced exactly `years` later, interest included.

    Yields are fractions a year, compounded `coupons` times a year. They may be zero or negative.
    """
    growth = coupons * np.log1p(new_yield / coupons)  # the continuously compounded yield
    annuity = np.where(new_yield == 0, maturity, -np.expm1(-growth * maturity) / np.where(new_yield, new_yield, 1))
    price = 1 + (old_yield - new_yield) * annuity
    return price * np.exp(growth * years) - 1


def bond_index(yields: pd.Series, maturity: float, coupons: int, pace: Pace) -> pd.Series:
    """The value of rolling into a new par bond on each row that has a yield."""
    rows = np.flatnonzero(yields.notna())
    known = yields.to_numpy()[rows]
    index = np.full(len(yields), np.nan)
    index[rows[:1]] = 1
    held = np.diff(np.cumsum(years(pace, len(yields)))[rows])
    index[rows[1:]] = np.cumprod(1 + bond_return(known[:-1], known[1:], maturity, held, coupons))
    return pd.Series(index, yields.index)
