"""`detect_leaks`: which of a strategy's inputs, signals and weights know a return that its trades earn."""

import pandas as pd

from allocator.data.derived import Reference
from allocator.evidence import leaks
from allocator.simulation.plan import Plan
from allocator.simulation.tracks import Track


def detect_leaks(plan: Plan, track: Track | None = None) -> list[leaks.Leak]:
    """Return the leaks in the data that `plan` reads, and in the targets of `track` if a custom rule made them.

    A formula cannot read a later row, so only its data is tested, after any `lag` that the formula applies.
    """
    strategy, market, horizon, delay = plan.strategy, plan.market, plan.horizon, plan.delay
    inputs = strategy.forecast.inputs if strategy.forecast else ()
    signals = [*strategy.needed_signals.values(), *(strategy.forecast.signals if strategy.forecast else ())]
    if "rule" in strategy.own_parts:  # it may read any signal
        signals += strategy.signals
    roots = [*(Reference("signal", name) for name in signals), *(Reference("series", name) for name in inputs)]
    lags = strategy.formulas.find_min_lags(roots)

    column_lags = {item.name: lag for item, lag in lags.items() if item.kind == "column"} | dict.fromkeys(inputs, 0)
    series = pd.DataFrame({name: market.series[name].shift(lag) for name, lag in column_lags.items()}, market.dates)
    later_quotes = leaks.detect_later_quotes(market, series, delay)
    names = [name for name in series if name not in later_quotes and (name in inputs or market.kinds[name] != "price")]
    detected = [*later_quotes.values(), *leaks.foretelling(market, series[names], "inputs", horizon, delay)]

    files = {
        name: market.fields[name].shift(lags.get(Reference("signal", name), 0))
        for name, signal in strategy.signals.items()
        if signal.file is not None
    }
    detected += leaks.foretelling_by_asset(market.extended(files, {}, {}), files, horizon, delay)
    if track is not None and "rule" in strategy.own_parts:
        by_weight = leaks.foretelling(market, track.targets.add_prefix("the weight on "), "weights", horizon, delay)
        detected += by_weight or leaks.perfect_timing(market, track.targets, delay)
    return detected
