"""Both error rates of the checks on prices, on real histories with and without planted faults.

The stocks are the twenty that skfolio ships, so this runs in the peers' environment.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from common import arguments, real_stocks, table

from allocator import InputError, anomalies, read_table
from allocator.comovement import PeerPrices
from allocator.price_validation import PriceValidator, suggest_jumps_options

Fault = Callable[[np.ndarray, int], None]


def scaled(factor: float, rows: int | None = None) -> Fault:
    def plant(prices: np.ndarray, row: int) -> None:
        prices[row : rows and row + rows] *= factor

    return plant


def plant_exact_split(prices: np.ndarray, row: int) -> None:
    prices[row:] *= prices[row - 1] / prices[row] / 2


def frozen(prices: np.ndarray, row: int) -> None:
    prices[row : row + 63] = prices[row - 1]


FAULTS: dict[str, Fault] = {
    "3-for-2 split": scaled(2 / 3),
    "2-for-1 split": scaled(1 / 2),
    "2-for-1 split, on an unchanged close": plant_exact_split,
    "4-for-1 split": scaled(1 / 4),
    "10-for-1 split": scaled(1 / 10),
    "1-for-10 split": scaled(10),
    "Tick off by ten": scaled(10, 1),
    "Tick off by half": scaled(0.5, 1),
    "Tick off by a fifth": scaled(0.8, 1),
    "Frozen for a quarter": frozen,
}


def outcome(prices: pd.Series, others: pd.DataFrame, date: pd.Timestamp | None = None) -> str:
    peers = PeerPrices(lambda: [others.drop(columns=prices.name)])
    validator = PriceValidator(
        lambda name, date: "", suggest_jumps_options, lambda name: False, peers, others.index[-1], checks_frozen=True
    )
    try:
        notes = validator.validate({prices.name: prices}).notes
    except InputError:
        return "refused"
    return "named" if date and f"{date:%Y-%m-%d}" in "".join(notes) else "passed"


def planted(universe: pd.DataFrame, fault: Fault, count: int) -> str:
    random, found = np.random.default_rng(0), []
    for name in random.choice(universe.columns, count):
        real = universe[name].dropna()
        prices, row = real.to_numpy(copy=True), random.integers(1, len(real) - 70)
        fault(prices, row)
        found.append(outcome(pd.Series(prices, real.index, name=name), universe, real.index[row]))
    named = found.count("named") / count
    return f"{found.count('refused') / count:.0%}" + (f" ({named:.0%} named)" if named >= 0.005 else "")


def last_rows_refused(universe: pd.DataFrame, factor: float) -> str:
    """The share of days on which an order's check would doubt the close, taken as the last and times `factor`."""
    moves = np.log(universe).diff()
    usual = (moves**2).rolling(60).mean().shift() ** 0.5
    stirred = (moves.abs() > 4 * usual).to_numpy()
    with_others = stirred.sum(axis=1, keepdims=True) - stirred > 0
    known = (moves + usual).notna().to_numpy() & (usual > 0).to_numpy()
    cases = zip(moves.to_numpy()[known] + np.log(factor), usual.to_numpy()[known], with_others[known], strict=True)
    share = np.mean([anomalies.LastMove(size, usual).is_suspect(others) for size, usual, others in cases])
    return f"{share:.3%}" if factor == 1 else f"{share:.1%}"


def load_real_prices(directory: Path) -> dict[str, pd.DataFrame]:
    """Return every series of prices in the evaluation data, with returns compounded into indices."""
    portfolios = read_table(directory / "us_portfolios_monthly.csv")
    yearly = read_table(directory / "macrohistory_yearly.csv").filter(regex="_tr$")
    return {
        "funds": read_table(directory / "etf_daily_adjclose.csv"),
        "stocks": real_stocks(),
        "futures": read_table(directory / "futures_index.csv.gz"),
        "G7 series": read_table(directory / "g7_monthly.csv").filter(regex="equity|bond_tr|oil|gold|fx"),
        "US portfolios": (1 + portfolios).cumprod(),
        "yearly indices": (1 + yearly).cumprod(),
    }


def count_false_alarms(universe: pd.DataFrame, has_peers: bool) -> str:
    """Count the refused histories, each as it is and at every coarser one of weekly and monthly."""
    median_days = np.median(np.diff(universe.index) / pd.Timedelta(days=1))
    frames = [universe, *(universe.resample(rule).last() for rule in ("W-FRI", "ME") if median_days < 5)]
    outcomes = [
        outcome(frame[name].dropna(), frame if has_peers else frame[[name]].dropna())
        for frame in frames
        for name in frame
    ]
    return f"{outcomes.count('refused')} of {len(outcomes)}"


def main() -> None:
    options = arguments(__doc__, seeds=500, data=True).parse_args()
    real_prices = load_real_prices(options.data)
    table(
        ["Real histories refused", "Beside the others", "Alone"],
        (
            [f"{frame.shape[1]} {kind}", count_false_alarms(frame, True), count_false_alarms(frame, False)]
            for kind, frame in real_prices.items()
        ),
    )

    universes = {kind: real_prices[kind] for kind in ("funds", "stocks")}
    rows = [[name, *(planted(u, fault, options.seeds) for u in universes.values())] for name, fault in FAULTS.items()]
    for name, factor in (("real", 1), ("off by ten", 0.1), ("off by half", 0.5), ("off by a fifth", 0.8)):
        rows.append([f"Orders: last close {name}", *(last_rows_refused(u, factor) for u in universes.values())])
    table(["Refused", *(f"{frame.shape[1]} {kind}" for kind, frame in universes.items())], rows)


if __name__ == "__main__":
    main()
