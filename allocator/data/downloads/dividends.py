"""Checking Yahoo's adjusted closes against the dividends that the same reply lists.

An adjustment can be missing or 100 times off, and so can a listed dividend, mostly where prices are quoted in pence.
All dividends here are fractions of the close before their ex-date.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

_TOLERANCE = 0.1  # of the dividend
_ROUNDING_ERROR = 2e-5  # of an adjustment that is computed from rounded closes
_LARGE_DIVIDEND = 0.1  # from this size, the close's fall on one ex-date shows whether it was paid
_MIN_LOG_LIKELIHOOD_RATIO = 7  # for the closes to overrule the listed dividends


class DividendRepair(NamedTuple):
    adjusted_closes: pd.Series
    repaired_count: int  # of ex-dates


def repair_dividend_adjustments(bars: pd.DataFrame, adjusted_closes: pd.Series, is_minor_unit: bool) -> DividendRepair:
    """Return `adjusted_closes` with each adjustment corrected to the dividend that was most likely paid.

    `bars` is yfinance's history. `is_minor_unit` says that its prices are in a unit such as pence.
    """
    is_quoted = bars["Close"].gt(0) & adjusted_closes.notna()
    closes = bars["Close"][is_quoted]
    factors = adjusted_closes[is_quoted] / closes
    applied = (1 - factors.shift() / factors).fillna(0)
    falls = (1 - closes / closes.shift()).fillna(0)
    # A dividend on a row without a close counts for the next row that has one.
    dividends, gains = (
        (bars.get(name, 0 * bars["Close"]).fillna(0).cumsum()[is_quoted].diff() / closes.shift()).fillna(0)
        for name in ("Dividends", "Capital Gains")
    )
    listed = dividends.where(dividends >= gains, dividends + gains)  # larger dividends may include the gains
    is_ex_date = listed > _ROUNDING_ERROR
    # Yahoo may have dated an adjustment a row or two away from its dividend.
    misdated = applied.mask(is_ex_date, 0).rolling(5, center=True, min_periods=1).sum()
    effective = applied + misdated.where(applied.abs() < _TOLERANCE * listed, 0)
    tolerance = _TOLERANCE * listed + _ROUNDING_ERROR
    is_too_small = is_ex_date & (effective < listed - tolerance)
    is_too_large = is_ex_date & (effective > listed + gains + tolerance)

    variance = max((1.25 * falls[~is_ex_date].abs().mean()) ** 2, 1e-6)

    def is_better_fit(candidate: pd.Series, baseline: pd.Series, rows: pd.Series) -> bool:
        """Return whether the falls on `rows` clearly favour `candidate`, assuming normal noise."""
        gain = ((falls - baseline) ** 2 - (falls - candidate) ** 2)[rows].sum()
        return bool(gain / (2 * variance) > _MIN_LOG_LIKELIHOOD_RATIO)

    is_large = is_ex_date & (np.maximum(listed, effective) > _LARGE_DIVIDEND)
    paid = effective.mask(is_too_small, listed)
    if not is_better_fit(effective, listed, is_too_large & ~is_large):
        paid = paid.mask(is_too_large, listed)
    is_tiny = is_ex_date & ~is_too_large & (100 * listed < _LARGE_DIVIDEND)
    if is_minor_unit and is_better_fit(100 * listed, listed, is_tiny):  # listed in pounds
        paid = paid.mask(is_tiny, 100 * listed)
    for date in listed.index[is_large]:
        candidates = [effective[date], listed[date]]
        if is_too_small[date] or (is_minor_unit and falls[date] < listed[date] / 4):
            candidates.append(listed[date] / 100)
        plausible = [size for size in candidates if size < 1 and (size > _ROUNDING_ERROR or len(candidates) < 3)]
        if plausible:
            paid[date] = plausible[np.abs(np.array(plausible) - falls[date]).argmin()]

    is_repaired = is_ex_date & ((paid - effective).abs() > _TOLERANCE * paid.abs()) & (effective != 1)
    if not is_repaired.any():
        return DividendRepair(adjusted_closes, 0)
    corrections = ((1 - paid) / (1 - effective)).where(is_repaired, 1)
    later_corrections = corrections[::-1].cumprod()[::-1] / corrections
    return DividendRepair(adjusted_closes * later_corrections.reindex(bars.index), int(is_repaired.sum()))
