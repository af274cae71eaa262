"""Tables that give each value's release date beside its own date, as ALFRED's exports do."""

import re

import pandas as pd

from allocator.data.files.layout import word
from allocator.errors import InputError

_RELEASE_HEADING = re.compile(r"realtimestart|releas|publish|publication|pubdate|vintage|announce|filing|filed|availab")


def is_release_heading(name: str) -> bool:
    return bool(_RELEASE_HEADING.search(word(name)))


def validate_release_dates(source: str, heading: str, release_dates: pd.Series, row_dates: pd.Series) -> None:
    """Refuse a column of release dates, which would be ignored, so that values would be used before their release.

    Both series hold dates in the same form, on the same index. A constant column is the date of a download.
    """
    if release_dates.nunique() > 1 and (release_dates != row_dates[release_dates.index]).any():
        raise InputError(
            f'{source} has release dates under "{heading}". They cannot be read, and without them a value could be '
            "used before it was published. Delete that column and state a lag that covers the delay. Or keep only that "
            'column of dates, and state lag = 0 and sampling = "start".'
        )
