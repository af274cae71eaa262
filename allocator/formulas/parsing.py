"""From text to a tree of the allowed operations. Python's parser finds the structure, and nothing is compiled."""

import ast
import math
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import pairwise
from typing import Annotated, NamedTuple, NoReturn, TypeAlias

from pydantic import AfterValidator

from allocator.errors import InputError, printable, suggestion
from allocator.formulas.functions import FUNCTIONS, KNOWN_AS, OPERATORS
from allocator.formulas.windows import MOST_ROWS, Window

MOST_CHARACTERS, MOST_DEPTH, MOST_CALLS = 2000, 50, 100

_OTHER_OPERATORS = {ast.BitXor: "** for a power", ast.BitAnd: "and", ast.BitOr: "or", ast.Invert: "not"}
# A pattern in text that does not parse, and its mend.
_SLIPS = {
    r"(?<![\w'\"])\d+\s*[dwmqyDWMQY]\b": "Put a span in quotes, as in '12m'",
    r"\d\s*%": "Write a percentage as a fraction: 5% is 0.05",
    r"=>|=<|<>": "The comparisons are >, >=, <, <=, == and !=",
    r"(?<![<>=!])=(?!=)": "Compare with ==",
    r"&&|\|\||!(?!=)": "Write and, or, not",
    r"\breturn\b": "The asset's return is named returns",
    r"\b[iI][fF]\b": "Choose with where(condition, x, y)",
    r"[‘’“”]": "Use straight quotes",
    r";": "Separate arguments with commas",
}


class Name(NamedTuple):
    text: str
    position: int  # in the formula, from 1


class Call(NamedTuple):
    operation: str | type[ast.AST]  # a key of FUNCTIONS or of OPERATORS
    arguments: tuple["Node | Window", ...]


Node: TypeAlias = float | Name | Call


@dataclass(frozen=True)
class Formula:
    text: str
    tree: Node
    names: tuple[Name, ...]
    calls: tuple[str, ...]
    max_window_rows: int  # of the windows that count rows; 0 without any

    @property
    def across_assets(self) -> bool:
        return any(FUNCTIONS[name].across_assets for name in self.calls)

    @property
    def effort(self) -> int:
        """Roughly, to work it out."""
        return sum(1 if name in ("lag", "change") else 5 for name in self.calls)


def iterate_lagged_names(node: Node | Window, lag: int = 0) -> Iterator[tuple[str, int]]:
    """Yield each name under `node`, with `lag` plus the rows of the `lag` calls around it. A span counts as one row."""
    if isinstance(node, Name):
        yield node.text, lag
    elif isinstance(node, Call):
        window = node.arguments[-1]
        if node.operation == "lag" and isinstance(window, Window):
            lag += 1 if window.years else window.rows
        for argument in node.arguments:
            yield from iterate_lagged_names(argument, lag)


def fault(text: str, position: int, problem: str) -> InputError:
    start = max(position - 30, 0)
    shown = f"{'…' if start else ''}{text[start : position + 30]}{'…' if len(text) > position + 30 else ''}"
    return InputError(
        f'at character {position} of "{printable(shown)}": {problem.rstrip(". ")}{"" if problem.endswith("?") else "."}'
    )


@lru_cache(maxsize=4096)
def parse(text: str) -> Formula:
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"a formula may have up to {MOST_CHARACTERS:,} characters. Name its parts under [signals].")
    return _Parser(text).formula()


def _checked(text: str) -> str:
    return parse(text.strip()).text


FormulaText = Annotated[str, AfterValidator(_checked)]


class _Parser:
    def __init__(self, text: str) -> None:
        self.text, self.names, self.calls = text, list[Name](), list[str]()
        self.max_window_rows = 0
        # One line with its words in lower case, and every character where it was.
        self.line = re.sub(
            r"""('[^']*'|"[^"]*")|\b(and|or|not)\b""", lambda m: m[1] or m[2].lower(), printable(text), flags=re.I
        )

    def formula(self) -> Formula:
        self._check_brackets()
        try:
            with warnings.catch_warnings(action="ignore"):
                body = ast.parse(self.line, mode="eval").body
        except SyntaxError as error:
            self._refuse_syntax(error.offset or len(self.line))
        except (RecursionError, MemoryError, ValueError):
            raise fault(self.text, 1, "this is nested too deeply. Name its parts under [signals]") from None
        tree = self._node(body, 0)
        return Formula(self.text, tree, tuple(self.names), tuple(self.calls), self.max_window_rows)

    def _check_brackets(self) -> None:
        if not self.line.strip():
            raise InputError("the formula is empty.")
        opened = []
        for match in re.finditer(r"""'[^']*'|"[^"]*"|[()#]""", self.line):
            position = match.start() + 1
            if match[0] == "#":
                raise fault(self.text, position, "a formula has no comments. Put them after its closing quote")
            if match[0] == "(":
                opened.append(position)
            elif match[0] == ")" and not opened:
                raise fault(self.text, position, 'this ")" closes nothing. Remove it')
            elif match[0] == ")":
                opened.pop()
            if len(opened) > MOST_DEPTH:
                raise fault(self.text, position, "this is nested too deeply. Name its parts under [signals]")
        if opened:
            raise fault(self.text, opened[-1], 'this "(" is never closed. Add a ")"')

    def _refuse_syntax(self, position: int) -> NoReturn:
        for pattern, mend in _SLIPS.items():
            if match := re.search(pattern, self.line):
                raise fault(self.text, match.start() + 1, f'"{match[0]}" cannot be read. {mend}') from None
        mend = "Look for a missing operator, value or quote. A name with spaces or signs is written series('^VIX')"
        raise fault(self.text, min(position, len(self.line)), f"this cannot be read. {mend}") from None

    def _position(self, node: ast.expr) -> int:
        return len(self.line.encode()[: node.col_offset].decode()) + 1

    def _refuse(self, node: ast.expr, problem: str) -> NoReturn:
        raise fault(self.text, self._position(node), problem)

    def _name(self, text: str, node: ast.expr) -> Name:
        self.names.append(Name(text, self._position(node)))
        return self.names[-1]

    def _node(self, node: ast.expr, depth: int) -> Node:
        if depth > MOST_DEPTH:
            self._refuse(node, "this is nested too deeply. Name its parts under [signals]")

        def operator(kind: ast.AST, *operands: ast.expr) -> Call:
            if type(kind) not in OPERATORS:
                allowed = _OTHER_OPERATORS.get(type(kind), "+, -, *, /, **, a comparison, and, or, or not")
                self._refuse(node, f"this operator is not allowed. Write {allowed}")
            return Call(type(kind), tuple(self._node(operand, depth + 1) for operand in operands))

        match node:
            case ast.Constant(value=int() | float() as number) if abs(number) < 1e300:
                return float(number)
            case ast.Name(id=text):
                return self._name(text, node)
            case ast.UnaryOp(op=kind, operand=operand):
                return operator(kind, operand)
            case ast.BinOp(left=left, op=kind, right=right):
                return operator(kind, left, right)
            case ast.BoolOp(op=kind, values=values) if len(values) <= MOST_DEPTH:
                parts = (self._node(value, depth + len(values)) for value in values)
                return reduce(lambda left, right: Call(type(kind), (left, right)), parts)
            case ast.Compare(left=left, ops=[kind], comparators=[right]):
                return operator(kind, left, right)
            case ast.Compare(left=left, ops=[_, _] as kinds, comparators=rest) if isinstance(
                rest[0], ast.Name | ast.Call
            ):
                pairs = zip(kinds, pairwise([left, *rest]), strict=True)
                return Call(ast.And, tuple(operator(kind, *pair) for kind, pair in pairs))
            case ast.Call(func=ast.Name(id=name)):
                return self._call(name.lower(), node, depth)
            case ast.Constant(value=str() as text):
                self._refuse(node, f"text stands only for a window. For a column, write series('{text[:40]}')")
            case ast.Tuple():
                self._refuse(node, "a comma stands only between a function's arguments. Write decimals with a point")
            case ast.Subscript():
                self._refuse(node, "square brackets are not allowed. For an earlier value, write lag(x, 1)")
        self._refuse(node, f"this is not allowed. A formula has numbers, names, operators and {', '.join(FUNCTIONS)}")

    def _call(self, name: str, node: ast.Call, depth: int) -> Node:
        if name == "series":
            match node:
                case ast.Call(args=[ast.Constant(value=str() as text)], keywords=[]):
                    return self._name(text, node)
            self._refuse(node, "series takes one name in quotes, as in series('^VIX')")
        if name not in FUNCTIONS:
            ours = next((own for own, others in KNOWN_AS.items() if name in others), name)
            self._refuse(node, f'"{name}" is no function. {suggestion(ours, FUNCTIONS)}')
        kinds = FUNCTIONS[name].arguments
        if node.keywords or len(node.args) != len(kinds):
            self._refuse(node, f"write {name}({', '.join(kinds)}), with just those arguments and without their names")
        self.calls.append(name)
        if len(self.calls) > MOST_CALLS:
            self._refuse(node, f"a formula may call up to {MOST_CALLS} functions. Name its parts under [signals]")
        arguments = (
            self._window(argument, least={"lag": 0, "deviation": 2}.get(name, 1))
            if kind == "window"
            else self._node(argument, depth + 1)
            for kind, argument in zip(kinds, node.args, strict=True)
        )
        return Call(name, tuple(arguments))

    def _window(self, node: ast.expr, least: int) -> Window:
        match node:
            case ast.Constant(value=bool()):
                pass
            case ast.Constant(value=int() | float() as rows) if least <= rows <= MOST_ROWS and rows == math.floor(rows):
                self.max_window_rows = max(self.max_window_rows, int(rows))
                return Window(rows=int(rows))
            case ast.Constant(value=str() as text) if (span := Window.of_span(text)) and span.years:
                return span
        if ast.unparse(node).strip("'").startswith("-"):
            self._refuse(node, "a negative window would look ahead. Windows count backward: write it without the sign")
        self._refuse(
            node, f"a window is from {least} to {MOST_ROWS:,} rows, or a span such as '30d', '4w', '10m', '2y'"
        )
