"""Tables from Python as pandas frames. Their types say what they hold, so nothing is guessed."""

import datetime
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from allocator import periods
from allocator.errors import InputError


def is_table(value: Any) -> bool:
    """A DataFrame, Series or dictionary of columns, or an Arrow or polars table."""
    return isinstance(value, pd.DataFrame | pd.Series | Mapping) or hasattr(value, "__arrow_c_stream__")


def as_frame(table: Any, name: str) -> pd.DataFrame:
    """A DataFrame whose index is its dates, without a time zone, if any index level or column has typed ones."""
    if not is_table(table):
        raise InputError(f"{name} is a {type(table).__name__}, but it must be a table with dates, such as a DataFrame.")
    try:
        frame = _pandas(table)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} cannot be read as a table: {error}") from None
    if (dates := typed_dates(frame.index)) is not None:
        return frame if dates is frame.index else frame.set_axis(dates)
    labelled = frame.index.nlevels > 1 or not pd.api.types.is_integer_dtype(frame.index)
    flat = frame.reset_index(allow_duplicates=True) if labelled else frame
    dated = {place: dates for place in range(flat.shape[1]) if (dates := typed_dates(flat.iloc[:, place])) is not None}
    if not dated:
        return frame
    place = next((place for place in dated if str(flat.columns[place]).casefold() == "date"), min(dated))
    return flat.iloc[:, [other for other in range(flat.shape[1]) if other != place]].set_axis(dated[place])


def _pandas(table: Any) -> pd.DataFrame:
    if isinstance(table, pd.DataFrame):
        return table
    if isinstance(table, pd.Series):
        return table.to_frame()
    if isinstance(table, Mapping):
        return pd.DataFrame({name: on_local_dates(column) for name, column in table.items()})
    import pyarrow

    return pyarrow.table(table).to_pandas()


def typed_dates(values: pd.Index | pd.Series) -> pd.DatetimeIndex | None:
    """The values on their own clocks, if they are dates, times or periods. A period stands for its last day."""
    if isinstance(values, pd.MultiIndex):
        return None
    if isinstance(values, pd.DatetimeIndex) and values.tz is None:
        return values
    if isinstance(values.dtype, pd.PeriodDtype):
        return pd.PeriodIndex(values).to_timestamp(how="end").normalize()
    if pd.api.types.is_datetime64_any_dtype(values.dtype):
        dates = pd.DatetimeIndex(values)
        return dates.tz_localize(None) if dates.hasnans else exchange_days(dates)
    if pd.api.types.is_object_dtype(values.dtype) and len(values):
        known = pd.Series(values).dropna()
        if len(known) and all(isinstance(value, datetime.date) for value in known):
            return pd.DatetimeIndex([pd.Timestamp(value).tz_localize(None) for value in values])
    return None


def exchange_days(stamps: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Without a time zone, and moved to the day of their exchange if they are on another clock."""
    local = stamps.tz_localize(None)
    hours = ((local - local.normalize()) / pd.Timedelta(hours=1)).to_numpy()
    if not hours.any():
        return local
    shift = periods.exchange_day_shift(periods.day_numbers(local), hours, str(stamps.tz) == "UTC")
    return local + pd.to_timedelta(shift, unit="D") if shift.any() else local


def on_local_dates(values: Any) -> Any:
    """A Series or DataFrame with typed dates as a plain DatetimeIndex; anything else as it is."""
    if not isinstance(values, pd.Series | pd.DataFrame):
        return values
    dates = typed_dates(values.index)
    return values if dates is None or dates is values.index else values.set_axis(dates)


def floats(values: Any, name: str) -> np.ndarray:
    """As an array, with NaN for any kind of missing value."""
    try:
        if isinstance(values, pd.Series | pd.DataFrame):
            return values.to_numpy(dtype=float, na_value=np.nan)
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from None
