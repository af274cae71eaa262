"""A `blocks.Page` as HTML."""

import base64
import hashlib
import math
from importlib.resources import files
from typing import Any, NamedTuple

_ROOMS = (20, 24, 28, 32, 37, 42, 48, 53, 59, 66, 200)  # widths in rem, for each of which the style sheet has a rule
_PHONE_LETTERS = 48  # to a line
_LONGEST_NAME = 26  # letters; a longer one may wrap
_LETTER, _PADDING = 0.53, 0.8  # rem
_LONGEST_WORD = 16  # letters; a longer one may be broken


def rendered(page: Any) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("allocator.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    script = (files("allocator.report") / "templates" / "page.js").read_text("utf-8")
    return environment.get_template("page.html").render(
        page=page,
        kind=lambda block: type(block).__name__,
        layout=_layout,
        rooms=_ROOMS,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


class Layout(NamedTuple):
    """How a table is set where it lacks the room: each row's name gets a line, and its cells follow."""

    room: int  # the width that it needs otherwise
    across: int  # cells to a line
    is_labelled: bool  # a row takes several lines, so each cell repeats its heading
    has_long_words: bool


def _layout(table: Any) -> Layout:
    rows = table.cells
    names, *columns = zip(*rows, strict=True)
    headings = [_longest_word(heading) for heading in table.header[1:]] or [0] * len(columns)
    letters = [
        max(0.9 * min(heading, _LONGEST_WORD), *(len(cell.text) for cell in column))
        for heading, column in zip(headings, columns, strict=True)
    ]
    with_details = [
        max(count, *(0.87 * len(cell.detail) for cell in column))
        for count, column in zip(letters, columns, strict=True)
    ]
    name_letters = min(max(len(cell.text + cell.detail) for cell in names), _LONGEST_NAME)
    needed = sum(_LETTER * count + _PADDING for count in (name_letters, *with_details))
    lines = math.ceil(len(columns) / max(_PHONE_LETTERS // min(max(letters) + 0.5, _LONGEST_WORD), 1))
    return Layout(
        room=next((room for room in _ROOMS if room >= needed), _ROOMS[-1]),
        across=math.ceil(len(columns) / lines),
        is_labelled=lines > 1 and bool(table.header),
        has_long_words=max(*headings, *(_longest_word(cell.text) for cell in names)) > _LONGEST_WORD,
    )


def _longest_word(text: str) -> int:
    return max(map(len, text.split()), default=0)
