"""When two spellings are one symbol, and when they are too alike to be trusted as two."""

import re
import unicodedata
from functools import lru_cache

_LOOKALIKES = str.maketrans("015аверсмнкотху", "olsabepcmhkotxy")  # digits and Cyrillic letters


def plain_text(text: str) -> str:
    """One line in the usual forms of its letters, without characters that cannot be seen."""
    if not text.isascii():
        text = "".join(c for c in unicodedata.normalize("NFKC", text) if unicodedata.category(c) != "Cf")
    return " ".join(text.split())


def is_ticker(text: str) -> bool:
    """Whether it has the shape of a symbol, perhaps with a class or an exchange, and not that of a name or an ISIN."""
    shape = r"[-^=+@]?([a-z]{1,6}|(?=.*\d)\w{1,7})([-./:=&]\w{1,3}| [a-z]{1,2}){0,2}\W*"
    return bool(re.fullmatch(shape, text, re.I | re.ASCII))


def unquoted(symbol: str) -> str:
    """Without the apostrophe that keeps a cell from being a formula."""
    return re.sub(r"^'(?=[-=+@])", "", symbol)


@lru_cache(maxsize=20_000)
def symbol_key(symbol: str) -> str:
    """Brokers write one share class as BRK.B, BRK-B, BRK/B or BRK B."""
    return re.sub(r"[-./\s]+", ".", unquoted(plain_text(symbol)).strip("*. ").casefold())


def is_respelt(written: str, symbol: str) -> bool:
    """Whether it is the symbol itself, with an exchange, other words or leading zeros, a swap, or lookalikes."""
    ours, theirs = _words(symbol), _words(written)
    joined, other = "".join(ours), "".join(theirs)
    swaps = {joined[:i] + joined[i + 1] + joined[i] + joined[i + 2 :] for i in range(len(joined) - 1)}
    if other == joined or (len(joined) > 2 and other in swaps):
        return bool(joined)
    if (code := _find_numeric_code(symbol)) and code == _find_numeric_code(written):
        return True
    shorter, longer = sorted([ours, theirs], key=len)
    if not shorter or (len(longer) > len(shorter) + 1 and len("".join(shorter)) < 3):
        return False  # one or two letters also stand in names, as in "Class A Shares"
    return any(longer[i : i + len(shorter)] == shorter for i in range(len(longer)))


def is_one_slip_from(written: str, symbol: str) -> bool:
    """Whether a letter is wrong, missing or extra, the letters are shuffled, or only the exchange differs."""
    ours, theirs = _words(symbol), _words(written)
    if len(ours) == len(theirs) == 2 and ours[0] == theirs[0]:
        return True
    shorter, longer = sorted(["".join(ours), "".join(theirs)], key=len)
    if len(longer) < 3:
        return False
    if len(shorter) == len(longer):
        return sorted(shorter) == sorted(longer) or sum(a != b for a, b in zip(shorter, longer, strict=True)) == 1
    return any(longer[:i] + longer[i + 1 :] == shorter for i in range(len(longer)))


def list_similarity_keys(symbol: str) -> set[str]:
    """Return keys of which two symbols share at least one if `is_respelt` or `is_one_slip_from` holds for them."""
    words = _words(symbol)
    joined = "".join(words)
    deletions = (joined[:index] + joined[index + 1 :] for index in range(len(joined)))
    return {*words, joined, "".join(sorted(joined)), *deletions, _find_numeric_code(symbol)} - {""}


def _find_numeric_code(symbol: str) -> str:
    """Return the number in a symbol such as 0700.HK, HK.00700 or sh600519 without leading zeros, or an empty string."""
    match = re.fullmatch(r"(?:[a-z]{2,6}[.:]?)?0*([1-9]\d{0,5})(?:\.0|(?:[.:][a-z]{1,6}){0,2})", symbol_key(symbol))
    return match[1] if match else ""


@lru_cache(maxsize=20_000)
def _words(symbol: str) -> list[str]:
    return re.findall(r"[^\W_]+", symbol_key(symbol).translate(_LOOKALIKES))
