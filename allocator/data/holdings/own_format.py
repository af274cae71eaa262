"""The layout of `holdings_after.csv`, which allocator both writes and reads."""

CASH = "$CASH"
COST_HEADINGS = {"each": "cost per share", "total": "total cost", "basis": "cost basis", "": "cost"}  # by meaning
HEADINGS = [
    *("account", "account name", "symbol", "quantity", "lot", *COST_HEADINGS.values(), "cost currency", "acquired"),
    *("last price", "price date", "value", "currency", "description", "security id"),
]


def is_own_format(rows: list[list[str]]) -> bool:
    """Return whether `rows` are in this layout. The settings that describe a broker's export then do not apply."""
    return bool(rows) and set(filter(None, rows[0])) <= set(HEADINGS) and any(CASH in row for row in rows)
