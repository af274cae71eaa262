"""`read_table` beside plain `pandas.read_csv`."""

import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
from common import random_prices, seconds, table

import allocator


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "prices.csv"
        for label, prices, dialect in (
            ("500 × 5,000, all digits", random_prices(5000, 500), {}),
            ("500 × 5,000, two decimals", random_prices(5000, 500).round(2), {}),
            ("5,000 × 5,000, two decimals", random_prices(5000, 5000).round(2), {}),
            (
                "500 × 5,000, semicolons and decimal commas",
                random_prices(5000, 500).round(2),
                {"sep": ";", "decimal": ","},
            ),
            ("5 × 2,500, two decimals", random_prices(2500, 5).round(2), {}),
        ):
            prices.to_csv(path, **dialect)
            plain, ours = (
                seconds(work, 3)
                for work in (partial(pd.read_csv, path, **dialect), partial(allocator.read_table, path))
            )
            rows.append([label, f"{plain:.3f}", f"{ours:.3f}", f"{ours / plain:.2f}"])
    table(["Columns × rows", "pandas, s", "allocator, s", "Ratio"], rows)


if __name__ == "__main__":
    main()
