"""The strategy file. docs/strategy.md describes every key."""

import os
import tomllib
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd
from pydantic import Field, SerializeAsAny, field_validator, model_validator

from allocator.beliefs.priors import PRIORS, Equilibrium, Prior, RiskPremium
from allocator.beliefs.settings import BeliefSettings
from allocator.copying import copy_of
from allocator.costs import Costs
from allocator.data.derived import Formulas
from allocator.data.factors import FactorSettings
from allocator.data.published import as_yield
from allocator.data.settings import AssetSettings, MarketSettings, OwnFile
from allocator.errors import InputError
from allocator.forecast.models import Forecaster
from allocator.forecast.settings import ForecastSettings, WalkForwardSettings
from allocator.ledger.account import AccountSettings
from allocator.orders.settings import OrderSettings
from allocator.portfolio.function_state import restore_initial_state
from allocator.portfolio.markowitz import Markowitz
from allocator.portfolio.settings import PortfolioSettings
from allocator.settings import Settings, varied
from allocator.weights import Mix, by_asset

STRATEGY_FORMAT = 1
MOST_BYTES = 2_000_000


class _Weighted(Settings):
    weights: Mix


class Strategy(MarketSettings):
    """Data, forecast, rule and costs. Sections may be given as dictionaries."""

    format: int = STRATEGY_FORMAT
    name: str = "Strategy"
    seed: int = Field(0, ge=0)
    benchmark: Any = None  # "cash", a name, weights by name, or a table like an asset's
    factors: FactorSettings | None = None
    forecast: ForecastSettings | None = None
    walk_forward: WalkForwardSettings = Field(default_factory=WalkForwardSettings)
    beliefs: BeliefSettings = Field(default_factory=BeliefSettings)
    portfolio: PortfolioSettings = Field(default_factory=PortfolioSettings)
    costs: SerializeAsAny[Costs] = Field(default_factory=Costs)
    account: AccountSettings | None = None
    orders: OrderSettings = Field(default_factory=OrderSettings)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        """Read a TOML file. Its data files are relative to it, and its name defaults to the file's."""
        path = Path(path)
        try:
            if path.stat().st_size > MOST_BYTES:
                raise InputError("a strategy file may have up to 2 MB. Is this a data file?")
            values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            strategy = cls(**values)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}.") from None
        except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
            raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from None
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

        def beside(name: str) -> str:
            return str(path.parent / Path(name).expanduser())

        def located(section: Any) -> Any:
            return section.replace(file=beside(section.file)) if section and section.file else section

        return strategy.replace(
            name=strategy.name if "name" in strategy.model_fields_set else path.stem,
            data=strategy.data.replace(files=list(map(beside, strategy.data.files))),
            signals={name: located(signal) for name, signal in strategy.signals.items()},
            factors=located(strategy.factors),
        )

    @field_validator("format")
    @classmethod
    def _check_format(cls, version: int) -> int:
        if version != STRATEGY_FORMAT:
            raise ValueError(f"this release reads format {STRATEGY_FORMAT}, not {version}. Upgrade allocator.")
        return version

    @field_validator("benchmark")
    @classmethod
    def _check_benchmark(cls, benchmark: Any) -> Any:
        if benchmark is None or isinstance(benchmark, str | AssetSettings):
            return benchmark
        if not isinstance(benchmark, Mapping):
            raise ValueError('give a series such as "SPY", a mix such as { SPY = 0.6, AGG = 0.4 }, or "cash".')
        if any(isinstance(value, str) and key.lower() in AssetSettings.roles for key, value in benchmark.items()):
            return AssetSettings(**benchmark)
        return _Weighted(weights=benchmark).weights

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        assets, beliefs = pd.Index(self.assets), self.believed
        self.costs.rates(assets)
        if self.costs.impact not in (0, Costs().impact) and not self.account:
            raise ValueError("costs.impact depends on the size of the trades, so it needs account.start_value.")
        self.portfolio.rule.check(assets, self.groups)
        for key, mix in (("benchmark", self.benchmark_mix), ("portfolio.otherwise", self.portfolio.otherwise)):
            if any(name.lower() == "cash" and name not in assets for name in mix or ()):
                raise ValueError(f'{key} names "cash", which is no asset. Leave it out: what is not named is cash.')
        for name, part in self.outside.assets.items() if self.outside else ():
            if part.price and (rate := as_yield(self.facts(name).fred or name)) and rate.certain:
                raise ValueError(
                    f'benchmark names {name}, a yield. Write {{ yield = "{name}", maturity = 10 }}, or rate.'
                )
        by_asset(self.portfolio.otherwise or {}, assets, "portfolio.otherwise")
        self.formulas  # noqa: B018
        for view in beliefs.views:
            by_asset(view.assets, assets, "A view")
        if isinstance(beliefs.prior, Equilibrium):
            if beliefs.prior.weights is None:
                raise ValueError(
                    'prior = "equilibrium" needs weights to imply returns from. Put a line such as '
                    "benchmark = { SPY = 0.6, AGG = 0.4 } at the top of the file."
                )
            by_asset(beliefs.prior.weights, assets, 'The mix behind prior = "equilibrium"')
        return self

    @cached_property
    def formulas(self) -> Formulas:
        return Formulas(self, self.needed_signals | (self.forecast.formulas if self.forecast else {}))

    @property
    def needed_signals(self) -> dict[str, str]:
        """By key, the signals without which no decision can be made."""
        needed = {f"portfolio.{key}": text for key, text in self.portfolio.formulas.items()}
        needed |= {"forecast.given": self.forecast.given} if self.forecast and self.forecast.given else {}
        return needed | ({"universe": self.universe} if self.universe else {})

    @property
    def benchmark_mix(self) -> dict[str, float] | None:
        """Empty for cash."""
        if isinstance(self.benchmark, AssetSettings):
            return {self.benchmark.column: 1.0}
        if isinstance(self.benchmark, str):
            return (
                {} if self.benchmark.lower() == "cash" and self.benchmark not in self.assets else {self.benchmark: 1.0}
            )
        return self.benchmark

    @cached_property
    def outside(self) -> MarketSettings | None:
        """The market of the benchmark's parts that are no assets."""
        described = self.benchmark if isinstance(self.benchmark, AssetSettings) else None
        parts = {name: described or {"price": name} for name in self.benchmark_mix or () if name not in self.assets}
        sections = {key: getattr(self, key) for key in ("data", "series", "cash", "currencies")}
        return MarketSettings(assets=parts, **sections) if parts else None

    @property
    def has_impact(self) -> bool:
        """Whether trades move prices, where volumes are known."""
        return self.account is not None and self.costs.impact > 0

    @property
    def own_files(self) -> list[OwnFile]:
        """The sections that name a file of their own, or hold a table."""
        return [section for section in (*self.signals.values(), self.factors) if section and section.file is not None]

    @property
    def usual_prior(self) -> Prior:
        if self.forecast and self.forecast.formulas:
            # Each asset's own history and trend would blur what the user's signals say of the differences.
            return RiskPremium().flat()
        return PRIORS[self.portfolio.rule.usual_prior]()

    @cached_property
    def believed(self) -> BeliefSettings:
        """`beliefs`, with what they leave open filled in. `volatility` stays None if no risk is estimated."""
        beliefs, rule = self.beliefs, self.portfolio.rule
        prior = beliefs.prior if "prior" in beliefs.model_fields_set else self.usual_prior
        if isinstance(prior, Equilibrium):
            aversion = rule.risk_aversion if isinstance(rule, Markowitz) else Markowitz().risk_aversion
            prior = prior.replace(
                weights=prior.weights or self.benchmark_mix or None, risk_aversion=prior.risk_aversion or aversion
            )
        volatility = beliefs.volatility
        if volatility is None and self.portfolio.estimates_risk:
            volatility = "window" if rule.risk_model.shapes_volatility else "learned"
        return beliefs.replace(prior=prior, volatility=volatility)

    @property
    def forecasting(self) -> ForecastSettings | None:
        """The forecast settings in force: the defaults, if the rule needs a forecast and none is described."""
        return self.forecast or (ForecastSettings() if self.portfolio.rule.needs_forecast else None)

    @property
    def own_parts(self) -> dict[str, Any]:
        """The parts that are the user's code, which no settings describe."""
        rule, forecast = self.portfolio.rule, self.forecast
        parts = {
            "rule": [rule],
            "constraints": rule.constraints if isinstance(rule, Markowitz) else [],
            "model": [] if forecast is None else [forecast.kind if isinstance(forecast.model, str) else forecast.model],
            "prior": [self.believed.prior],
            "costs": [self.costs],
        }
        return {name: items for name, items in parts.items() if not all(map(_is_built_in, items))}

    @cached_property
    def groups(self) -> dict[str, tuple[str, ...]]:
        """The assets of each class and group, for constraints."""
        groups: dict[str, list[str]] = {}
        for name, asset in self.assets.items():
            for group in dict.fromkeys(filter(None, [asset.asset_class, *asset.groups])):
                groups.setdefault(group, []).append(name)
        return {group: tuple(names) for group, names in groups.items()}

    def described(self, **choice: Any) -> dict[str, Any]:
        """Every setting, defaults included, in the file's own layout. `choice` may include or exclude sections."""
        filled = self.model_copy(update={"forecast": self.forecasting, "beliefs": self.believed})
        values = filled.model_dump(by_alias=True, exclude_none=True, **choice)
        # To state a series' default, such as its sampling, says more than to leave it out.
        if "series" in values:
            values["series"] = {name: self.facts(name).model_dump(exclude_unset=True) for name in self.series}
        return values

    def varied(self, changes: Mapping[str, Any]) -> Self:
        """A copy with some settings changed, which are named by dotted keys such as "forecast.horizon"."""
        try:
            return varied(self, changes)
        except InputError as error:
            settings = ", ".join(f"{key} = {value}" for key, value in changes.items())
            raise InputError(f"With {settings}: {error}") from None

    def detached(self, functions: bool = True) -> Self:
        """With a rule that shares no memory with this one's. Built-in rules have none."""
        if not self.own_parts:
            return self
        portfolio = restore_initial_state(self.portfolio) if functions else self.portfolio
        return self.replace(portfolio=copy_of(portfolio, functions))


def _is_built_in(part: Any) -> bool:
    """Whether settings say all that it does."""
    kind = part if isinstance(part, type) else type(part)
    ours = issubclass(kind, Settings | Forecaster) and kind.__module__.startswith("allocator.")
    return ours and not hasattr(part, "function")
