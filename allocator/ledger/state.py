"""The state that the ledger's compiled loop works on.

Amounts are in units, of which there is 1 at the start: `wealth` is what that unit has grown to, whatever is paid in
or out. An account's `size` is the money that a unit of wealth stands for. Flows change it, and without an account
or once its money has run out it is 0.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

SUMS_ANY_ORDER = {"reassoc", "contract"}  # unlike full fast-math, this keeps the meaning of NaN
inlined = register_jitable(fastmath=SUMS_ANY_ORDER, error_model="numpy", forceinline=True, _nrt=False)
called = register_jitable(error_model="numpy", _nrt=False)

NO_TRADE, AWAITED = -1, -2  # in place of a row of targets: none is due, or one is but has yet to be decided


class Positions(NamedTuple):
    """By asset. All are floats, so that the loops over them vectorize."""

    units: np.ndarray
    price: np.ndarray  # the last known
    missing: np.ndarray  # rows since then
    profit: np.ndarray
    exit_row: np.ndarray  # on which it is sold, and from which it is not bought
    sold_on: np.ndarray  # the row of a forced sale
    unfilled: np.ndarray  # 1 if the last trade met no price
    given_up: np.ndarray  # how often none came in time
    suspect: np.ndarray  # how many prices need a closer look
    unsettled_units: np.ndarray  # of a sale that was forced by missing prices, until the next price settles it
    sale_price: np.ndarray  # at which that sale was booked
    sale_cash_index: np.ndarray  # the account's `cash_index` on the row of that sale
    settled_on: np.ndarray  # the row of the last settlement
    settled_profit: np.ndarray  # of all settlements, in money
    settled_interest: np.ndarray  # that they returned, in money


class Totals(NamedTuple):
    """By row."""

    wealth: np.ndarray
    turnover: np.ndarray  # as a share of wealth
    trading_costs: np.ndarray  # likewise
    value: np.ndarray  # this and the rest are money
    flow: np.ndarray
    paid_for_trades: np.ndarray
    paid_in_fees: np.ndarray


# `row` is the last close reached, and `target` the last one traded. `open_target` is the target that some asset has
# yet to meet, or -1. `ran_out` is the first row on which a withdrawal could not be paid, or 0. `unplaced` is cash
# that waits to be enough for an order, and `cash_growth` is that since the last target was traded. `cash_index` is
# the growth of cash since the first row, and `unsettled_count` the number of assets with an unsettled sale.
ACCOUNT = np.dtype(
    [(name, float) for name in ("cash", "interest", "trading_costs", "financing_costs", "fees")]
    + [(name, float) for name in ("size", "fee", "min_order", "unplaced", "cash_growth", "cash_index")]
    + [(name, np.int64) for name in ("row", "target", "open_target", "open_since", "ruined", "ran_out", "rebalances")]
    + [("unsettled_count", np.int64)]
)


class Money(NamedTuple):
    """What only an account needs. The last two have a row for each of the prices', or one for all."""

    due: np.ndarray  # by row: the flow, as an amount and as a share of the value
    illiquidity: np.ndarray  # by row and asset
    log: np.ndarray  # by row and asset: each trade and its cost; with no assets, nothing is recorded
