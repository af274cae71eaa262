"""`[factors]`: a file of factor returns, such as Kenneth French's, to explain a strategy by."""

from typing import Any, Literal, NamedTuple

import pandas as pd
from pydantic import model_validator

from allocator import periods
from allocator.data.columns import LOG_UNITS, convert_to_fractions, seems_percent, suggest_log_unit
from allocator.data.files.tables import read_file, read_frame
from allocator.data.settings import DataSettings, OwnFile
from allocator.errors import InputError, format_setting, listing, suggestion
from allocator.settings import Names

_MOST_FACTORS = 30
_UNIT_NAMES = {
    "percent": "percent",
    "fraction": "fractions",
    "log": "logarithms",
    "log_percent": "logarithms in percent",
}


class FactorSettings(OwnFile):
    columns: Names = ()
    unit: Literal["percent", "fraction", "log", "log_percent"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_file_alone(cls, values: Any) -> Any:
        return {"file": values} if isinstance(values, str | pd.DataFrame) else values

    @model_validator(mode="after")
    def _need_file(self) -> "FactorSettings":
        if self.file is None:
            raise ValueError("file is missing.")
        return self


class Factors(NamedTuple):
    """Fractions, dated at the ends of their periods."""

    returns: pd.DataFrame
    cash: pd.Series | None  # the file's RF
    description: str


def load_factors(settings: FactorSettings, data: DataSettings) -> Factors:
    source, reading = settings.file, data.replace(**settings.reading())
    table = (
        read_file(source, reading) if isinstance(source, str) else read_frame(source, "The table of factors", reading)
    )
    by_lower = {str(name).lower(): name for name in table.frame}
    for name in settings.columns:
        if name.lower() not in by_lower:
            raise InputError(
                f'factors.columns names "{name}", which {table.source} lacks. {suggestion(name, table.frame)}'
            )
    names = [by_lower[name.lower()] for name in settings.columns] or [n for key, n in by_lower.items() if key != "rf"]
    if not 0 < len(names) <= _MOST_FACTORS:
        raise InputError(f"{table.source} has {len(names)} factors. Name from 1 to {_MOST_FACTORS} in factors.columns.")
    frame = table.frame.dropna(subset=names)
    if len(frame) < 3:
        raise InputError(
            f"{table.source} has too few rows with all of {listing(names)}. Name fewer in factors.columns."
        )
    if len(levels := [name for name in names if frame[name].min() > 0 and frame[name].autocorr() > 0.9]):
        raise InputError(f"{table.source}: {listing(levels)} looks like prices or rates, but factors are returns.")
    for name in names if settings.unit not in (*LOG_UNITS, "fraction") else ():
        if log_unit := suggest_log_unit(table.column(name)):
            raise InputError(
                f'{table.source}: "{name}" is named like logarithmic returns. If the file holds them, set '
                f"{format_setting(('factors', 'unit'), log_unit)}; if it holds simple returns as fractions, set "
                f"{format_setting(('factors', 'unit'), 'fraction')}."
            )
    in_percent = table.percent & set(names) or any(seems_percent(frame[name]) for name in names)
    unit = settings.unit or ("percent" if in_percent else "fraction")
    frequency = periods.infer_frequency(dates := pd.DatetimeIndex(frame.index))
    ends = dates if frequency in ("daily", "weekly") else periods.period_ends(dates, frequency)
    frame = convert_to_fractions(frame.set_axis(ends)[~ends.duplicated()], unit)
    description = f"{table.source}: {frequency} returns, read as {_UNIT_NAMES[unit]}"
    description += f", from {ends[0]:%Y-%m-%d} to {ends[-1]:%Y-%m-%d}"
    return Factors(frame[names], frame[by_lower["rf"]] if "rf" in by_lower else None, description)
