"""Every setting or command that a data error suggests works when the user follows the message literally."""

import re
import shlex
import tomllib

import numpy as np
import pytest

from allocator import InputError
from allocator.errors import format_key, format_setting
from allocator.pipeline.study import open_study
from tests.worlds import walk

NAMES = ["SPY", "BRK.B", "S&P 500", 'Bob\'s "fund"', "^GSPC", "a = b # c", "Größe", "back\\slash", "7203.T", "x.y. z"]
LAYOUTS = {
    "dotted keys": 'data.files = ["p.csv"]\nassets.{key}.{role} = {name}\nassets.B.price = "B"\n',
    "ends in a table": '[data]\nfiles = ["p.csv"]\n[assets]\n{key}.{role} = {name}\nB.price = "B"\n[costs]\n',
    "table of the series": (
        'data.files = ["p.csv"]\n[series.{key}] # comment\nsampling = "end"\n'
        '[assets]\n{key}.{role} = {name}\nB.price = "B"\n'
    ),
    "inline tables": (
        'data = {{ files = ["p.csv"] }}\n[series]\n{key} = {{ sampling = "end" }}\n'
        '[assets]\n{key} = {{ {role} = {name} }}\nB.price = "B"\n'
    ),
    "one inline table": (
        'series = {{ B = {{ sampling = "end" }} }}\ndata.files = [\n  "p.csv",\n]\n'
        'assets.{key}.{role} = {name}\nassets.B.price = "B"\n'
    ),
    "upper case": '[Data]\nfiles = ["p.csv"]\n[Series.B]\n[Assets]\n{key}.{role} = {name}\nB.price = "B"\n',
}
INSTRUCTION = re.compile(
    r"set (?P<line>.+?(?:\]|\}|\"[\w]+\"))"
    r"(?: \((?:(?P<top>at the top)[^)]*|in s\.toml, (?:directly below \[(?P<header>.+?)\]|replacing the line that sets "
    r"(?P<key>.+?)))\))?(?=\.$|\. [A-Z]|; | and set )"
)


def follow_instructions(path, text):
    """Edit the strategy file as each instruction in `text` says."""
    lines = path.read_text("utf-8").splitlines()
    matches = list(INSTRUCTION.finditer(text))
    assert matches, text
    for match in matches:
        if match["key"]:
            key = re.match(r'(?:"(?:[^"\\]|\\.)*"|[^" ])+', match["line"])[0]
            (index,) = [i for i, line in enumerate(lines) if line.startswith(f"{key} = ")][:1]
            lines[index] = match["line"]
        elif match["header"]:
            (index,) = [i for i, line in enumerate(lines) if line.startswith(f"[{match['header']}]")]
            lines.insert(index + 1, match["line"])
        else:
            lines.insert(0 if match["top"] else len(lines), match["line"])
    path.write_text("\n".join(lines) + "\n", "utf-8")


def write_case(directory, table, name, layout, role="price"):
    table.rename(columns={"A": name}).to_csv(directory / "p.csv")
    value = format_setting(["x"], name).removeprefix("x = ")
    (directory / "s.toml").write_text(LAYOUTS[layout].format(key=format_key(name), name=value, role=role), "utf-8")
    return directory / "s.toml"


def get_error(path):
    with pytest.raises(InputError) as error:
        open_study(path)
    return str(error.value)


def list_cases(seed):
    """Pair every layout with a name; another seed gives other pairs."""
    return list(zip(LAYOUTS, np.random.default_rng(seed).permutation(NAMES).tolist(), strict=False))


@pytest.mark.parametrize("name", NAMES)
def test_formatted_setting_parses_to_its_value(name):
    value = {name: [1.5, name], "flag": True}
    assert tomllib.loads(format_setting(("series", name), value)) == {"series": {name: value}}


@pytest.mark.parametrize(("layout", "name"), list_cases(0) + list_cases(1))
def test_jumps_suggestion_works_twice_and_for_several_series(tmp_path, layout, name):
    table = walk(200, freq="B")
    table.iloc[50, 0] *= 0.6
    table.iloc[80, 1] *= 1.5
    path = write_case(tmp_path, table, name, layout)
    follow_instructions(path, get_error(path).split("are real, ")[1])
    open_study(path)

    table.iloc[150:, 0] /= 2
    table.rename(columns={"A": name}).to_csv(tmp_path / "p.csv")
    follow_instructions(path, get_error(path).split("is real, ")[1])
    assert open_study(path).strategy.series[name].jumps == tuple(table.index[[50, 150]].date)


@pytest.mark.parametrize(("layout", "name"), list_cases(2))
def test_drop_suggestion_works(tmp_path, layout, name):
    table = walk(200, freq="B")
    table.iloc[50, 0] *= 0.6
    path = write_case(tmp_path, table, name, layout)
    message = get_error(path).split(" If the move is real")[0]
    follow_instructions(path, message)
    assert open_study(path).market.prices[name].isna().tolist() == [row == 50 for row in range(200)]


@pytest.mark.parametrize(("layout", "name"), list_cases(3))
def test_unit_and_gap_suggestions_work(tmp_path, layout, name):
    table = walk(60)
    table["A"] = 100 * table["A"].pct_change().mask(table.index == table.index[30])
    path = write_case(tmp_path, table, name, layout, "returns")
    for cause in ("percent", "no returns since"):
        message = get_error(path)
        assert cause in message
        follow_instructions(path, message)
    assert open_study(path).market.prices[name].pct_change().iloc[-1] == pytest.approx(table["A"].iloc[-1] / 100)


def test_suggestion_works_in_a_file_that_init_wrote(cli, tmp_path):
    table = walk(100, ["BRK.B", "^GSPC"], freq="B")
    table.to_csv(tmp_path / "p.csv")
    assert cli("init", "p.csv", "--out", "s.toml").code == 0
    table.iloc[40, 0] *= 0.6
    table.iloc[60, 1] *= 0.6
    table.to_csv(tmp_path / "p.csv")
    follow_instructions(tmp_path / "s.toml", cli("run", "s.toml").err.strip().split("are real, ")[1])
    assert cli("run", "s.toml").code == 0


@pytest.mark.parametrize("file_name", ["My Strategy.toml", "Bob's.toml", "plan $100k `x`.toml", "-a.toml"])
def test_init_suggests_a_command_that_names_its_file(cli, tmp_path, file_name):
    walk(30).to_csv(tmp_path / "p.csv")
    printed = cli("init", "p.csv", f"--out={file_name}").out.split("Next: ")[1].strip()
    written = (tmp_path / file_name).read_text("utf-8").splitlines()[0].removeprefix("# Run it with: ")
    for command in (printed, written):
        arguments = shlex.split(command)
        assert command == shlex.join(arguments)  # so no shell expands any part of it
        assert cli("fetch", *arguments[2:]).code == 0
