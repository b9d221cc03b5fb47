"""Output follows the project's formatter, and formatting is told apart from edits."""

import pytest
from library import make

from translate.source import formatting, meaning
from translate.source.emitted import SUPPORT_BEGINS, SUPPORT_ENDS

CODE = f'''"""  About.  """
{SUPPORT_BEGINS}
WINNERS: dict = {{}}
IS_PINNED = False
{SUPPORT_ENDS}
def f(first_argument, second_argument):
    del (first_argument, second_argument)
    return [u'a', "b", 0XFF]  #why
'''.encode()


def in_project(tmp_path, files, data=CODE):
    found = []
    make(tmp_path, files)
    return formatting.for_file(data, tmp_path / "a/b/out.py", found).decode(), [each.code for each in found]


@pytest.mark.parametrize(
    ("files", "tool"),
    [
        ({"pyproject.toml": "[project]"}, None),
        ({"pyproject.toml": "[tool.ruff.lint]", "a/pyproject.toml": "[project]"}, "ruff"),
        ({"pyproject.toml": "[tool.ruff.lint]\n[tool.black]"}, "black"),
        ({"pyproject.toml": "[tool.ruff.format]\n[tool.black]"}, "ruff"),
        ({"pyproject.toml": "[tool.black]", "a/.ruff.toml": ""}, "ruff"),
        ({"pyproject.toml": "[tool.black]", "a/.git/HEAD": ""}, None),
    ],
)
def test_the_nearest_settings_choose_the_tool(tmp_path, files, tool):
    found = formatting.formatter_in((make(tmp_path, files) / "a/b/out.py").parents)
    assert (found and found.tool) == tool


@pytest.mark.parametrize("tool", ["ruff", "black"])
def test_the_tool_follows_its_settings_and_runs_nothing_of_the_project(tmp_path, monkeypatch, tool):
    pytest.importorskip(tool)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    files = {"pyproject.toml": f"[tool.{tool}]\nline-length = 30", f"{tool}.py": "raise SystemExit(1)"}
    text, warnings = in_project(tmp_path, files)
    assert not warnings
    assert "def f(\n    first_argument,\n" in text
    assert {SUPPORT_BEGINS, SUPPORT_ENDS} <= set(text.splitlines())


def test_an_excluded_file_and_bad_settings_leave_the_output_as_checked(tmp_path):
    assert in_project(tmp_path, {"ruff.toml": 'exclude = ["a/b"]'}) == (CODE.decode(), [])
    assert in_project(tmp_path, {"ruff.toml": 'line-length = "long"'}) == (CODE.decode(), ["W431"])


def test_a_formatter_that_changes_the_code_is_not_believed(tmp_path, monkeypatch):
    monkeypatch.setattr(formatting.Formatter, "run", lambda self, data, place: data.replace(b"0XFF", b"0XFE"))
    assert in_project(tmp_path, {"ruff.toml": ""}) == (CODE.decode(), ["W431"])


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        (b"\n", b"\r\n", (True, True)),
        (b"0XFF", b"255,", (True, True)),
        (b"0XFF", b"255.0", (False, True)),
        (b"#why", b"# why not", (False, True)),
        (b"About", b"Mine", (False, True)),
        (b"{}", b"{\n  'f': 1,  # measured\n}", (True, False)),
        (b"False", b"True", (True, False)),
        (b"def f", b"WINNERS = 1\ndef f", (False, True)),
    ],
)
def test_what_counts_as_an_edit(old, new, same):
    before, after = meaning.of(CODE), meaning.of(CODE.replace(old, new))
    assert (before.code == after.code, before.tuning == after.tuning) == same
