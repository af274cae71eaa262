"""Downloads kept as one Parquet file each.

A refresh replaces the whole history, because adjusted closes are restated after each dividend or split. FRED
drops the past of some series, and Yahoo may not give more than 99 years. There the cache keeps the rows before the
reply's first.
Files are swapped in atomically, so runs at the same time each see one whole version.
"""

import io
import os
from importlib import import_module
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import quote

import pandas as pd
import platformdirs
import pyarrow

from allocator.data.columns import Column
from allocator.errors import DownloadError, InputError, counted
from allocator.storage import write_files

CACHE_FORMAT = 1
FRESH_FOR = pd.Timedelta(hours=4)
FULL_YAHOO_SPAN = pd.Timedelta(days=98 * 365)  # a reply this long has been cut by yfinance's limit of 99 years

Policy = Literal["if_stale", "never", "always"]  # when to download

_SERVICES = {"yahoo": "Yahoo", "fred": "FRED"}


class Download(NamedTuple):
    column: Column
    age: pd.Timedelta


def cache_folder() -> Path:
    return Path(os.environ.get("ALLOCATOR_CACHE") or platformdirs.user_cache_path("allocator"))


def fetch(service: str, symbol: str, policy: Policy = "if_stale") -> Download:
    symbol = symbol.upper()
    path = cache_folder() / service / f"_{quote(symbol, safe='')}.parquet"  # Windows reserves names such as CON
    source, now = f"{_SERVICES[service]} {symbol}", pd.Timestamp.now("UTC")
    table = cached = _read(path)
    if policy == "always" or (policy == "if_stale" and (cached is None or now - _fetched(cached) > FRESH_FOR)):
        try:
            table = import_module(f"allocator.data.downloads.{service}").download(symbol)
            if table.empty:
                raise DownloadError("it has no finished day yet")
            if cached is not None:
                table = _with_past(table, cached, service, path)
        except DownloadError as error:
            kept = "" if cached is None else f" --offline uses the cached copy of {_fetched(cached):%Y-%m-%d}."
            raise DownloadError(f"Cannot download {symbol} from {_SERVICES[service]}: {error}.{kept}") from error
        table.attrs |= {"format": CACHE_FORMAT, "fetched": now.isoformat()}
        write_files(path.parent, {path.name: table.to_parquet(write_page_checksum=True)})
    if table is None:
        state = f"its cache file {path} is damaged" if path.exists() else "it is not in the cache"
        raise InputError(f"{source} is needed offline, but {state}. Run once without --offline, or pass --data.")
    splits = {pd.Timestamp(day): ratio for day, ratio in table.attrs.get("splits", {}).items()}
    currency = table.attrs.get("currency") or None
    closes, volumes = table.get("close"), table.get("volume")
    notes: tuple[str, ...] = ()
    if repaired_count := table.attrs.get("repaired_dividends"):
        notes = (f"{source}: the adjusted closes were corrected for {counted(repaired_count, 'dividend')}.",)
    column = Column(
        symbol, table["value"], source, closes=closes, currency=currency, splits=splits, volumes=volumes, notes=notes
    )
    return Download(column, now - _fetched(table))


def _with_past(table: pd.DataFrame, cached: pd.DataFrame, service: str, path: Path) -> pd.DataFrame:
    """The reply, with the cache's earlier rows where those fit. No history is lost without a word."""
    past = cached[cached.index < table.index[0]]
    if service == "fred" and len(past) and table.index[-1] >= cached.index[-1]:
        ours, theirs = cached["value"].align(table["value"], join="inner")
        if len(ours) and abs(ours.iloc[0] - theirs.iloc[0]) > 0.02 * abs(ours.iloc[0]):
            raise DownloadError(
                f"the reply starts later than the cache and at another level, so they cannot be joined; move {path} "
                "elsewhere to keep it and start afresh"
            )
        return pd.concat([past, table])
    is_full_span = table.index[-1] - table.index[0] >= FULL_YAHOO_SPAN and table.index[-1] >= cached.index[-1]
    if len(past) and is_full_span and len(shared_dates := table.index.intersection(cached.index)):
        # Each dividend or split since the last download has rescaled all adjusted closes. Raw closes do not change.
        scale = table["value"][shared_dates[0]] / cached["value"][shared_dates[0]]
        joined = pd.concat([past.assign(value=past["value"] * scale), table])
        joined.attrs = table.attrs
        return joined
    if len(past) > 5 or 2 * len(table) < len(cached) or table.index[-1] < cached.index[-1]:
        raise DownloadError(f"the reply has less history than the cache; move {path} elsewhere to accept it")
    return table


def _fetched(table: pd.DataFrame) -> pd.Timestamp:
    return pd.Timestamp(table.attrs["fetched"])


def _read(path: Path) -> pd.DataFrame | None:
    """None if the file is absent or damaged."""
    try:
        table = pd.read_parquet(io.BytesIO(path.read_bytes()), page_checksum_verification=True)
        version = int(table.attrs["format"])
    except (OSError, KeyError, ValueError, pyarrow.ArrowException):
        return None
    if version > CACHE_FORMAT:
        raise InputError(f"{path} has cache format {version}, from a later release. Upgrade allocator or delete it.")
    return table
