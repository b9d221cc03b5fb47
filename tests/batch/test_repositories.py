"""Migrations in place, and beside a formatter. The gate is left out: every kernel passes."""

import errno
import json
import os
import subprocess
import sys

import pytest
from library import FILES, call_all, codes, contents, expected, kernel, make, statuses

from translate import translate_file, translate_folder
from translate.batch import tasks

DOUBLE = "lib/cutile/double.py"


@pytest.fixture(autouse=True)
def without_the_gate(monkeypatch, tmp_path):
    def pretend(task, *args):
        kernels = [{"line": each.location.line, "passed": True, "timing": None} for each in task.draft.kernels]
        return {"checked": {}, "kernels": kernels, "summary": [], "diagnostics": []}

    monkeypatch.setattr(tasks, "check", pretend)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def git(folder, *arguments):
    command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", "-c", "commit.gpgsign=false", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def commit(folder):
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Change")


def ruff_format(*arguments):
    return subprocess.run([sys.executable, "-m", "ruff", "format", "-q", "--no-cache", *arguments]).returncode


def append(file, text):
    file.write_text(file.read_text() + text)


def own_files(folder):
    return {name: data for name, data in contents(folder).items() if not name.startswith(".git/")}


def in_place(folder, **options):
    # An excluded file with kernels spares the import check, which is slow.
    return translate_folder(folder, in_place=True, jobs=1, **{"exclude": ["shift.py"]} | options)


@pytest.fixture
def repository(tmp_path):
    folder = make(tmp_path / "repository", FILES)
    git(folder, "init", "-q")
    commit(folder)
    return folder


def test_in_place_keeps_modes_and_links_and_a_rerun_takes_only_the_rest(repository):
    (repository / DOUBLE).chmod(0o550)
    (repository / "alias.py").symlink_to(repository / DOUBLE)
    commit(repository)
    make(repository, {"notes.txt": "untracked"})
    assert in_place(repository, diff=True)["diff"].count("-@ct.kernel") == 1
    changed = [" M lib/common.py", f" M {DOUBLE}", "?? lib/triton_support.py", "?? notes.txt"]
    assert git(repository, "status", "--porcelain").splitlines() == changed
    assert (repository / DOUBLE).stat().st_mode & 0o777 == 0o550
    assert os.readlink(repository / "alias.py") == str(repository / DOUBLE)
    assert codes(in_place(repository)) == ["T011"]

    commit(repository)
    result = in_place(repository, exclude=[])
    assert (result["exit_code"], statuses(result)["shift.py"]) == (0, "passed")
    assert git(repository, "diff", "--name-only") == "lib/cutile/shift.py\n"
    found = call_all(repository, with_cutile=True)
    assert found == {name: pytest.approx(expected(name)) for name in ("double", "shift")}

    commit(repository)
    assert (in_place(repository, exclude=[])["status"], git(repository, "status", "--porcelain")) == ("up_to_date", "")


def test_in_place_checks_the_imports_against_the_sources_as_they_were(tmp_path):
    files = {
        "lib/__init__.py": "",
        "lib/breaks.py": "import cuda.tile as ct\n\nassert open(__file__).read(6) == 'import'\nN = ct.cdiv(4, 2)",
        "lib/broken.py": "import cuda.tile as ct\nimport no_such_library\n\nBLOCKS = ct.cdiv(4, 2)",
    }
    git(make(tmp_path / "src", files), "init", "-q")
    commit(tmp_path / "src")
    assert sorted(codes(in_place(tmp_path / "src"))) == ["G208", "W410"]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda folder: append(folder / "requirements.txt", "scipy\n"),
        lambda folder: make(folder, {"lib/cutile/new.py": kernel("new", "v")}),
        lambda folder: make(folder, {".gitignore": "*_support.py", "lib/triton_support.py": "MINE = 1"}),
        lambda folder: (git(folder, "update-index", "--assume-unchanged", DOUBLE), append(folder / DOUBLE, "#\n")),
        lambda folder: (folder / ".git").rename(folder.parent / "elsewhere"),
    ],
    ids=["modified", "untracked", "ignored", "hidden", "no git"],
)
def test_in_place_refuses_what_git_could_not_give_back(repository, spoil):
    spoil(repository)
    before, result = own_files(repository), in_place(repository)
    assert (result["exit_code"], codes(result), own_files(repository)) == (2, ["T011"], before)


def test_in_place_keeps_an_edit_that_was_made_during_the_run(repository):
    def edit(stage, detail):
        if stage == "write":
            append(repository / DOUBLE, "# mine\n")

    before = own_files(repository)
    assert codes(in_place(repository, progress=edit)) == ["T011"]
    assert own_files(repository) == before | {DOUBLE: before[DOUBLE] + b"# mine\n"}


def test_in_place_undoes_a_write_that_fails_midway(repository, monkeypatch):
    replace = os.replace

    def failing(old, new):
        if str(new).endswith(DOUBLE):
            raise OSError(errno.EIO, "Input/output error")
        replace(old, new)

    monkeypatch.setattr(os, "replace", failing)
    assert codes(in_place(repository)) == ["E303"]
    assert git(repository, "status", "--porcelain", "--ignored") == ""


def test_options_that_do_not_go_with_in_place(repository, tmp_path):
    attempts = [{"output": tmp_path / "out"}, {"check": True}, {"overwrite": True}, {"rename_backend": "a=b"}]
    assert [codes(in_place(repository, **options)) for options in attempts] == [["T004"]] * 4
    assert codes(translate_folder(repository)) == ["T004"]


def test_a_folder_is_formatted_and_survives_more_formatting(tmp_path):
    source = make(tmp_path / "src", FILES | {"ruff.toml": "line-length = 70\n[format]\nquote-style = 'single'"})
    out = tmp_path / "out"

    def migrate(**options):
        return translate_folder(source, output=out, exclude=["shift.py"], jobs=1, **options)

    assert codes(migrate()) == ["W408"]
    assert ruff_format("--check", out / DOUBLE, out / "lib/common.py", out / "lib/triton_support.py") == 0
    written = contents(out)
    ruff_format("--isolated", "--line-length", "200", out)
    formatted = contents(out)
    assert formatted[DOUBLE] != written[DOUBLE]
    assert (migrate(check=True)["status"], codes(migrate()), contents(out)) == ("up_to_date", ["W408"], formatted)
    ruff_format(source)
    assert migrate(check=True)["status"] == "up_to_date"

    append(out / "lib/common.py", "# mine\n")
    assert codes(migrate(check=True)) == ["T008"]
    for name in (DOUBLE, "lib/common.py"):
        append(source / name, "NEW = 1\n")
    result = migrate()
    assert [each["file"] for each in result["diagnostics"] if each["code"] == "T005"] == [str(out / "lib/common.py")]
    assert b"NEW = 1" in contents(out)[DOUBLE]

    state = out / ".translate/state.json"  # as the first release wrote it
    state.write_text(
        json.dumps({key: each for key, each in json.loads(state.read_text()).items() if key != "meanings"})
    )
    assert str(out / DOUBLE) not in [each["file"] for each in migrate(check=True)["diagnostics"]]


def test_check_of_a_file_survives_formatting(tmp_path):
    source, out = make(tmp_path, FILES) / DOUBLE, tmp_path / "lib/cutile/double_triton.py"
    out.write_text(translate_file(source, draft=True)["text"].replace("# UNVERIFIED", "# Checked.\n#"))
    ruff_format("--isolated", "--line-length", "60", out)
    out.write_text(out.read_text().replace("IS_PINNED = False", "IS_PINNED = True"))
    assert translate_file(source, check=True)["status"] == "up_to_date"
    out.write_text(out.read_text().replace("zeros_like", "ones_like"))
    assert translate_file(source, check=True)["status"] == "refused"
