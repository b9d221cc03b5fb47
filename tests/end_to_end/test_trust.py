"""The user's text stays text in all that is written, and what is stored is private and safe to read back."""

import ast
import json
from pathlib import Path

import pytest
from ports import CUTILE, SCALED, TRITON, changed, errors

from translate import translate_file, translate_folder, tune
from translate.batch.state import State
from translate.checking import ledger, mismatches
from translate.core.options import Options
from translate.source import output


@pytest.mark.parametrize("newline", ["\n", "\r"])
def test_a_file_name_stays_in_the_comment_of_a_gap(write, newline):
    path = write(changed(CUTILE, "ct.where(", "ct.multicast_store("), f"a{newline}    escaped = 1 #.py")
    text = translate_file(path, draft=True)["text"]
    assert "# GAP" in text
    assert "escaped" not in ast.dump(ast.parse(text))


@pytest.mark.parametrize(
    "text",
    [
        "#!/usr/bin/env python\fescaped = 1\nx = 1\n",
        "# coding: utf-8 \u2028escaped = 1\nx = 1\n",
        '"""A docstring.\n# coding: utf-8\n"""\n',
    ],
)
def test_a_header_changes_no_code(text):
    with_header = output.with_header(text, ['From """; escaped = """.py'], "\n")
    assert ast.dump(ast.parse(with_header)) == ast.dump(ast.parse(text))


def is_private(path):
    return not path.stat().st_mode & 0o077


def test_reproducers_are_private_even_in_a_folder_that_was_not(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    folder = tmp_path / "tile-translate"
    folder.mkdir()
    folder.chmod(0o777)
    mismatches.save([1], Path("a.py"), "a draft", Options(), None)
    assert [is_private(path) for path in (folder, *folder.iterdir())] == [True] * 3


def test_a_migrations_cache_is_private(tmp_path):
    with State(tmp_path).in_use():
        assert is_private(tmp_path / ".translate/cache")


def test_a_path_stays_text_in_a_reproducer(tmp_path):
    source = tmp_path / "a'\"\nraise SystemExit #.py"
    script = Path(mismatches.save([1], source, None, Options(examples=("')\nraise SystemExit #",)), tmp_path))
    tree = ast.parse(script.read_text())
    assert not any(isinstance(node, ast.Raise) for node in ast.walk(tree))
    (case,) = (node.value for node in tree.body if isinstance(node, ast.Assign))
    assert ast.literal_eval(case)["source"] == str(source)


def test_a_migration_stores_only_json_and_keeps_a_second_run_out(write, tmp_path):
    source, out = write(CUTILE, "src/ops.py").parent, tmp_path / "out"
    with State(out).in_use():
        assert errors(translate_folder(source, output=out)) == [("T003", "another run is writing to this folder")]
    assert not errors(translate_folder(source, output=out, min_speed=0))
    stored = [path for path in (out / ".translate").rglob("*") if path.is_file()]
    records = [json.loads(path.read_text()) for path in stored if path.name not in ("lock", ".gitignore")]
    assert len(records) > 1 and {record["format"] for record in records} == {1}


def test_a_ledger_keeps_a_second_run_out(write, tmp_path):
    with ledger.opened(tmp_path / "book.jsonl"):
        result = tune(write(TRITON), examples=[SCALED], ledger=tmp_path / "book.jsonl")
    assert errors(result) == [("T010", "another run is writing to it")]
