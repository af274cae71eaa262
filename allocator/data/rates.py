"""Conversion of quoted interest rates to the rates that they earn."""

import pandas as pd

from allocator.data.settings import SeriesSettings


def convert_rate(quoted: pd.Series, facts: SeriesSettings, payments_per_year: int = 1) -> pd.Series:
    """Return the rate that earns what `quoted` does when it is compounded `payments_per_year` times a year.

    `quoted` is in fractions, with a bill's discount already turned into its yield. It is simple interest over the term
    that `facts` state, and is reinvested after each term. Without a term it is returned unchanged.
    """
    term_days = facts.compounding_days or facts.discount_days or (1 if facts.day_count == 360 else 0)
    if not term_days:
        return quoted
    day_count = 365 if facts.discount_days else facts.day_count
    term_growth = 1 + quoted * term_days / day_count
    return payments_per_year * (term_growth ** (365 / term_days / payments_per_year) - 1)
