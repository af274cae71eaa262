"""How much of a characteristic's rank correlation with next month's return the default model keeps."""

import numpy as np
import pandas as pd
from common import arguments, table

import allocator

CASES = {  # stocks, months, the characteristic's monthly autocorrelation, and useless characteristics beside it
    "200 stocks, 20 years": (200, 240, 0.0, 0),
    "200 stocks, 20 years, slow": (200, 240, 0.95, 0),
    "100 stocks, 15 years, 5 useless ones beside it": (100, 180, 0.5, 5),
    "30 stocks, 12 years": (30, 144, 0.5, 0),
}


def information(stocks: int, months: int, memory: float, useless: int, strength: float, seed: int) -> list[float]:
    """The rank IC of the characteristic and of the forecasts, and whether the verdict credits them with skill."""
    random = np.random.default_rng(seed)
    values = random.standard_normal((useless + 1, months, stocks))
    for month in range(1, months):
        values[:, month] = memory * values[:, month - 1] + (1 - memory**2) ** 0.5 * values[:, month]
    own = (random.standard_normal((months, stocks)) + strength * np.roll(values[0], 1, axis=0)) * random.uniform(
        0.04, 0.1, stocks
    )
    returns = own + random.normal(0.007, 0.04, (months, 1)) * random.uniform(0.6, 1.4, stocks)
    labels = pd.date_range("1990", periods=months, freq="ME"), [f"S{place}" for place in range(stocks)]
    signals = {f"x{index}": {"file": pd.DataFrame(table, *labels), "lag": 0} for index, table in enumerate(values)}
    strategy = {"assets": {name: {"price": name} for name in labels[1]}, "signals": signals}
    prices = pd.DataFrame(100 * np.cumprod(1 + returns, axis=0), *labels)
    found = allocator.run(strategy | {"forecast": {"signals": list(signals)}}, prices).evidence
    return [
        *(found.signals[name].information[1].value for name in ("x0", "forecast")),
        found.p_values["clark_west"] <= 0.05,
    ]


def row(name: str, seeds: int) -> list[str]:
    planted, noise = (
        np.array([information(*CASES[name], strength, seed) for seed in range(seeds)]) for strength in (0.175, 0)
    )
    kept = planted[:, 1] / planted[:, 0]
    shares = f"{np.median(kept):.0%} ({kept.min():.0%})"
    return [
        name,
        f"{np.median(planted[:, 0]):.3f}",
        shares,
        f"{np.median(noise[:, 1]):.3f}",
        f"{noise[:, 2].sum():.0f} of {seeds}",
    ]


if __name__ == "__main__":
    count = arguments(__doc__, seeds=10).parse_args().seeds
    header = ["", "Its rank IC", "Share kept (worst seed)", "On noise: rank IC", "On noise: skill claimed"]
    table(header, (row(name, count) for name in CASES))
