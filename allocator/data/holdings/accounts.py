"""Which account each line of the holdings belongs to."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias, TypeVar

from allocator.data.files.layout import word
from allocator.data.holdings import checks, vocabulary
from allocator.data.holdings.lines import Line
from allocator.data.holdings.tables import NAME_ACCOUNTS
from allocator.errors import InputError, listing, suggestion

MAX_ACCOUNT_COUNT = 1000

_NUMBER_HEADING = re.compile(r"(number|no|nr|num|nummer|id)$")
_Marks: TypeAlias = frozenset[tuple[str, str]]  # pairs of a heading and an account's name under it


@dataclass(frozen=True)
class Named:
    name: str  # which no other account has
    aliases: tuple[str, ...]  # all that the file calls it
    is_named_in_file: bool  # False if it only has the name of its file

    @property
    def label(self) -> str:
        return " ".join(self.aliases)

    def is_called(self, name: str) -> bool:
        return word(name) in vocabulary.spellings(self.aliases)


Account = TypeVar("Account", bound=Named)


def find_account(name: str, accounts: Sequence[Account], owner: str) -> Account:
    found = [one for one in accounts if word(one.name) == word(name)] or [
        one for one in accounts if one.is_called(name)
    ]
    if len(found) > 1:
        raise InputError(f'{owner} names "{name}", which may be {listing(one.name for one in found)}. Choose one.')
    if not found:
        known = [alias for one in accounts for alias in one.aliases]
        raise InputError(f'{owner} names "{name}", which is no account in the holdings. {suggestion(name, known)}')
    return found[0]


def _normalize_marks(marks: dict[str, str]) -> _Marks:
    return frozenset((heading, word(mark)) for heading, mark in marks.items())


@dataclass
class _Group:
    marks: dict[str, str]  # by heading
    lines: list[Line] = field(default_factory=list)
    other_lines: list[Line] = field(default_factory=list)

    @cached_property
    def normalized_marks(self) -> _Marks:
        return _normalize_marks(self.marks)


class AccountLines(NamedTuple):
    counted: list[Line]  # the strategy's positions and the cash
    others: list[Line]


def by_account(lines: Sequence[Line], counted: Sequence[Line], declared: Collection[str]) -> dict[Named, AccountLines]:
    """Return the lines of every account that `lines` show. Orders would draw on the `counted` ones.

    Any other line is left out if its account is unclear.
    """
    by_file, is_counted = defaultdict(list), set(map(id, counted))
    for line in lines:
        by_file[line.file].append(line)
    groups = [group for own in by_file.values() for group in _groups(own, is_counted, declared)]
    unnamed = [line for group in groups if "file" in group.marks for line in group.lines]
    checks.refuse_doubled(unnamed)

    names = [_candidates(group) for group in groups]
    taken = Counter(name for own in names for name in set(map(word, own)))
    accounts = {}
    for group, own in zip(groups, names, strict=True):
        numbers = [mark for heading, mark in group.marks.items() if _NUMBER_HEADING.search(heading)]
        name = next((name for name in own if taken[word(name)] == 1), None)
        if name is None or any(taken[word(number)] > 1 for number in numbers):
            raise InputError(
                f'The account "{(numbers or own)[0]}" is in the holdings twice, so it would count double. '
                "Give it once, or if they are two, name them differently."
            )
        checks.refuse_hinted_accounts(group.lines)
        checks.refuse_doubled(group.lines)
        named = Named(name, tuple(dict.fromkeys(group.marks.values())), "file" not in group.marks)
        accounts[named] = AccountLines(group.lines, group.other_lines)
    return accounts


def _candidates(group: _Group) -> list[str]:
    """Numbers first."""
    headings = sorted(group.marks, key=lambda heading: not _NUMBER_HEADING.search(heading))
    return [*(group.marks[heading] for heading in headings), " ".join(group.marks.values())]


def _groups(lines: Sequence[Line], is_counted: set[int], declared: Collection[str]) -> list[_Group]:
    """Of one file."""
    sheets = {line.source for line in lines if id(line) in is_counted}
    sheet_names = {line.source: line.sheet for line in lines}
    if len(sheet_names) > 1 and all(map(vocabulary.names_account, sheet_names.values())):
        sheets = set(sheet_names)
    line_marks = [_marks(line, len(sheets) > 1 and line.source in sheets, declared) for line in lines]
    distinct_marks = {tuple(marks.items()): marks for marks in line_marks}
    if len(distinct_marks) > MAX_ACCOUNT_COUNT:
        raise InputError(
            f"{lines[0].source} has {len(distinct_marks):,} accounts, but holdings may have {MAX_ACCOUNT_COUNT:,}."
        )
    normalized = {key: _normalize_marks(marks) for key, marks in distinct_marks.items()}
    everything = {heading: mark for marks in distinct_marks.values() for heading, mark in marks.items()}
    groups = [_Group(everything or {"file": lines[0].origin})]
    if not all(marks <= groups[0].normalized_marks for marks in normalized.values()):
        groups = []
        for key in sorted(distinct_marks, key=len, reverse=True):
            if not any(normalized[key] <= group.normalized_marks for group in groups):
                groups.append(_Group(distinct_marks[key]))
    matches = {key: [group for group in groups if marks <= group.normalized_marks] for key, marks in normalized.items()}
    for line, marks in zip(lines, line_marks, strict=True):
        fitting = matches[tuple(marks.items())]
        if id(line) not in is_counted:
            if len(fitting) == 1:
                fitting[0].other_lines.append(line)
            continue
        if len(fitting) > 1:
            raise InputError(
                f"{line.place}: the file holds several accounts, but does not say which of them has this "
                f"{line.symbol}. Fill in the account on every row."
            )
        fitting[0].lines.append(line)
    for group in groups:
        if len(spread := dict.fromkeys(line.source for line in group.lines)) > 1:
            raise InputError(
                f"There are positions in {listing(spread)}, which may be several accounts or dates. {NAME_ACCOUNTS}"
            )
    return groups


def _marks(line: Line, by_sheet: bool, declared: Collection[str]) -> dict[str, str]:
    """A sheet may as well hold another day's positions, so its name counts only if it is plainly an account's."""
    if line.accounts or not by_sheet:
        return dict(line.accounts)
    sheet = line.sheet
    return {"sheet": sheet} if vocabulary.names_account(sheet) or word(sheet) in map(word, declared) else {}
