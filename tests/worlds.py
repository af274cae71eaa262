"""Made-up markets for the tests."""

from pathlib import Path

import numpy as np
import pandas as pd

ROOT = Path(__file__).parents[1]
HISTORICAL = {"prior": "historical", "volatility": "window"}  # the beliefs of release 0.1.0


def walk(rows=240, assets="AB", freq="ME", seed=0, drift=0.06, volatility=0.16, start="1990-01-01"):
    """Prices that follow independent random walks."""
    per_year = {"ME": 12, "MS": 12, "B": 252, "D": 365}.get(freq, 52)
    steps = np.random.default_rng(seed).normal(drift / per_year, volatility / per_year**0.5, (rows, len(assets)))
    dates = pd.date_range(start, periods=rows, freq=freq, name="date")
    return pd.DataFrame(100 * np.exp(steps.cumsum(axis=0)), dates, list(assets))


def planted(rows=300, seed=0, strength=0.03):
    """`signal` foretells A's next return, and says nothing of B's."""
    table = walk(rows, seed=seed, volatility=0.1)
    table["signal"] = np.random.default_rng([seed, 1]).standard_normal(rows)
    table["A"] *= np.exp(strength * table["signal"].shift().fillna(0).cumsum())
    return table


def strategy(assets="AB", **sections):
    """The input `signal` is known at once."""
    if "signal" in sections.get("forecast", {}).get("inputs", ()):
        sections.setdefault("series", {"signal": {"lag": 0}})
    return {"assets": {name: {"price": name} for name in assets}, **sections}


def daily(**columns):
    rows = len(next(iter(columns.values())))
    return pd.DataFrame(columns, pd.bdate_range("2024-01-01", periods=rows), dtype=float)


def write_strategy(folder, table, text):
    table.to_csv(folder / "prices.csv")
    (folder / "strategy.toml").write_text(f'data.files = ["prices.csv"]\n{text}', encoding="utf-8")
    return folder / "strategy.toml"


def stormy(rows=2500, assets="ABCD", seed=0):
    """Daily prices whose log volatility is a persistent autoregression, and that true yearly volatility."""
    random, level = np.random.default_rng(seed), np.zeros((rows, len(assets)))
    for row in range(1, rows):
        level[row] = 0.97 * level[row - 1] + 0.12 * random.standard_normal(len(assets))
    volatility, dates = 0.15 * np.exp(level), pd.bdate_range("2000-01-03", periods=rows, name="date")
    steps = 0.0002 + volatility / 252**0.5 * random.standard_normal(level.shape)
    return pd.DataFrame(100 * np.exp(steps.cumsum(axis=0)), dates, list(assets)), volatility


def linked():
    """Ten monthly years of five assets that move together to different degrees."""
    table = walk(120, "ABCDE")
    table = table.mul(table["A"] ** 0.5, axis=0)
    return table.assign(D=table["D"] * table["B"])


def stocks(assets=60, rows=180, strength=0.18, memory=0.0, seed=0):
    """Monthly prices with a market factor and unequal risks, and a characteristic that foretells their next returns."""
    random = np.random.default_rng(seed)
    value = random.standard_normal((rows, assets))
    for row in range(1, rows):
        value[row] = memory * value[row - 1] + (1 - memory**2) ** 0.5 * value[row]
    own = random.standard_normal(value.shape) + strength * np.roll(value, 1, axis=0)
    returns = random.normal(0.007, 0.04, (rows, 1)) * random.uniform(0.6, 1.4, assets) + own * random.uniform(
        0.04, 0.1, assets
    )
    labels = pd.date_range("1990", periods=rows, freq="ME", name="date"), [f"S{place}" for place in range(assets)]
    return pd.DataFrame(100 * np.cumprod(1 + returns, axis=0), *labels), pd.DataFrame(value, *labels)
