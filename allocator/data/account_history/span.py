"""The dates on which an account opens and closes."""

import math

import numpy as np
import pandas as pd

from allocator.anomalies import Vouched, is_vouched
from allocator.data.account_history.flows import HALF_CENT, MAX_DEPOSIT_CHARGE
from allocator.data.columns import Column
from allocator.errors import InputError
from allocator.money import Statement
from allocator.periods import DAYS_A_YEAR

_MAX_OVERDRAFT = 0.1  # of the largest balance so far, or of the first: fees may leave an empty account below 0


def build_statement(values: Column, net_flows: pd.Series, jumps: Vouched) -> tuple[Statement, list[str]]:
    """Return the account's record from its first money to its last activity, and notes on the flows outside it."""
    valuations = values.values
    first_balance = max([0, *valuations[valuations > 0].iloc[:1], *net_flows[net_flows > 0].iloc[:1]])
    overdrafts = valuations[valuations < -_MAX_OVERDRAFT * valuations.cummax().clip(lower=first_balance)]
    for date in overdrafts.index:
        raise InputError(
            f"{values.place(date)}: {values.name} is {valuations[date]:g}, but an account's value must not be "
            "negative, apart from a small fee while it is empty."
        )
    valuations, notes = _trim_opening(values, net_flows, jumps)
    valuations = _trim_closing(valuations, net_flows)
    if len(valuations) < 2:
        raise InputError(
            f"Too little history: {values.name} needs two values, or one value and the earlier deposits. Deposits "
            "must be positive, and named with --flows."
        )
    start, end = valuations.index[[0, -1]]
    if late_count := np.count_nonzero(net_flows.index > end):
        notes.append(f"The report ends with the last value, on {end:%Y-%m-%d}. Flows after it: {late_count}.")
    flows = net_flows[(net_flows.index > start) & (net_flows.index <= end)]
    return Statement(valuations, flows.reindex(valuations.index.union(flows.index), fill_value=0.0)), notes


def _trim_opening(values: Column, net_flows: pd.Series, jumps: Vouched) -> tuple[pd.Series, list[str]]:
    """Start at the first deposit if the account was opened with it, and else at the first positive value."""
    valuations = values.values
    is_funded = valuations > 0
    funded_index = int(is_funded.argmax()) if is_funded.any() else len(valuations) - 1
    funded, funded_date = valuations.iloc[funded_index:], valuations.index[funded_index]
    opening_flows = net_flows.loc[:funded_date]
    if len(valuations) == 1 and len(opening_flows) and opening_flows.iloc[0] < 0:
        raise InputError(
            f"{values.source}: the first flow, on {opening_flows.index[0]:%Y-%m-%d}, is {opening_flows.iloc[0]:,.2f}, "
            "but nothing was paid in before it. Make deposits positive, or add the opening value or deposit."
        )
    if opening_flows.empty or opening_flows.iloc[0] < 0:
        return funded, []

    first_deposit, first_value = opening_flows.iloc[0], funded.iloc[0]
    if opening_flows.index[0] == funded_date:
        if (1 - MAX_DEPOSIT_CHARGE) * first_deposit <= first_value <= first_deposit:
            return pd.concat([opening_flows, funded.iloc[1:]]), []  # a charge falls in the first return
        if funded_index and _is_plausible_opening(opening_flows, first_value, funded_date):
            return pd.concat([0 * valuations.iloc[[funded_index - 1]].abs(), funded]), []
        return funded, []

    is_only_value = len(funded) == 1
    tolerance = 3.0 if is_only_value or funded_index else 1.0  # then an earlier balance is less likely
    if _is_plausible_opening(opening_flows, first_value, funded_date, tolerance) or is_vouched(jumps, funded_date):
        return pd.concat([opening_flows.iloc[:1], funded]), []
    doubt = (
        f"the flows up to then total {opening_flows.sum():,.2f}, which does not explain a value of {first_value:,.2f}"
    )
    cure = f"If the account was empty before those flows, pass --jumps {funded_date:%Y-%m-%d}."
    if is_only_value:
        raise InputError(f"{values.place(funded_date)}: {doubt}. Add the opening value or the missing flows. {cure}")
    return funded, [f"The report starts on {funded_date:%Y-%m-%d}, because {doubt}. {cure}"]


def _is_plausible_opening(flows: pd.Series, value: float, date: pd.Timestamp, tolerance: float = 1.0) -> bool:
    """Return whether an empty account with these `flows` can have grown to `value` by `date`."""
    deposits = flows[flows > 0]
    proceeds = max(value - flows[flows < 0].sum(), HALF_CENT)
    years = np.average((date - deposits.index).days, weights=deposits) / DAYS_A_YEAR
    max_log_growth = max(0.2, 0.1 * years + 0.4 * math.sqrt(years))  # a stock's drift, and two standard deviations
    return abs(math.log(proceeds / deposits.sum())) <= tolerance * max_log_growth


def _trim_closing(valuations: pd.Series, net_flows: pd.Series) -> pd.Series:
    """End an empty account at its last flow or change in value. That includes payments after the last valuation."""
    final_value = valuations.iloc[-1]
    if final_value > HALF_CENT or len(valuations) < 2:
        return valuations
    later_flows = net_flows[net_flows.index > valuations.index[-1]]
    late_payments = later_flows[(later_flows < 0).cummin()]
    activity_dates = net_flows.index[net_flows.index <= valuations.index[-1]].union(late_payments.index)
    changed_indices = np.flatnonzero(valuations != final_value)
    end = valuations.index[changed_indices[-1] + 1 if len(changed_indices) else 0]
    last_other_date = valuations.index[changed_indices[-1] if len(changed_indices) else 0]
    if len(activity_dates) and activity_dates[-1] > last_other_date:
        is_emptied_by_flow = activity_dates[-1] > end or net_flows[activity_dates[-1]] < 0
        end = activity_dates[-1] if is_emptied_by_flow else end
    return pd.concat([valuations[valuations.index < end], pd.Series(final_value, [end])])
