"""The models' inputs: momentum, force and level, each from a row and the rows before it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from allocator.market import Market


class Inputs(NamedTuple):
    """Unscaled inputs on some of a market's rows; NaN where unknown."""

    rows: np.ndarray
    own: np.ndarray  # (rows, assets, inputs), from each asset's history
    shared: np.ndarray  # (rows, inputs), from the named series
    names: list[str]  # of the own inputs, then the shared
    signals: int = 0  # how many of the own inputs, at their end, can be compared between assets

    def at(self, rows: np.ndarray, assets: np.ndarray) -> np.ndarray:
        """A row per date: each asset's own inputs in turn, then the shared ones."""
        places = np.searchsorted(self.rows, rows)
        own = self.own[np.ix_(places, assets)].reshape(len(rows), -1)
        return np.hstack([own, self.shared[places]], dtype=float)


def default_lookbacks(periods_per_year: float) -> tuple[int, ...]:
    """A month, a quarter and a year, as far as the rows tell them apart."""
    return tuple(sorted({max(round(periods_per_year / parts), 1) for parts in (12, 4, 1)}))


def build_inputs(
    market: Market, names: Sequence[str], signals: Sequence[str], lookbacks: Sequence[int] | None, rows: np.ndarray
) -> Inputs:
    """The inputs on `rows`, which ascend, from every asset, its `signals` and the series in `names`."""
    only_signals = bool(signals) and lookbacks is None
    lookbacks = default_lookbacks(market.periods_per_year) if lookbacks is None else lookbacks
    own = {} if only_signals else _changes(np.log(market.carried_prices), lookbacks, rows)
    if "yield_over_cash" in market.fields and not only_signals:
        own["yield over cash"] = market.fields["yield_over_cash"].to_numpy()[rows]
    own = {f"own {label}": values for label, values in own.items()}
    own |= {name: market.fields[name].to_numpy()[rows] for name in signals}
    shared: dict[str, np.ndarray] = {}
    for name in names:
        values = market.series[name].to_numpy()
        if market.kinds[name] == "given":
            shared[name] = values[rows]
            continue
        is_price = market.kinds[name] == "price"
        made = _changes(np.log(values) if is_price else values, lookbacks, rows)
        made |= {} if is_price else {"level": values[rows]}
        shared |= {f"{name}: {label}": column for label, column in made.items()}
    return Inputs(
        rows,
        np.stack(list(own.values()) or [np.zeros((len(rows), len(market.assets)))], axis=-1, dtype=np.float32),
        np.array(list(shared.values())).reshape(len(shared), len(rows)).T,
        [*(own or ["nothing"]), *shared],
        len(set(signals)),
    )


def _changes(values: np.ndarray, lookbacks: Sequence[int], rows: np.ndarray) -> dict[str, np.ndarray]:
    def before(count: int) -> np.ndarray:
        earlier = values[np.maximum(rows - count, 0)]
        earlier[rows < count] = np.nan
        return earlier

    now, made = values[rows], {}
    for count in lookbacks:
        made[f"momentum {count}"] = now - before(count)
        made[f"force {count}"] = now - 2 * before(count) + before(2 * count)
    return made
