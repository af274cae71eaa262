"""The package's errors. A message names the place, the value and the mend."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches


class AllocatorError(Exception):
    """Root of every error that allocator raises on purpose."""


class InputError(AllocatorError, ValueError):
    """A file, setting or argument that cannot be used as it is."""

    has_adapted_suggestions = False  # whether the settings that it suggests have been rewritten for a strategy file


class DownloadError(AllocatorError):
    """A service gave no usable data."""


class TrainingError(AllocatorError):
    """Training gave no usable model."""


class SolverError(AllocatorError):
    """No solver gave a portfolio that passed the checks."""


class ContradictionError(InputError):
    """No portfolio meets all of the named constraints."""

    def __init__(self, names: list[str]) -> None:
        super().__init__(names)
        self.names = names

    def __str__(self) -> str:
        return f"These constraints contradict each other: {'; '.join(self.names)}. Loosen one of them."


def printable(text: str) -> str:
    """Text without control characters, which could give a terminal orders."""
    return text.translate(dict.fromkeys([*range(32), *range(127, 160)], " "))


def listing(names: Iterable[object], most: int = 8) -> str:
    """Names joined by commas, cut short after `most`."""
    words = [str(name) for name in names]
    more = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + more


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}s" if count > 1 else f"{count} {noun}"


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence offering the known name nearest to a wrong one, or else the choices."""
    by_lower = {str(word).lower(): str(word) for word in known}
    if nearest := get_close_matches(str(name).lower(), by_lower, n=1):
        return f'Did you mean "{by_lower[nearest[0]]}"?'
    return f"Choose from: {listing(by_lower.values(), 14)}." if by_lower else ""


def format_key(*parts: object) -> str:
    """Return the dotted TOML key made of `parts`, each quoted where TOML requires it: `series."BRK.B".unit`."""
    import tomlkit  # imported here because only messages need it, and it slows the start of every command

    return ".".join(tomlkit.key(str(part)).as_string() for part in parts)


def format_setting(parts: Iterable[object], value: object) -> str:
    """Return the TOML line `key = value` for the key made of `parts`. A dict becomes an inline table."""
    return f"{format_key(*parts)} = {_format_value(value)}"


def _format_value(value: object) -> str:
    import tomlkit

    if isinstance(value, Mapping):
        return f"{{ {', '.join(format_setting([key], item) for key, item in value.items())} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_format_value, value))}]"
    return str(tomlkit.item(value).as_string())
