"""What a page says of the strategy's settings."""

from collections.abc import Iterable
from pathlib import Path

from allocator.data.settings import SeriesSettings, SignalSettings
from allocator.errors import counted, listing
from allocator.ledger.account import AccountSettings
from allocator.report.blocks import Cell, Table
from allocator.report.formats import money
from allocator.report.words import delay_in_words, model_in_words, prior_in_words, rule_in_words, span_in_words
from allocator.simulation.plan import Plan

_VOLATILITIES = {
    "learned": "An exponential average, corrected by networks as far as they have shown skill on held-out rows.",
    "exponential": "An exponential average of squared returns.",
    "window": "That of the rows which the correlations come from.",
}


def prior_name(plan: Plan) -> str:
    return plan.strategy.believed.prior.track.replace("_", " ")


def stated_rule(plan: Plan) -> str:
    """As a strategy file would have it."""
    portfolio = plan.strategy.portfolio
    chosen = portfolio.rule.model_dump(exclude_defaults=True, exclude={"constraints", "function"})
    return "; ".join(
        [_stated("rule", portfolio.chosen_name, chosen.items()), *map(str, getattr(portfolio.rule, "constraints", ()))]
    )


def _stated(key: str, name: object, values: Iterable[tuple[str, object]]) -> str:
    return "; ".join(f"{key} = {_spelt(value)}" for key, value in [(key, name), *values])


def _spelt(value: object) -> str:
    if isinstance(value, dict):
        return listing((f"{name} {_spelt(item)}" for name, item in value.items()), 20)
    if isinstance(value, tuple):
        return listing(value, 20)
    return str(value).lower() if isinstance(value, bool) else f"{value:g}" if isinstance(value, float) else str(value)


def _defined(name: str, stated: SeriesSettings | SignalSettings) -> str:
    file = getattr(stated, "file", None)
    source = stated.formula or (Path(file).name if isinstance(file, str) else "a table")
    return f"{name} = {source}" + (f", with a lag of {stated.lag}" if stated.lag else "")


def _frictions(plan: Plan) -> str:
    strategy, words = plan.strategy, ""
    if strategy.account is None:
        return "No taxes and no market impact."
    if strategy.orders.fixed_fee:
        words += f"Each trade also costs {strategy.orders.fixed_fee:,g}. "
    if plan.illiquidity is None:
        return f"{words}No taxes, and no market impact{', since no volume is known' if strategy.has_impact else ''}."
    law = f"{strategy.costs.impact:g} times the daily volatility, times the root of its share of a day's volume"
    return f"{words}A trade moves its price by {law}. No taxes."


def account_in_words(account: AccountSettings) -> str:
    words = f"The account starts with {money(account.start_value)}."
    if account.flows:
        more = f"; and {len(account.flows) - 12} more" if len(account.flows) > 12 else ""
        words += f" {'; '.join(map(account.described, account.flows[:12]))}{more}."
    if account.fee_bps:
        words += f" A fee takes {account.fee_bps / 100:g}% of the value a year."
    if account.inflation is not None:
        words += f" Inflation is {account.price_index or f'{float(account.inflation) * 100:g}% a year'}."
    return words


def assumptions(plan: Plan) -> Table:
    strategy, portfolio, cash = plan.strategy, plan.strategy.portfolio, plan.strategy.cash
    beliefs = strategy.believed
    *costs, last = strategy.costs.phrases()
    own_rates = "; some assets have rates of their own" if strategy.costs.assets else ""
    rows: dict[str, str | Cell] = {
        "Rule": Cell(rule_in_words(plan), stated_rule(plan)),
        "Delay": delay_in_words(plan),
        "Costs": f"{', '.join(costs)} and {last}{own_rates}. {_frictions(plan)}",
        "Cash": f"Earns {cash.column}." if cash else "No rate is given, so Sharpe ratios count all return as excess.",
    }
    if strategy.account:
        rows["Account"] = f"{account_in_words(strategy.account)} The baselines get the same flows."
    if portfolio.max_leverage:
        rows["Leverage"] = f"Long and short positions may add up to {portfolio.max_leverage:.0%} of wealth."
    if portfolio.band:
        rows["Band"] = f"A position within {portfolio.band:.2%} of wealth of its target trades only to take up cash."
    if strategy.data.currency:
        rows["Currency"] = strategy.data.currency
    if strategy.universe:
        rows["Universe"] = f"An asset may be chosen only where this is above 0: {strategy.universe}."
    formulas = {name: series for name, series in strategy.series.items() if series.formula}
    for label, section in (("Series", formulas), ("Signals", strategy.signals)):
        if section:
            rows[label] = f"{'; '.join(_defined(name, section[name]) for name in section)}."
    if beliefs.volatility:
        rows["Volatility"] = _VOLATILITIES[beliefs.volatility]
    if settings := strategy.forecasting:
        rows["Prior"] = Cell(prior_in_words(plan), _stated("prior", beliefs.chosen_name, beliefs.prior))
        if beliefs.views:
            rows["Views"] = f"{'; '.join(map(str, beliefs.views))}."
        window, every = strategy.walk_forward.window, plan.refit_every
        fitted = "once" if every >= len(plan.decisions) else f"every {counted(every, 'decision')}"
        kind = "return over cash" if settings.outcome == "excess" else "total return"
        outcome = f"the {kind} in the {span_in_words(plan, plan.horizon)} after a trade"
        shrunk = (
            f"pulled toward the {prior_name(plan)} until they show skill" if settings.shrink else "used as they are"
        )
        rows["Forecast"] = Cell(
            f"Of {outcome}, by {model_in_words(plan)}. Fitted {fitted} on "
            f"{f'the last {window}' if window else 'all'} outcomes complete by then. The forecasts are {shrunk}.",
            _stated("model", settings.model, [("horizon", plan.horizon), ("seed", strategy.seed)]),
        )
        if settings.model == "mean":
            rows["Forecast"] = f"The {prior_name(plan)} alone, for {outcome}."
        if settings.given:
            rows["Forecast"] = f"Given as {settings.given}, and taken for {outcome}."
    survivors = "A universe removes hindsight only if the assets include all that ever were in it"
    survivors = survivors if strategy.universe else "Assets chosen today are survivors"
    rows["Hindsight"] = f"{survivors}, and published statistics may have been revised since."
    return Table("Assumptions", (), list(rows.items()), wide=True, prose=True)
