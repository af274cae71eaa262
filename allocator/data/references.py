"""The prices of a benchmark's parts that are no assets of the strategy."""

from collections.abc import Mapping

import pandas as pd

from allocator.data.assembly import build_market
from allocator.data.columns import Column
from allocator.data.settings import MarketSettings
from allocator.errors import InputError, format_setting, listing
from allocator.market import Market, reference_name
from allocator.periods import CARRY_ROWS, PER_YEAR


def with_references(market: Market, outside: MarketSettings | None, columns: Mapping[str, Column]) -> Market:
    """`outside` has those parts as its assets. They join the market's series, and change none of its rows."""
    if outside is None:
        return market
    _refuse_price_indices(outside)
    theirs = build_market(outside.replace(data=outside.data.replace(frequency=None)), columns)
    if PER_YEAR[theirs.frequency] < PER_YEAR[market.frequency]:
        raise InputError(
            f"The benchmark's {listing(theirs.assets)} is {theirs.frequency}, but the assets are {market.frequency}. "
            f'Set data.frequency = "{theirs.frequency}".'
        )
    age = pd.Timedelta(days=CARRY_ROWS["daily"])
    series = {
        reference_name(name): prices.dropna().reindex(market.dates, method="ffill", tolerance=age).to_numpy()
        for name, prices in theirs.prices.items()
    }
    notes = tuple(
        f"In the benchmark: {note}"
        for note in theirs.notes
        if note not in market.notes and not note.startswith("Units")
    )
    return market.extended({}, series, dict.fromkeys(series, "price"), notes)


def _refuse_price_indices(benchmark: MarketSettings) -> None:
    """Refuse a well-known index without dividends, which any fund beats, unless the strategy states that it is one."""
    for part in benchmark.assets.values():
        stated = benchmark.series.get(part.column)
        if not benchmark.facts(part.column).dividends and not (stated and "dividends" in stated.model_fields_set):
            acceptance = format_setting(("series", part.column, "dividends"), False)
            raise InputError(
                f"The benchmark's {part.column} is a price index without dividends, so the strategy would lead it by "
                "the dividend yield alone. Use a fund, such as SPY, or a total-return index, such as ^SP500TR. To "
                f"compare with the price index anyway, set {acceptance}."
            )
