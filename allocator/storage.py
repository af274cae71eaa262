"""Writing files so that a failure leaves the earlier ones whole."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from uuid import uuid4

import pandas as pd
from pydantic_core import to_json

from allocator.errors import InputError

TEMPORARY_SUFFIX_PATTERN = f".{'[0-9a-f]' * 8}.part"  # matches the temporary files of `write_files`


def write_files(folder: str | os.PathLike[str], files: Mapping[str, str | bytes]) -> Path:
    """Write all files beside their places first, and only then move each into place. Text is UTF-8."""
    folder = Path(folder)
    drafts: dict[Path, Path] = {}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            draft = drafts[folder / name] = folder / f".{name}.{uuid4().hex[:8]}.part"
            write_synced(draft, content.encode() if isinstance(content, str) else content)
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise make_write_error(Path(error.filename2 or folder), error) from error
    finally:
        for draft in drafts.values():
            if draft.exists():
                draft.unlink()
    return folder


def write_synced(path: Path, content: bytes) -> None:
    """Write `content` to `path`, and wait until it is on the disk."""
    with path.open("wb") as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())


def check_writable(folder: Path) -> Path:
    """Fail now, and not after a long run, if the folder cannot be written. Nothing is created."""
    try:
        with tempfile.TemporaryFile(dir=next(path for path in (folder, *folder.absolute().parents) if path.exists())):
            return folder
    except OSError as error:
        raise make_write_error(folder, error) from error


def make_write_error(path: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write to {path}: {error.strerror}. Choose another folder.")


def json_text(value: Any) -> str:
    """JSON in which an undefined number is null."""
    return to_json(value, indent=2, inf_nan_mode="null", fallback=str).decode() + "\n"


def csv_text(table: pd.DataFrame) -> str:
    """CSV with ISO dates, in which no text can become a spreadsheet formula."""
    table = table.rename(columns=_inert)
    for name in table.select_dtypes(include=["object", "str"]):
        table[name] = table[name].map(_inert)
    dated = isinstance(table.index, pd.DatetimeIndex)
    if dated:  # far quicker than to_csv, which formats each date separately
        table.index = table.index.strftime("%Y-%m-%d")
    return table.to_csv(index=dated, index_label="date", date_format="%Y-%m-%d", lineterminator="\n")


def _inert(text: object) -> object:
    risky = isinstance(text, str) and text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n"))
    return f"'{text}" if risky else text
