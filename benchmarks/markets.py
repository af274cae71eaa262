"""Walking forward from 1992 on each G7 bond and equity market: squared error over the historical mean's."""

from pathlib import Path
from typing import Any

import pandas as pd
from common import arguments, table
from joblib import Parallel, delayed

import allocator

CASH = {"de": "de_rate_3m", "fr": "fr_rate_3m"} | {c: f"{c}_policy_rate_eom" for c in ("us", "jp", "gb", "ca")}
EQUITIES = {f"{c} equity": {"price": f"{c}_equity_tr_usd_eom", "class": "equity"} for c in (*CASH, "it")}
VARIANTS = {"Default": {}, "Unshrunk": {"shrink": False}, "Ridge": {"model": "ridge"}}
VARIANTS |= {"On the prior": {"prior": "risk_premium"}, "Prior alone": {"prior": "risk_premium", "model": "mean"}}


def g7_table(folder: Path) -> pd.DataFrame:
    data = allocator.read_table(folder / "g7_monthly.csv")
    # The Bank of Japan had no target rate while it held the rate at zero.
    data.loc[: data[CASH["jp"]].last_valid_index(), CASH["jp"]] = data[CASH["jp"]].fillna(0)
    return data


def error_ratios(
    data: pd.DataFrame, market: dict[str, Any], seed: int, horizon: int, prior: str = "historical", **forecast: Any
) -> pd.Series:
    def errors(prior: str, **forecast: Any) -> pd.Series:
        sections = {"forecast": {"horizon": horizon, **forecast}, "beliefs": {"prior": prior}}
        strategy = market | sections | {"walk_forward": {"start": "1992-01-01"}}
        found = allocator.run(strategy, data, seed=seed, jobs=1).comparison.forecasts
        return ((found.values - found.outcomes) ** 2).sum()

    return errors(prior, **forecast) / errors("historical", model="mean")


def main() -> None:
    options = arguments(__doc__, seeds=5, data=True).parse_args()
    data = g7_table(options.data)
    bonds = {country: {"yield": f"{country}_yield_10y_eom", "maturity": 10} for country in CASH}
    alone = [{"assets": {f"{c} bond": bond}, "cash": {"rate": CASH[c]}} for c, bond in bonds.items()]
    alone += [{"assets": {name: asset}, "cash": {"rate": CASH["us"]}} for name, asset in EQUITIES.items()]

    # Hedged at a fixed exchange rate, a bond earns what it does over its own cash.
    data["par"] = 1.0
    codes = {"de": "DEM", "fr": "FRF", "jp": "JPY", "gb": "GBP", "ca": "CAD"}
    hedged = {f"{c} bond": bonds[c] | {"currency": code, "hedged": True} for c, code in codes.items()}
    pooled = {
        "data": {"currency": "USD"},
        "series": {"par": {"sampling": "end"}},
        "cash": {"rate": CASH["us"]},
        "currencies": {code: {"per_base": "par", "rate": CASH[c]} for c, code in codes.items()},
        "assets": {"us bond": bonds["us"]} | hedged | EQUITIES,
    }

    def medians(markets: list[dict[str, Any]], horizon: int, **variant: Any) -> pd.Series:
        seeds = range(1 if "model" in variant else options.seeds)
        calls = (delayed(error_ratios)(data, market, seed, horizon, **variant) for market in markets for seed in seeds)
        return pd.concat(Parallel(-1)(calls)).groupby(level=0, sort=False).median()

    for horizon in (1, 6):
        columns = {name: medians(alone, horizon, **variant) for name, variant in VARIANTS.items()}
        ratios = pd.DataFrame(columns).assign(Pooled=medians([pooled], horizon))
        ratios.loc["**Median**"] = ratios.median()
        rows = ([name, *(f"{value:.3f}" for value in row)] for name, row in ratios.iterrows())
        table([f"{horizon} month(s) ahead", *ratios], rows)


if __name__ == "__main__":
    main()
