"""The commands that the manual shows work as written, in a copy of examples/; and its links lead somewhere."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from harness import has_gpu

from translate.cli import main
from translate.tuning import search

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "templates" / "skill" / "SKILL.md.jinja"]
USERS_TEST = """
import torch
from vector_add import add

def test_add():
    x = torch.ones(1500, device="cuda")
    assert add(x, x).sum() == 3000
"""


def arguments_of(line):
    return tuple(shlex.split(line, comments=True)[1:])


def commands_by_page():
    """A command that two pages show is run with the later one. The measurements need other projects' code."""
    found, seen = {}, set()
    for page in reversed([page for page in PAGES if page.name != "measurements.md"]):
        lines = re.findall(r"(?m)^ *(translate .+)", page.read_text())
        if new := [line for line in lines if arguments_of(line) not in seen]:
            found[page] = new
            seen.update(map(arguments_of, new))
    return found


WITH_COMMANDS = commands_by_page()


@pytest.fixture
def project(tmp_path):
    """The examples, and two folders that stand for a user's repositories: `src` in cuTile, `kernels` in Triton."""
    folder = shutil.copytree(ROOT / "examples", tmp_path / "project")
    (folder / "src").mkdir()
    shutil.copy(folder / "vector_add.py", folder / "src")
    (folder / "src" / "test_add.py").write_text(USERS_TEST)
    (folder / "kernels").mkdir()
    shutil.copy(folder / "rms_norm.py", folder / "kernels")
    return folder


@pytest.mark.parametrize("page", WITH_COMMANDS, ids=lambda page: page.name)
def test_a_pages_commands_run_one_after_another(page, project, monkeypatch):
    monkeypatch.chdir(project)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setattr(search, "MOST_CANDIDATES", 2)
    for line in WITH_COMMANDS[page]:
        command, _, redirected = line.partition(" > ")
        done = CliRunner().invoke(main, arguments_of(command))
        lacks_gpu = "needs a GPU" in line and not has_gpu()
        assert done.exit_code == (3 if lacks_gpu else 0), f"{line}\n{done.output}"
        if redirected:
            (project / redirected).write_text(done.stdout)
        for name in re.findall(r"# writes (\S+)", line):
            assert (project / name).is_file()


@pytest.mark.parametrize(
    "command", re.findall(r"translate (.+/outputs/.+) --overwrite", (ROOT / "Makefile").read_text())
)
def test_the_stored_outputs_are_current(command, monkeypatch):
    monkeypatch.chdir(ROOT)
    done = CliRunner().invoke(main, [*command.split(), "--check"])
    assert done.exit_code == 0, f"`make outputs` writes them again.\n{done.output}"


def assert_quotes(page, *originals):
    quoted = re.findall(r"(?s)```python\n(.*?)```", (ROOT / page).read_text())
    for text, original in zip(quoted, originals, strict=True):
        assert " ".join(text.split()) in " ".join(original.split())


def test_the_readme_quotes_an_example_and_its_output():
    files = ("vector_add.py", "outputs/vector_add_triton.py")
    assert_quotes("README.md", *((ROOT / "examples" / name).read_text() for name in files))


def test_the_page_on_triton_quotes_an_example_and_its_draft():
    example = ROOT / "examples" / "rms_norm.py"
    draft = CliRunner().invoke(main, ["triton-to-cutile", str(example), "--draft"]).stdout
    assert_quotes("docs/from-triton.md", example.read_text(), draft)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, heading in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists()
        titles = re.findall(r"(?m)^#+ (.*)", target.read_text()) if heading else []
        assert not heading or heading in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in titles]
