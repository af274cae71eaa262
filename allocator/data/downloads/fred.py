"""FRED's chart download, which needs no key."""

import pandas as pd
import requests

from allocator.data.downloads.retrying import TIMEOUT, BusyError, is_interrupted, patiently
from allocator.data.files.grids import text_grid
from allocator.data.files.tables import read_grid
from allocator.data.settings import ReadSettings
from allocator.errors import DownloadError, InputError

URL = "https://fred.stlouisfed.org/graph/fredgraph.csv"


@patiently
def download(symbol: str) -> pd.DataFrame:
    """A `value` column, on FRED's own dates."""
    try:
        reply = requests.get(URL, {"id": symbol}, timeout=TIMEOUT)
    except requests.Timeout as error:
        raise BusyError("it kept timing out") from error
    except requests.RequestException as error:
        if is_interrupted(error):
            raise BusyError(f"its replies kept breaking off ({type(error).__name__})") from error
        raise DownloadError(f"there was no answer ({type(error).__name__})") from error
    if reply.status_code == 429 or reply.status_code >= 500:
        raise BusyError(f"it kept answering {reply.status_code} {reply.reason}")
    if not reply.ok:
        cause = (
            "so check the series' ID" if reply.status_code in (400, 404) else "so it or a proxy refuses this computer"
        )
        raise DownloadError(f"it answered {reply.status_code} {reply.reason}, {cause}")
    try:
        table = read_grid(text_grid(reply.text, "the reply"), ReadSettings()).frame.rename(columns=str.upper)
    except InputError as error:
        raise DownloadError(str(error).rstrip(".")) from error
    if symbol not in table:
        raise DownloadError("the reply does not hold that series")
    return table[symbol].dropna().to_frame("value")
