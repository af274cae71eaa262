"""How often each test rejects at the 5% level, in worlds without skill and with a strong planted signal.

A world has 30 years of months: an equity with drift and clustered volatility, a bond made from a yield, and
persistent inputs. Forecasts look three months ahead, so they overlap.
"""

from typing import Any

import numpy as np
import pandas as pd
from common import arguments, table
from joblib import Parallel, delayed
from scipy.signal import lfilter

import allocator
from allocator import metrics
from allocator.evidence import bootstrap

MONTHS = 360
TESTS = ["Pesaran-Timmermann", "Clark-West", "Diebold-Mariano", "Sharpe interval", "Luck test", "Look-ahead"]


def world(seed: int, strength: float) -> pd.DataFrame:
    random = np.random.default_rng(seed)

    def persistent(memory: float) -> np.ndarray:
        return lfilter([(1 - memory**2) ** 0.5], [1, -memory], random.standard_normal(MONTHS + 100))[100:]

    signal, storm = persistent(0.9), np.exp(0.4 * persistent(0.93))
    shocks = random.multivariate_normal([0, 0], [[1, 0.2], [0.2, 1]], MONTHS).T * storm
    planted = strength * np.r_[0, signal[:-1]]
    bond_yield = 9 - np.cumsum(0.15 * (shocks[1] + planted - strength * signal.mean()))
    # Cash pays the bond's yield less a constant, so that carry foretells nothing.
    cash = bond_yield - 1
    equity = np.r_[0, cash[:-1]] / 1200 + 0.004 + 0.04 * (shocks[0] + planted)
    columns = {
        "equity": np.cumprod(1 + equity),
        "yield": bond_yield,
        "cash": cash,
        "signal": signal,
        "slow": persistent(0.98),
    }
    return pd.DataFrame(columns, pd.date_range("1990", periods=MONTHS, freq="ME"))


def strategy(model: str, rule: str) -> dict[str, Any]:
    return {
        "assets": {"equity": {"price": "equity"}, "bond": {"yield": "yield", "maturity": 10}},
        "series": {"signal": {"lag": 0}, "slow": {"lag": 0}, "equity": {"sampling": "end"}},
        "cash": {"rate": "cash"},
        "forecast": {"model": model, "horizon": 3, "inputs": ["signal", "slow", "yield"]},
        "walk_forward": {"start": "2000-01-01", "refit_every": 40},
        "portfolio": {"rule": "sign", "long_only": False} if rule == "sign" else {"rule": rule},
    }


def rejections(seed: int, strength: float, model: str) -> list[float]:
    """1 where a test rejects, NaN where it is undefined. Even worlds trade by the sign rule, odd by Markowitz."""
    result = allocator.audit(strategy(model, ("sign", "markowitz")[seed % 2]), world(seed, strength), jobs=1)
    found = result.evidence
    low = found.comparisons[result.luck.baseline].interval[0]
    margins = np.array([*(0.05 - p for p in found.p_values.values()), low - 1e-9, 0.05 - result.p_value])
    return [*np.where(np.isnan(margins), np.nan, margins >= 0), result.look_ahead]


def share(outcomes: np.ndarray) -> str:
    """Of the worlds in which there is an answer; the others are counted apart."""
    undefined = np.isnan(outcomes).sum()
    rate = f"{np.nanmean(outcomes):.1%}" if undefined < len(outcomes) else "–"
    return f"{rate} ({undefined} undefined)" if undefined else rate


def stormy_returns(random: np.random.Generator, rows: int, per_year: int) -> np.ndarray:
    """Two correlated assets with heavy tails and clustered volatility, as (rows, 2)."""
    memory = 0.93 ** (12 / per_year)
    level = lfilter([(1 - memory**2) ** 0.5], [1, -memory], random.standard_normal(rows + 10 * per_year))[-rows:]
    shocks = random.standard_t(6, (rows, 2)) * (4 / 6) ** 0.5 @ np.array([[1, 0.6], [0, 0.8]])
    returns = np.array([0.07, 0.04]) / per_year + 0.14 / per_year**0.5 * np.exp(0.3 * level)[:, None] * shocks
    return np.maximum(returns, -0.9)


def coverage(rows: int, per_year: int, worlds: int) -> list[str]:
    """How often each 95% interval holds the value that a very long history gives."""
    long = stormy_returns(np.random.default_rng(0), 4_000_000, per_year)
    sharpe = metrics.sharpe_ratio(long, periods_per_year=per_year)
    truths = [np.expm1(np.log1p(long[:, 0]).mean() * per_year), sharpe[0], sharpe[0] - sharpe[1]]
    truths += [np.mean(long[:, 0] > 0), long[:, 0].sum() / np.abs(long[:, 0]).sum()]

    def covered(seed: int) -> np.ndarray:
        own, rival = stormy_returns(np.random.default_rng([1, seed]), rows, per_year).T
        found = bootstrap.return_intervals(own, np.zeros(rows), {"rival": rival}, per_year)
        sides = bootstrap.forecast_intervals(np.ones((rows, 1)), own[:, None], 1)
        low, high = np.transpose([*found.measures.values(), found.leads["rival"], *sides.values()])
        return np.where(np.isnan(low), np.nan, (low <= truths) & (truths <= high))

    return [share(column) for column in np.transpose(Parallel(-1)(delayed(covered)(seed) for seed in range(worlds)))]


def leaks_caught(seed: int) -> list[bool]:
    data, settings = world(seed, 0), strategy("ridge", "sign")
    as_column = settings | {"forecast": settings["forecast"] | {"inputs": ["tomorrow"]}}
    as_column["series"] = {"tomorrow": {"lag": 0}}
    future = np.sign(data["equity"].pct_change().shift(-1) - data["cash"] / 1200).fillna(0)
    return [
        allocator.audit(*given, shuffles=1, jobs=1, **more).look_ahead
        for given, more in (
            ((as_column, data.assign(tomorrow=data["equity"].shift(-1))), {}),
            ((settings, data), {"inputs": {"centred": lambda table: table["equity"].rolling(5, center=True).mean()}}),
            ((settings, data), {"inputs": {"scaled": lambda table: table["slow"] / table["slow"].std()}}),
            ((settings, data), {"rule": lambda situation: {"equity": future[situation.date]}}),
        )
    ]


def main() -> None:
    worlds = arguments(__doc__, seeds=200).parse_args().seeds
    cases = [("ridge", 0, worlds), ("ridge", 0.6, worlds // 4), ("unified", 0, 30), ("unified", 0.6, 10)]
    rows = []
    for model, strength, count in cases:
        found = np.array(Parallel(-1)(delayed(rejections)(seed, strength, model) for seed in range(count)))
        rows.append([f"{count}, {'planted signal' if strength else 'no skill'}, {model}", *map(share, found.T)])
    table(["Worlds", *TESTS], rows)
    spans = {"3 monthly years": (36, 12), "10 monthly years": (120, 12), "30 monthly years": (360, 12)}
    spans["10 daily years"] = 2520, 252
    table(
        ["Record", "Annualized return", "Sharpe ratio", "Lead", "Hit rate", "Realized potential"],
        ([name, *coverage(*span, 5 * worlds)] for name, span in spans.items()),
    )
    caught = np.mean(Parallel(-1)(delayed(leaks_caught)(seed) for seed in range(10)), axis=0)
    table(
        ["Planted leaks caught", "Shifted column", "Centred average", "Scaled on all rows", "Rule that peeks"],
        [["10 worlds", *(f"{found:.0%}" for found in caught)]],
    )


if __name__ == "__main__":
    main()
