"""Where the signals that a rule needs are missing, or say nothing."""

import numpy as np
import pandas as pd

from allocator.simulation.plan import Plan

_RECENT = 12  # decisions


def thin_decisions(plan: Plan, signal: str) -> np.ndarray:
    """Those at which under half as many of the assets have a value as lately had."""
    tradable = plan.market.tradable[plan.decisions]
    known = tradable & ~np.isnan(plan.market.fields[signal].to_numpy()[plan.decisions])
    share = pd.Series(known.sum(axis=1) / np.maximum(tradable.sum(axis=1), 1))
    return (share < share.rolling(_RECENT, min_periods=1).max() / 2).to_numpy()


def lacking_at_last(plan: Plan, signal: str) -> list[str]:
    """What the signal is made of that has no value at the last decision, or has lost most of them."""
    market, lacking = plan.market, []
    for kind, name in sorted(plan.strategy.formulas.behind(signal, through_fills=False)):
        if kind == "signal":
            is_lacking = plan.unknown_signals([name], plan.decisions[-1]) or thin_decisions(plan, name)[-1]
        else:
            is_lacking = kind in ("column", "series") and np.isnan(market.series[name].iloc[plan.decisions[-1]])
        if is_lacking:
            lacking.append(name)
    return [name for name in lacking if name != signal] or lacking


def notes_on_signals(plan: Plan) -> list[str]:
    strategy, notes = plan.strategy, []
    for key, signal in strategy.needed_signals.items():
        if count := thin_decisions(plan, signal).sum():
            notes.append(f"At {count} of {len(plan.decisions)} decisions, most assets had lost their value of {key}.")
    if strategy.portfolio.chosen_name == "rank" and (ranked := strategy.portfolio.formulas.get("signal")):
        values = plan.market.fields[ranked].iloc[plan.decisions]
        if len(values.columns) > 1 and not (values.max(axis=1) > values.min(axis=1)).any():
            notes.append("portfolio.signal is the same for all assets, so they share the weight equally.")
    if strategy.forecast and "signal" in strategy.portfolio.formulas:
        notes.append(
            "The rule follows portfolio.signal, so the forecasts move no weight, though the backtest waits for them. "
            "Leave out one of the two."
        )
    return notes
