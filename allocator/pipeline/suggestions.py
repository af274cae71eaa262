"""Fitting the settings that an error suggests to the user's strategy file.

A message suggests a setting by its full key, as in `set series.SPY.jumps = [2020-03-16]`. That line is valid only in a
file that has no table headers and does not define the key yet. For any other file, this module rewrites the line and
says where it belongs.
"""

import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from allocator.errors import InputError, format_key, format_setting

KeyPath: TypeAlias = tuple[str, ...]

_KEY_PART = r"""(?:[\w-]+|"(?:[^"\\]|\\.)*"|'[^']*')"""
_KEY = rf"{_KEY_PART}(?:\s*\.\s*{_KEY_PART})*"
_SUGGESTION = re.compile(rf"\b(?P<verb>[Ss]et|[Aa]dd) (?P<key>{_KEY_PART}(?:\.{_KEY_PART})+) = ")
_VALUE_END = re.compile(r"(?=[.,;:)]?(?:\s|$))")
_SECTIONS = (
    *("data", "series", "assets", "cash", "currencies", "signals", "factors", "forecast", "walk_forward"),
    *("beliefs", "portfolio", "costs", "account", "orders"),
)
_NAME_TABLES = ("series", "assets", "signals")  # their keys are the user's names, in which letter case matters


class _Statement(NamedTuple):
    """A table header, or a key with its value."""

    table: KeyPath  # the table that the header opens, or that the key stands in
    key: KeyPath  # relative to `table`; empty for a header


@contextmanager
def adapt_suggestions(source: object) -> Iterator[None]:
    """Rewrite the suggestions in an `InputError` for the strategy `source`, if that is the path of a file."""
    try:
        yield
    except InputError as error:
        if (
            isinstance(source, str | os.PathLike)
            and not error.has_adapted_suggestions
            and _SUGGESTION.search(str(error))
        ):
            try:
                text = Path(source).read_text(encoding="utf-8-sig")
                error.args = (rewrite_suggestions(str(error), text, Path(source).name),)
                error.has_adapted_suggestions = True
            except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError):
                pass  # the original error is the one to report
        raise


def rewrite_suggestions(message: str, strategy_text: str, file_name: str) -> str:
    """Return `message` with each suggested setting as the line to write in the file with `strategy_text`."""
    document, statements = tomllib.loads(strategy_text), list(_parse_statements(strategy_text))
    pieces: list[str] = []
    position = 0
    for match in _SUGGESTION.finditer(message):
        path, parsed = _parse_key(match["key"]), _parse_value(message, match.end())
        if match.start() < position or parsed is None or path[0] not in _SECTIONS:
            continue
        # Settings that are joined by "and" all apply, so a later line keeps the changes of an earlier one.
        if not message.endswith(" and ", 0, match.start()) and pieces:
            document = tomllib.loads(strategy_text)
        value, end = parsed
        instruction = _describe_edit(document, statements, _match_case(path, document), value, file_name)
        pieces += [message[position : match.start("key")], instruction or message[match.start("key") : end]]
        position = end
    return "".join([*pieces, message[position:]])


def _describe_edit(
    document: dict[str, Any], statements: Sequence[_Statement], path: KeyPath, value: Any, file_name: str
) -> str | None:
    """Set `path` in `document`, and return the line that does so with its location; None if any location works."""
    _assign(document, path, value)
    for table, key in statements:
        if key and path[: len(table + key)] == table + key:
            line = format_setting(key, _look_up(document, table + key))
            return f"{line} (in {file_name}, replacing the line that sets {format_key(*table, *key)})"
    headers = [table for table, key in statements if not key]
    if parents := [table for table in headers if path[: len(table)] == table != path]:
        parent = max(parents, key=len)
        return f"{format_setting(path[len(parent) :], value)} (in {file_name}, directly below [{format_key(*parent)}])"
    return f"{format_setting(path, value)} (at the top of {file_name})" if headers else None


def _parse_statements(text: str) -> Iterator[_Statement]:
    """Yield the statements of a valid TOML document. One may span several lines."""
    table: KeyPath = ()
    pending = ""
    for line in text.split("\n"):
        pending += f"{line}\n"
        try:
            tomllib.loads(pending)
        except tomllib.TOMLDecodeError:
            continue
        match, pending = re.match(rf"\s*(\[*)\s*({_KEY})", pending), ""
        if match and match[1]:
            table = _parse_key(match[2])
        if match:
            yield _Statement(table, () if match[1] else _parse_key(match[2]))


def _parse_key(text: str) -> KeyPath:
    parts = []
    for part in re.findall(_KEY_PART, text):
        parts.append(next(iter(tomllib.loads(f"{part} = 0"))) if part[0] in "\"'" else part)
    return tuple(parts)


def _parse_value(message: str, start: int) -> tuple[Any, int] | None:
    """Return the TOML value that starts at index `start` of `message`, and the index of its end."""
    for end in _VALUE_END.finditer(message, start + 1):
        try:
            return tomllib.loads(f"value = {message[start : end.start()]}")["value"], end.start()
        except tomllib.TOMLDecodeError:
            continue
    return None


def _match_case(path: KeyPath, document: dict[str, Any]) -> KeyPath:
    """Return `path` as the file spells it. Keys may be in any letter case, except for names."""
    parts: list[str] = []
    table: Any = document
    for depth, part in enumerate(path):
        keys = table if isinstance(table, dict) else {}
        is_name = depth > 0 and path[depth - 1] in _NAME_TABLES
        parts.append(part if is_name else next((key for key in keys if key.lower() == part.lower()), part))
        table = keys.get(parts[-1])
    return tuple(parts)


def _look_up(document: dict[str, Any], path: KeyPath) -> Any:
    value: Any = document
    for part in path:
        value = value[part]
    return value


def _assign(document: dict[str, Any], path: KeyPath, value: Any) -> None:
    table = document
    for part in path[:-1]:
        current = table.setdefault(part, {})
        if not isinstance(current, dict):  # text alone is short for a table with one key
            table[part] = {"file" if part.lower() == "factors" else "formula": current}
        table = table[part]
    table[path[-1]] = value
