"""The commands that the manual shows are ones that the program takes, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from translate.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "templates" / "skill" / "SKILL.md.jinja"]
COMMANDS = [line for page in PAGES for line in re.findall(r"(?m)^ *translate (.+)", page.read_text())]


@pytest.mark.parametrize("line", COMMANDS)
def test_a_command_has_options_that_exist(line):
    name, *arguments = shlex.split(line.partition(" > ")[0], comments=True)
    context = main.commands[name].make_context(name, arguments)
    for example in context.params.get("examples", ()):
        compile(example, "--example", "eval")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, heading in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists()
        titles = re.findall(r"(?m)^#+ (.*)", target.read_text()) if heading else []
        assert not heading or heading in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in titles]
