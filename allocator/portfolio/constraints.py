"""Limits on a Markowitz portfolio. Each states itself once: as a row of coefficients, or in cvxpy."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from allocator.errors import InputError, listing, suggestion
from allocator.settings import Names, Settings
from allocator.weights import by_asset


class Book:
    """What a constraint is stated on. `book.weights` is a cvxpy vector in the order of `book.assets`.

    `book["SPY"]` is one asset's weight, and `book[["SPY", "QQQ"]]` or `book["equity"]` a sum of weights.
    """

    def __init__(
        self,
        weights: Any,
        assets: pd.Index,
        groups: Mapping[str, Sequence[str]],
        holdings: np.ndarray,
        covariance: np.ndarray,
        has_opened: bool = False,
    ) -> None:
        self.weights, self.assets, self.groups = weights, assets, groups
        self._holdings, self._covariance, self._has_opened = holdings, covariance, has_opened
        self.changes_over_time = False

    @property
    def holdings(self) -> np.ndarray:
        self.changes_over_time = True
        return self._holdings

    @property
    def covariance(self) -> np.ndarray:
        self.changes_over_time = True
        return self._covariance

    @property
    def is_opening(self) -> bool:
        """Whether this is the first trade out of cash."""
        return not (self.holdings.any() or self._has_opened)

    def compute_volatility(self, weights: Any) -> Any:
        """Return the yearly volatility of a cvxpy vector of weights, as a convex expression."""
        import cvxpy

        values, vectors = np.linalg.eigh(self.covariance)
        return cvxpy.norm2((vectors * np.sqrt(np.maximum(values, 0))).T @ weights)

    def __getitem__(self, names: str | Sequence[str]) -> Any:
        return members(names, self.assets, self.groups) @ self.weights


def members(
    names: str | Sequence[str], assets: pd.Index, groups: Mapping[str, Sequence[str]], owner: str = "A constraint"
) -> np.ndarray:
    """1 for each asset that is named, or is in a named group."""
    chosen: list[str] = []
    for name in [names] if isinstance(names, str) else names:
        if name not in assets and name not in groups:
            hint = suggestion(name, [*groups, *assets])
            raise InputError(f'{owner} names "{name}", which is neither an asset nor a group. {hint}')
        chosen += [name] if name in assets else groups[name]
    return assets.isin(chosen).astype(float)


class Constraint(Settings):
    def on(self, book: Book) -> list[Any]:
        """The cvxpy constraints."""
        raise NotImplementedError

    def __str__(self) -> str:
        stated = self.model_dump(exclude_none=True)
        details = [f"{key} = {listing(v) if isinstance(v, tuple) else v}" for key, v in stated.items() if key != "type"]
        return f"{stated['type']} ({', '.join(details)})"


class _Range(Constraint):
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give min, max or both.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min is {self.min:g}, above max, which is {self.max:g}.")
        return self

    @property
    def stated_ends(self) -> tuple[float, float]:
        """One that is left out is infinite."""
        return -np.inf if self.min is None else self.min, np.inf if self.max is None else self.max


class LinearRange(_Range):
    """Limits on `offset + row @ weights`. They are known without cvxpy, which takes long to import."""

    offset: ClassVar[float] = 0.0

    def row(self, assets: pd.Index, groups: Mapping[str, Sequence[str]]) -> np.ndarray:
        raise NotImplementedError

    @property
    def ends(self) -> tuple[float, float]:
        """Of `row @ weights`."""
        low, high = self.stated_ends
        return low - self.offset, high - self.offset

    def on(self, book: Book) -> list[Any]:
        value, (low, high) = self.row(book.assets, book.groups) @ book.weights, self.ends
        if low == high:
            return [value == low]
        return ([] if self.min is None else [value >= low]) + ([] if self.max is None else [value <= high])


class Bounds(_Range):
    """Limits on each of these assets, or each member of these groups, in place of min_weight and max_weight."""

    type: Literal["bounds"] = "bounds"
    assets: Names = Field(min_length=1)


class Group(LinearRange):
    """Limits on the summed weight of these assets or groups."""

    type: Literal["group"] = "group"
    assets: Names = Field(min_length=1)

    def row(self, assets: pd.Index, groups: Mapping[str, Sequence[str]]) -> np.ndarray:
        return members(self.assets, assets, groups)


class Cash(LinearRange):
    """Limits on what is not invested. A negative `min` allows borrowing."""

    type: Literal["cash"] = "cash"
    offset = 1.0

    def row(self, assets: pd.Index, groups: Mapping[str, Sequence[str]]) -> np.ndarray:
        return -np.ones(len(assets))


class Leverage(Constraint):
    """The most that long and short positions may add up to."""

    type: Literal["leverage"] = "leverage"
    max: float = Field(gt=0)

    def on(self, book: Book) -> list[Any]:
        import cvxpy

        return [cvxpy.norm1(book.weights) <= self.max]


class Turnover(Constraint):
    """The most that purchases plus sales may be in one rebalance. The opening trade is exempt."""

    type: Literal["turnover"] = "turnover"
    max: float = Field(ge=0)

    def on(self, book: Book) -> list[Any]:
        import cvxpy

        return [cvxpy.norm1(book.weights - book.holdings) <= self.max] if not book.is_opening else []


class TrackingError(Constraint):
    """The most yearly volatility against a benchmark of fixed weights."""

    type: Literal["tracking_error"] = "tracking_error"
    max: float = Field(gt=0)
    benchmark: dict[str, float]

    def on(self, book: Book) -> list[Any]:
        return [book.compute_volatility(book.weights - self.align_benchmark(book.assets)) <= self.max]

    def align_benchmark(self, assets: pd.Index) -> np.ndarray:
        return by_asset(self.benchmark, assets, "The tracking_error benchmark")


class OwnConstraint(Constraint):
    """A user's function from a `Book` to a cvxpy constraint, or a list of them."""

    function: Callable[[Book], Any]

    def on(self, book: Book) -> list[Any]:
        import cvxpy

        stated = self.function(book)
        stated = list(stated) if isinstance(stated, list | tuple) else [stated]
        if not all(isinstance(item, cvxpy.constraints.Constraint) and item.is_dcp() for item in stated):
            raise InputError(f"{self} must return convex cvxpy constraints on book.weights.")
        return stated

    def __str__(self) -> str:
        return f"the constraint {getattr(self.function, '__name__', self.function)}"


def compute_signature(item: Constraint, assets: pd.Index, groups: Mapping[str, Sequence[str]]) -> Any:
    """Return a value that changes whenever the linear form of `item` does, also through a variable that it reads.

    A user's constraint is evaluated at one irregular point, which is far quicker than compiling it again.
    """
    if type(item) in _BUILT_IN:
        return item
    if isinstance(item, LinearRange):
        return str(item), np.asarray(item.row(assets, groups), dtype=float).tobytes(), item.ends
    import cvxpy

    count = len(assets)
    weights = cvxpy.Variable(count, value=np.random.default_rng(0).uniform(0.5, 1.5, count))
    book = Book(weights, assets, groups, np.zeros(count), np.eye(count))
    stated = item.on(book)
    if (
        any(isinstance(part, cvxpy.FiniteSet) for part in stated)
        or cvxpy.Problem(cvxpy.Minimize(0), stated).is_mixed_integer()
    ):
        raise InputError(
            f"{item} has a boolean or integer variable, but Markowitz solves only convex problems. State the limit "
            "with continuous variables, or choose the assets first, with a universe."
        )
    arguments = [
        (type(part), argument.is_affine(), bool(argument.parameters()), np.asarray(argument.value, float).tobytes())
        for part in stated
        for argument in part.args
    ]
    return str(item), book.changes_over_time, arguments


_BUILT_IN = (Bounds, Group, Cash, Leverage, Turnover, TrackingError)
_BY_TYPE = {kind.model_fields["type"].default: kind for kind in _BUILT_IN}


def as_constraint(value: Any) -> Constraint:
    """A constraint from itself, a function or a TOML table."""
    if isinstance(value, Constraint):
        return value
    if callable(value):
        return OwnConstraint(function=value)
    kind = value.get("type") if isinstance(value, Mapping) else value
    if not isinstance(value, Mapping) or not isinstance(kind, str) or kind not in _BY_TYPE:
        raise InputError(f'"{kind}" is no type of constraint. {suggestion(kind, _BY_TYPE)}')
    return _BY_TYPE[kind](**value)
