"""What cleaning and noise gain where old rows are noisier or cleaner than new ones, and what they cost elsewhere."""

from itertools import product

import numpy as np
from common import arguments, table
from joblib import Parallel, delayed

from allocator import CleaningForecaster, metrics

ROWS, LATEST, NEW, INPUTS, SIGNAL = 400, 100, 4000, 12, 0.85
WITHOUT = {"cleaning": 0, "noise": "none"}


def score(old: float, new: float, seed: int, wilder: float = 1.0, **settings: object) -> float:
    """The last LATEST training rows are like the new ones. `wilder` scales the old rows' true inputs."""
    random, is_old = np.random.default_rng(seed), (np.arange(ROWS + NEW) < ROWS - LATEST)[:, None]
    x = random.standard_normal((ROWS + NEW, INPUTS)) * np.where(is_old, wilder, 1)
    signal = np.tanh(2 * x[:, 0]) + 0.7 * x[:, 1] * x[:, 2] + 0.8 * np.abs(x[:, 3]) - 0.5 * x[:, 4]
    y = signal / signal[ROWS:].std() * SIGNAL**0.5 + random.standard_normal(len(x)) * (1 - SIGNAL) ** 0.5
    seen = x + np.where(is_old, old, new) * random.standard_normal(x.shape)
    model = CleaningForecaster(random_state=seed, n_jobs=1, **settings).fit(seen[:ROWS], y[:ROWS])
    return metrics.out_of_sample_r2(model.predict(seen[ROWS:]), y[ROWS:], y[:ROWS].mean())


def main() -> None:
    seeds = range(arguments(__doc__, seeds=30).parse_args().seeds)

    def median(old: float, new: float, **settings: object) -> float:
        return float(np.median(Parallel(-1)(delayed(score)(old, new, seed, **settings) for seed in seeds)))

    def row(label: str, old: float, new: float, wilder: float = 1.0) -> list[str]:
        without, default = median(old, new, wilder=wilder, **WITHOUT), median(old, new, wilder=wilder)
        ideal = f"{median(new, new, **WITHOUT) / without:.2f}" if old != new else ""
        return [label, f"{without:.3f}", f"{default:.3f}", f"{default / without:.2f}", ideal]

    cases = [(0, 0), (0.7, 0.7), *(pair[::way] for way, pair in product((1, -1), [(0.4, 0), (0.7, 0), (1, 0)]))]
    rows = [row(f"{old:g}; {new:g}", old, new) for old, new in cases]
    rows.append(row("None, but old inputs were 1.4 times as wide", 0, 0, 1.4))
    table(["Noise in old rows; in new ones", "Without", "Default", "Ratio", "Had all rows been like the new"], rows)


if __name__ == "__main__":
    main()
