"""The parts of the orders' page on several accounts, and on the lots that are sold."""

import pandas as pd

from allocator.errors import listing
from allocator.orders.gains import WASH_SALE_DAYS
from allocator.orders.proposal import Proposal
from allocator.report.blocks import MOST_UNFOLDED, Table
from allocator.report.formats import DASH, number, quantity

MAX_TABLE_ROWS = 1000  # of lots or outside positions on the page; the CSV files have all
_MIN_GAIN_DIFFERENCE = 0.01  # of money


def accounts_table(result: Proposal) -> Table:
    rows, count = [], len(result.targets)
    for before, after, label in zip(result.start.members, result.end.members, result.labels, strict=True):
        symbols = [quote.symbol for quote, allowed in zip(result.quotes, before.may_buy, strict=True) if allowed]
        is_free = before.may_buy[:count].all() and not before.may_buy[count:].any()
        limits = [] if is_free else [f"buys {f'only {listing(symbols, 4)}' if symbols else 'nothing'}"]
        limits += [] if before.may_sell else ["never sells"]
        kind = "; ".join(["taxable" if before.taxable else "sheltered", *limits])
        amounts = before.account.value, after.account.value, before.account.cash, after.account.cash
        name = f"{before.name} ({label})" if label.casefold() != before.name.casefold() else before.name
        rows.append([name, kind, *map(number, amounts)])
    header = ["", "Kind", "Value before", "Value after", "Cash before", "Cash after"]
    return Table("Accounts", header, rows, "No money moves between them.", wide=True)


def lots_table(result: Proposal) -> Table:
    rows = [
        [
            symbol,
            account,
            quantity(count),
            DASH if pd.isna(date) else f"{date:%Y-%m-%d}",
            number(cost),
            number(gain),
            term,
        ]
        for account, symbol, count, date, cost, gain, term, _ in result.lots[:MAX_TABLE_ROWS].itertuples(index=False)
    ]
    header = ["Symbol", "Account", "Quantity", "Acquired", "Cost", "Gain", "Term"]
    caption = "Gains are before fees."
    naming_accounts = [member.name for member in result.start.members if member.names_lots]
    if (result.lots["term"].isin(["long", "short"]) & result.lots["account"].isin(naming_accounts)).any():
        caption = f"Name the taxable lots when you sell, or the broker will sell the oldest. {caption}"
    if len(result.lots) > len(rows):
        caption += f" These are the first {len(rows):,} of the {len(result.lots):,} lots in lots.csv."
    return Table("Lots to sell", header, rows, caption, wide=True, folded=len(rows) > MOST_UNFOLDED)


def gains_in_words(result: Proposal) -> list[str]:
    lots = result.lots
    if not result.has_costs or lots.empty:
        return []
    taxed = lots[lots["term"] != "sheltered"]
    if taxed.empty:
        return ["All sales are in sheltered accounts."]
    sums, names = (
        taxed.dropna(subset="gain").groupby("term")["gain"].sum(),
        {"long": "long-term", "short": "short-term"},
    )
    parts = [f"{number(gain)} {names.get(term, 'of unknown term')}" for term, gain in sums.items()]
    if len(unknown := taxed.loc[taxed["gain"].isna(), "symbol"].unique()):
        parts.append(f"an unknown amount on {listing(unknown)}")
    words = [f"Taxable sales realize {', and '.join(parts)}. This is an estimate, not a tax return."]
    if abs((oldest_first_gain := result.compute_oldest_first_gain()) - taxed["gain"].sum()) >= _MIN_GAIN_DIFFERENCE:
        words[0] += (
            f" It needs the lots in lots.csv to be named; otherwise the oldest are sold, and the total is "
            f"{number(oldest_first_gain)}."
        )
    if len(washed := lots.loc[lots["wash_sale"], "symbol"].unique()):
        words.append(
            f"Possible wash sale: {listing(washed)} is sold at a loss, and it or an equivalent is bought by these "
            f"orders or was bought in the last {WASH_SALE_DAYS} days, so the loss may not count."
        )
    return words
