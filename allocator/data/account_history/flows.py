"""The columns of a table that hold an account's deposits and withdrawals."""

import re
import shlex
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from allocator.data.columns import Column
from allocator.errors import InputError

HALF_CENT = 0.005  # a smaller amount of money counts as 0
MAX_DEPOSIT_CHARGE = 0.06  # of a deposit, as with a sales load

_DEPOSIT_HEADING = re.compile(
    r"(?i)deposit|dépôt|depósito|contribut|inflow|(paid|cash|money|transfers?).?in(?![a-z])|top.?up|subscription"
    r"|addition(?!al)|einzahlung|einlage|versement|apport|aporta|storting|ins[äa]ttning"
)
_WITHDRAWAL_HEADING = re.compile(
    r"(?i)withdr[ae]w|outflow|(paid|taken|cash|money|transfers?).?out|redemption|auszahlung|entnahme|abhebung"
    r"|retrait|retir(o|ada)|prelie?v|opname|uttag"
)
# These may hold flows, but the heading does not establish their direction.
_OTHER_FLOW_HEADING = re.compile(r"(?i)flow(?!er)|transfer|rollover|distribution|payout|disburse|spending|net.?new")


def sum_flows(flows: Sequence[Column], withdrawals: Sequence[Column]) -> pd.Series:
    """Return the net deposit on each date that has one.

    `flows` are signed, unless their heading says that they are withdrawals. In `withdrawals`, the sign is ignored.
    """
    parts = [_negate_withdrawals(column) if _is_withdrawal_heading(column.name) else column.values for column in flows]
    parts += map(_negate_withdrawals, withdrawals)
    if not parts:
        return pd.Series(index=pd.DatetimeIndex([]), dtype=float)
    net_flows = pd.concat(parts).groupby(level=0).sum()
    return net_flows[net_flows != 0]


def validate_unread_columns(unread: Mapping[str, pd.Series], counted: Sequence[pd.Series], source: str) -> None:
    """Raise `InputError` if an `unread` column is headed like flows, and has amounts that `counted` does not include.

    `counted` has the net flows first, and then each column that they were summed from.
    """
    headings = (_DEPOSIT_HEADING, _WITHDRAWAL_HEADING, _OTHER_FLOW_HEADING)
    suspects = {
        name: amounts.dropna()
        for name, amounts in unread.items()
        if any(heading.search(name) for heading in headings) and amounts.fillna(0).any()
    }
    net_flows = counted[0]
    restatements = [*counted, net_flows.clip(lower=0), net_flows.clip(upper=0)]
    suspects = {
        name: amounts
        for name, amounts in suspects.items()
        if not any(_is_restatement(amounts, flows) for flows in restatements)
    }
    if not suspects:
        return
    parts = [-amounts.abs() if _is_withdrawal_heading(name) else amounts for name, amounts in suspects.items()]
    if _is_restatement(pd.concat(parts).groupby(level=0).sum(), net_flows):  # such as gross amounts beside net ones
        return
    name = next(iter(suspects))
    argument = shlex.quote(name)
    options = f"--flows {argument}"
    if _is_withdrawal_heading(name):
        options = f"--withdrawals {argument}"
    elif not _DEPOSIT_HEADING.search(name):
        options += f" (deposits are positive) or --withdrawals {argument}"
    raise InputError(
        f'{source} has a column "{name}" that is not counted, so its amounts would be taken for returns. Add '
        f"{options} to count it, or --ignore {argument} if it holds no further deposits or withdrawals."
    )


def _is_withdrawal_heading(name: str) -> bool:
    is_net = _DEPOSIT_HEADING.search(name) or re.search(r"(?i)\bnet\b|\b(in|ein)\b", name)
    return bool(_WITHDRAWAL_HEADING.search(name) and not is_net)


def _negate_withdrawals(column: Column) -> pd.Series:
    if column.values.min() < 0 < column.values.max():
        raise InputError(f"{column.source}: {column.name} has both signs, so it is unclear which are withdrawals.")
    return -column.values.abs()


def _is_restatement(amounts: pd.Series, flows: pd.Series) -> bool:
    """Return whether `amounts` are `flows` or their running total, with either sign."""
    if not flows.any():
        return False
    dates = amounts.index.union(flows.index)
    flows = flows.reindex(dates, fill_value=0.0)
    for sign in (1, -1):
        if np.allclose(sign * amounts.reindex(dates, fill_value=0.0), flows, atol=3 * HALF_CENT):
            return True
        opening_total = sign * amounts - flows.cumsum()[amounts.index]
        if amounts.nunique() > 1 and np.ptp(opening_total) <= 1:  # each amount may be rounded to a whole number
            return True
    return False
