"""The input of `allocator report --values`: an account's columns, beside those of its benchmark."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from allocator.anomalies import Vouched
from allocator.data.account_history.benchmark import align_benchmark, apply_same_flows, count_unpriced_flows
from allocator.data.account_history.flows import sum_flows, validate_unread_columns
from allocator.data.account_history.history import AccountHistory, build_account_history
from allocator.data.columns import Column
from allocator.data.sources import Catalogue
from allocator.errors import InputError, listing
from allocator.money import Statement

_PRICE_HEADING = re.compile(r"(?i)price|close\b|index|benchmark")


def read_account(
    catalogue: Catalogue,
    columns: Sequence[Column],
    flows: Sequence[Column],
    withdrawals: Sequence[Column],
    ignored: Sequence[Column],
    jumps: Vouched,
) -> AccountHistory:
    """`columns` has the account's values, and then its benchmark's prices if it has one."""
    names = [column.name for column in [*columns, *flows, *withdrawals, *ignored]]
    used_names = {name.casefold() for name in names}
    if len(used_names) < len(names):
        raise InputError(f"A column is named twice among {listing(names)}. Each has one meaning.")
    unread_columns = {
        str(name): amounts
        for table in catalogue.tables
        for name, amounts in table.frame.items()
        if str(name).casefold() not in used_names
    }
    counted_flows = [sum_flows(flows, withdrawals), *(column.values for column in [*flows, *withdrawals])]
    validate_unread_columns(unread_columns, counted_flows, columns[0].source)

    # Any other column may be a part of the account, which falls with a withdrawal as it does in a crash.
    market_prices = [column.values for column in columns[1:]]
    market_prices += [prices.dropna() for name, prices in unread_columns.items() if _PRICE_HEADING.search(name)]
    market_prices = [prices for prices in market_prices if len(prices) > 1 and prices.min() > 0]
    account = build_account_history(columns[0], flows, withdrawals, jumps, market_prices)
    if not flows and not withdrawals:
        account.notes.append("No flows are given, so every change in value counts as a return.")
    return account


def align_account(
    account: AccountHistory, levels: Mapping[str, pd.Series]
) -> tuple[pd.DataFrame, dict[str, Statement], list[str]]:
    """Return the `levels` of the account and any benchmark on their shared dates, their records in money, and notes."""
    account_name, *benchmark_names = levels
    prices = {name: align_benchmark(account.wealth, levels[name]) for name in benchmark_names}
    shared_levels = pd.concat({account_name: account.wealth} | prices, axis=1, join="inner")
    if len(shared_levels) < 2:
        raise InputError(
            f"{listing(levels)} have {len(shared_levels)} dates in common, but at least 2 are needed. Give the "
            "benchmark's prices on the dates of the account's values."
        )
    statements, notes = {account_name: account.statement}, []
    for name, benchmark_prices in prices.items():
        # The record in money is shortened only where the benchmark has no prices to follow it.
        start, end = account.statement.values.index[[0, -1]]
        if benchmark_prices.index[0] > start:
            start = shared_levels.index[0]
        if benchmark_prices.index[-1] < account.wealth.index[-1]:
            end = shared_levels.index[-1]
        statement = statements[account_name] = account.statement.between(start, end)
        statements[name] = apply_same_flows(statement, benchmark_prices)
        if len(statement.values) < len(account.statement.values):
            notes.append(f"Amounts cover {start:%Y-%m-%d} to {end:%Y-%m-%d}, since {name} has no prices beyond those.")
        if unpriced_count := count_unpriced_flows(statement, benchmark_prices):
            notes.append(f"Flows on dates without a price of {name}, which is interpolated there: {unpriced_count}.")
    return shared_levels, statements, notes
