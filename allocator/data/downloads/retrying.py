"""Backing off when a service is busy."""

import requests
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_exponential

from allocator.errors import DownloadError

TIMEOUT = 30  # seconds


class BusyError(DownloadError):
    """A rate limit or a server error, which may pass."""


def is_interrupted(error: BaseException) -> bool:
    """Return whether requests reached the server, and the reply then stalled, was reset or was cut short.

    A failure to connect is a `ConnectionError` too, around urllib3's `MaxRetryError`. It is not retried, so that a
    command fails at once on a computer that is offline.
    """
    if isinstance(error, requests.ConnectionError):
        return not any(type(cause).__name__ == "MaxRetryError" for cause in error.args)
    return isinstance(error, requests.exceptions.ChunkedEncodingError | requests.exceptions.ContentDecodingError)


patiently = retry(
    retry=retry_if_exception_type(BusyError),
    wait=wait_exponential(multiplier=2, max=30),
    stop=stop_after_attempt(5),
    reraise=True,
)
