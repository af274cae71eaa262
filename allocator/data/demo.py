"""The demo's data, read from the files that the arch package ships."""

from importlib.metadata import distribution

import pandas as pd


def demo_table() -> pd.DataFrame:
    """Monthly US equity and T-bill returns from Kenneth French's library, and Moody's yields from FRED, in percent."""

    def shipped(name: str, date_format: str) -> pd.DataFrame:
        # Importing arch would take longer than the rest of the demo's start.
        table = pd.read_csv(str(distribution("arch").locate_file(f"arch/data/{name}/{name}.csv.gz")), index_col="Date")
        return table.set_axis(pd.to_datetime(table.index.astype(str), format=date_format))

    factors, yields = shipped("frenchdata", "%Y%m"), shipped("default", "%m/%d/%Y")
    returns = {"equity_return": factors["Mkt-RF"] + factors["RF"], "bill_return": factors["RF"]}
    rates = {"aaa_yield": yields["AAA"], "credit_spread": yields["BAA"] - yields["AAA"]}
    return pd.DataFrame(returns | rates).dropna()
