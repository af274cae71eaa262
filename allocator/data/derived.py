"""A strategy's formulas: what their names stand for, and the market with them worked out."""

import graphlib
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from allocator.data.settings import BUILT_IN_NAMES, MarketSettings
from allocator.errors import InputError, suggestion
from allocator.formulas import rounding
from allocator.formulas.evaluation import evaluate, find_gaps, merge_gaps
from allocator.formulas.functions import Scope
from allocator.formulas.parsing import Formula, Name, fault, iterate_lagged_names, parse
from allocator.market import UNIVERSE, Market

_MOST_CELLS_KEPT = 40_000_000

Kind = Literal["built in", "signal", "series", "asset", "column"]


class Reference(NamedTuple):
    kind: Kind
    name: str


class Definition(NamedTuple):
    key: str  # where the strategy states it
    formula: Formula


class Formulas:
    """Those of `[series]` and `[signals]`, and `others` by their keys. Each of those is a signal named by its text."""

    def __init__(self, settings: MarketSettings, others: Mapping[str, str]) -> None:
        self.settings = settings
        texts = {Reference("series", n): (f"series.{n}", s.formula) for n, s in settings.series.items()}
        texts |= {Reference("signal", n): (f"signals.{n}", s.formula) for n, s in settings.signals.items()}
        for key, text in others.items():
            if text not in settings.signals:
                texts[Reference("signal", text)] = key, text
        self.definitions = {item: Definition(key, parse(text)) for item, (key, text) in texts.items() if text}
        self.reads = {item: self._reads(item) for item in self.definitions}
        try:
            self.order = list(graphlib.TopologicalSorter(self.reads).static_order())
        except graphlib.CycleError as error:
            circle = [self.definitions[item].key for item in reversed(error.args[1])]
            raise InputError(f"A formula cannot depend on itself, but {' reads '.join(circle)}.") from None

    @property
    def columns(self) -> list[str]:
        """The columns of data that they read."""
        return [item.name for item in self.order if item.kind == "column"]

    def find_min_lags(self, roots: Iterable[Reference]) -> dict[Reference, int]:
        """Return `roots` and all that they read, each with the fewest rows by which it is lagged on the way."""
        lags = dict.fromkeys(roots, 0)
        for item in reversed(self.order):
            if item not in self.definitions or item not in lags:
                continue
            stated_lag = self.settings.lag_of(item.kind, item.name) or 0
            item_lag = lags[item] + (stated_lag if isinstance(stated_lag, int) else 1)
            for name, lag in iterate_lagged_names(self.definitions[item].formula.tree, item_lag):
                read = self.resolve(name)
                lags[read] = min(lag, lags.get(read, lag))
        return lags

    def unknown_name(self, column: str, known: list[str]) -> InputError | None:
        """The error, if a formula took this name for a column that the data does not have."""
        for key, formula in self.definitions.values():
            for name in formula.names:
                if self.resolve(name.text) == ("column", column):
                    hint = suggestion(
                        name.text, [*BUILT_IN_NAMES, *self.settings.signals, *self.settings.series, *known]
                    )
                    if name.text.lower() in ("close", "adj_close"):
                        hint = "Each asset's price is named price."
                    problem = f'"{name.text}" is no signal, asset or column. {hint}'
                    return InputError(f"{key}: {fault(formula.text, name.position, problem)}")
        return None

    def resolve(self, name: str) -> Reference:
        """Exact spellings come first."""
        return self._meanings.get(name) or self._meanings.get(name.casefold()) or Reference("column", name)

    @cached_property
    def _meanings(self) -> dict[str, Reference]:
        """Later kinds win. An asset that is named like its yield or its returns leaves the name to those."""
        settings = self.settings
        meanings = [Reference("column", name) for name in settings.series]
        meanings += [Reference("asset", name) for name in settings.assets]
        meanings += [Reference("column", column) for _, column, role in settings.uses() if role != "price"]
        meanings += [Reference("series", name) for name, series in settings.series.items() if series.formula]
        meanings += [Reference("signal", name) for name in settings.signals]
        meanings += [Reference("built in", name) for name in BUILT_IN_NAMES]
        return {item.name.casefold(): item for item in meanings} | {item.name: item for item in meanings}

    def _reads(self, reader: Reference) -> list[Reference]:
        key, formula = self.definitions[reader]
        found = [self.resolve(name.text) for name in formula.names]
        if reader.kind == "series":
            own = (name for name, item in zip(formula.names, found, strict=True) if _is_by_asset(item))
            if (name := next(own, Name("", 1) if formula.across_assets else None)) is not None:
                problem = "this has a value for each asset, but a series has only one. Move the formula to [signals]"
                raise InputError(f"{key}: {fault(formula.text, name.position, problem)}")
        return found

    def behind(self, signal: str | None, through_fills: bool = True) -> set[Reference]:
        """A signal and all that it reads."""
        found = {Reference("signal", signal)} if signal else set()
        for item in reversed(self.order):
            if (
                item in found
                and item in self.reads
                and (through_fills or "fill" not in self.definitions[item].formula.calls)
            ):
                found.update(self.reads[item])
        return found


def _is_by_asset(item: Reference) -> bool:
    return item.kind == "signal" or (item.kind == "built in" and item.name != "cash")


def with_formulas(market: Market, formulas: Formulas, memory: dict[int, np.ndarray] | None = None) -> Market:
    """Calls on one market may share a `memory`, so that they work each formula out once."""
    if not formulas.order and not formulas.settings.universe:
        return market
    memory = {} if memory is None else memory
    while sum(kept.size for kept in memory.values()) > _MOST_CELLS_KEPT:
        del memory[next(iter(memory))]
    values: dict[Reference, np.ndarray] = {}
    identities: dict[Reference, int] = {}  # equal for formulas that mean the same
    gaps: dict[Reference, np.ndarray | None] = {}
    classes = pd.factorize(np.array([market.classes[name] or "" for name in market.assets]))[0]
    first, universe = formulas.behind(formulas.settings.universe), Reference("signal", formulas.settings.universe or "")

    def get_values(name: str) -> np.ndarray:
        return values[formulas.resolve(name)]

    def get_gaps(name: str) -> np.ndarray | None:
        """Return the gaps in the data behind `name`. A blank in a signal's file is a statement, and no gap."""
        item = formulas.resolve(name)
        if item not in gaps and item in formulas.definitions:
            gaps[item] = merge_gaps(get_gaps(read.text) for read in formulas.definitions[item].formula.names)
        elif item not in gaps:
            gaps[item] = None if item.kind == "signal" else find_gaps(values[item])
        return gaps[item]

    def work_out(item: Reference, among_members: bool) -> None:
        if item not in formulas.definitions:
            values[item], identities[item] = _given(market, item), hash(item)
            return
        (key, formula), reads = formulas.definitions[item], formulas.reads[item]
        lag = formulas.settings.lag_of(item.kind, item.name)
        among = identities[universe] if among_members and formula.across_assets else None
        identity = identities[item] = hash((formula.text, lag, among, *map(identities.get, reads)))
        if identity not in memory:

            def eligible() -> np.ndarray:
                return market.available & (values[universe] > 0) if among_members else market.available

            scope = Scope(market.dates, market.periods_per_year, eligible, classes)
            tree = parse(f"lag({formula.text}, {lag!r})").tree if lag else formula.tree
            try:
                memory[identity] = evaluate(tree, scope, get_values, get_gaps)
            except InputError as error:
                raise InputError(f"{key}: {error}.") from None
        values[item] = memory[identity] = memory.pop(identity)  # the latest used is the last to go

    for item in sorted(dict.fromkeys([*formulas.order, *first]), key=lambda item: item not in first):
        work_out(item, among_members=bool(first) and item not in first)

    def frame(item: Reference) -> pd.DataFrame:
        return pd.DataFrame(np.broadcast_to(values[item], market.prices.shape), market.dates, market.assets, copy=False)

    fields = {
        item.name: frame(item)
        for item in formulas.definitions
        if item.kind == "signal" and item.name not in market.fields
    }
    series = {item.name: values[item][:, 0] for item in formulas.definitions if item.kind == "series"}
    kinds = {name: formulas.settings.series[name].kind or "level" for name in series}
    return market.extended(fields | ({UNIVERSE: frame(universe)} if first else {}), series, kinds)


def _compute_returns(prices: np.ndarray) -> np.ndarray:
    """Return each row's return. The first price after a gap carries the whole move across it."""
    previous = prices if find_gaps(prices) is None else pd.DataFrame(prices, copy=False).ffill().to_numpy()
    returns = np.full(prices.shape, np.nan)
    np.divide(prices[1:], previous[:-1], out=returns[1:])
    returns -= 1
    return rounding.clear_residue(returns, 1.0)


def _given(market: Market, item: Reference) -> np.ndarray:
    match item:
        case ("column", name):
            return market.series[[name]].to_numpy()
        case ("asset", name):
            return market.carried_prices[:, [market.assets.get_loc(name)]]
        case ("built in", "price"):
            return market.carried_prices
        case ("built in", "returns"):
            return _compute_returns(market.carried_prices)
        case ("built in", "cash"):
            return np.cumprod(1 + market.cash_returns.to_numpy())[:, None]
    field = market.fields.get(item.name)
    return np.full(market.prices.shape, np.nan) if field is None else field.to_numpy()
