"""Yahoo's daily closes, through yfinance."""

from typing import Any
from urllib.parse import quote

import pandas as pd
import yfinance
from yfinance.data import YfData
from yfinance.exceptions import YFRateLimitError, YFTickerMissingError

from allocator.data.currencies import major_unit
from allocator.data.downloads.cache import FULL_YAHOO_SPAN
from allocator.data.downloads.dividends import repair_dividend_adjustments
from allocator.data.downloads.retrying import TIMEOUT, BusyError, is_interrupted, patiently
from allocator.errors import DownloadError

_CHART = "https://query2.finance.yahoo.com/v8/finance/chart/"
# yfinance's own session is libcurl's, whose errors carry these codes when a connection breaks after it was made.
_INTERRUPTED_CURL_CODES = (18, 52, 55, 56)  # PARTIAL_FILE, GOT_NOTHING, SEND_ERROR, RECV_ERROR

session: Any = None  # an HTTP session to use in place of yfinance's own, for instance behind a proxy


@patiently
def download(symbol: str) -> pd.DataFrame:
    """The whole history of finished days: `value` is adjusted, and `close` and `volume` are as on the day."""
    YfData.cache_get.cache_clear()  # yfinance remembers error pages too, and a retry would send nothing
    hidden = yfinance.config.debug.hide_exceptions
    yfinance.config.debug.hide_exceptions = False
    try:
        ticker = yfinance.Ticker(symbol, session=session)
        bars = ticker.history(period="max", auto_adjust=False, keepna=True, timeout=TIMEOUT)
        facts = ticker.history_metadata
        if len(bars) and bars.index[-1] - bars.index[0] >= FULL_YAHOO_SPAN:
            bars = _prepend_older_bars(symbol, bars)
    except YFRateLimitError as error:
        raise BusyError("it kept limiting the rate of requests") from error
    except Exception as error:  # a server's error page fails somewhere in yfinance's parser, with any type
        raise _failure(symbol, error) from error
    finally:
        yfinance.config.debug.hide_exceptions = hidden
    if bars.empty or bars["Close"].isna().all():
        raise DownloadError("it returned no prices")

    # Yahoo divides past closes by later splits.
    splits = bars["Stock Splits"].replace(0, 1).fillna(1)
    later_splits = splits[::-1].cumprod()[::-1] / splits
    currency, unit = major_unit(facts.get("currency") or "")
    adjusted_closes, repaired_count = repair_dividend_adjustments(bars, _adjusted_closes(bars), unit != 1)
    table = pd.DataFrame({"value": adjusted_closes, "close": bars["Close"] * later_splits}) * unit
    # It multiplies their volumes, and gives those of coins in money.
    per_share = bars["Close"] if facts.get("instrumentType") == "CRYPTOCURRENCY" else later_splits
    table["volume"] = (bars["Volume"] / per_share).fillna(0)
    days = bars.index.tz_localize(None).normalize().as_unit("us").rename("date")
    table = table.set_axis(days)
    table = table[table.index < _first_unfinished_day(facts, bars.index.tz)].dropna()
    table = table[~table.index.duplicated(keep="last")]
    table.attrs["currency"] = currency
    table.attrs["repaired_dividends"] = repaired_count
    # Holdings already reflect a split whose first bar is still open.
    table.attrs["splits"] = {
        f"{day:%Y-%m-%d}": float(ratio)
        for day, ratio in splits.set_axis(days)[splits.to_numpy() != 1].items()
        if not (table.index >= day).any()
    }
    return table


def _prepend_older_bars(symbol: str, bars: pd.DataFrame) -> pd.DataFrame:
    """Return `bars` after the rows that `period="max"` cuts off. Yahoo refuses some requests for over 100 years."""
    first = bars.index[0]
    span = {"start": f"{first.year - 50}-01-01", "end": f"{first:%Y-%m-%d}"}
    try:
        older = yfinance.Ticker(symbol, session=session).history(
            **span, auto_adjust=False, keepna=True, timeout=TIMEOUT
        )
    except Exception:  # there may be no older rows, and the cache keeps any that it has
        return bars
    return pd.concat([older[older.index < first], bars]) if len(older) else bars


def _failure(symbol: str, error: Exception) -> DownloadError:
    """yfinance calls a symbol missing after any error in JSON, so Yahoo is asked whether it is."""
    kind = type(error).__name__
    if isinstance(error, YFTickerMissingError) or kind == "HTTPError":
        try:
            reply = YfData(session=session).get(_CHART + quote(symbol), {"range": "1d"}, timeout=TIMEOUT)
        except (OSError, YFRateLimitError):
            return BusyError("it kept failing to answer")
        if reply.status_code == 404 or '"Not Found"' in reply.text:
            return DownloadError("it has no prices for that symbol, which may be misspelt or delisted")
        return BusyError("it kept giving no prices" if reply.ok else f"it kept answering {reply.status_code}")
    if "Timeout" in kind:
        return BusyError("it kept timing out")
    if is_interrupted(error) or getattr(error, "code", None) in _INTERRUPTED_CURL_CODES:
        return BusyError(f"its replies kept breaking off ({kind})")
    if isinstance(error, OSError) and not isinstance(error, ValueError):
        return DownloadError(f"there was no answer ({kind})")
    return BusyError(f"its replies could not be read ({kind})")


def _adjusted_closes(bars: pd.DataFrame) -> pd.Series:
    """Yahoo adds many funds' capital gains to their dividends, and then adjusts for both. This counts them once.

    Whether it has done so shows in how far the close fell. yfinance's `repair` corrects the same, but also rewrites
    other prices and the currency, makes more requests, and fails on a fund whose gains were counted once.
    """
    known = bars.dropna(subset=["Close", "Adj Close"])
    close, before = known["Close"], known["Close"].shift()
    gains = known.get("Capital Gains", 0 * close).fillna(0) / before
    factor = known["Adj Close"] / close
    adjusted_for, fall = 1 - factor.shift() / factor, 1 - close / before  # as shares of the close before
    doubtful = (gains > 0) & (adjusted_for > 1.9 * gains)
    if (fall - adjusted_for + gains)[doubtful].abs().sum() >= (fall - adjusted_for)[doubtful].abs().sum():
        return bars["Adj Close"]
    steps = ((1 - adjusted_for + gains) / (1 - adjusted_for)).where(doubtful, 1)
    return (known["Adj Close"] * steps[::-1].cumprod()[::-1] / steps).reindex(bars.index)


def _first_unfinished_day(facts: Any, zone: Any) -> pd.Timestamp:
    now = pd.Timestamp.now(zone)
    end = facts.get("currentTradingPeriod", {}).get("regular", {}).get("end")
    closed_today = end is not None and not (end > now and end.date() == now.date())
    return pd.Timestamp(now.date()) + pd.Timedelta(days=int(closed_today))
