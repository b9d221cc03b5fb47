"""Loads the tables in rules/ and the templates in templates/."""

import tomllib
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import jinja2

_PACKAGE = Path(__file__).parents[1]
# A wheel carries both folders inside the package; a checkout has them beside it.
_ROOT = _PACKAGE / "_data" if (_PACKAGE / "_data").is_dir() else _PACKAGE.parent


def unmerged_rules(name: str) -> dict[str, Any]:
    """A table as its file has it."""
    return tomllib.loads((_ROOT / "rules" / f"{name}.toml").read_text(encoding="utf-8"))


@cache
def rules(name: str) -> dict[str, Any]:
    """The table of ops includes each target's lowered forms. A dialect's has all of the table that it `extends`."""
    table = unmerged_rules(name)
    if "extends" in table:
        base = rules(table["extends"])
        table = base | {key: base.get(key, {}) | row if isinstance(row, dict) else row for key, row in table.items()}
    if name == "ops":
        for target in sorted(_ROOT.glob("rules/to_*.toml")):
            for op, row in unmerged_rules(target.stem)["ops"].items():
                table[op] = table.get(op, {}) | row
    return table


def support_text(name: str) -> str:
    """A module of the code that is copied into emitted files, such as `shared/tuning`."""
    return (_PACKAGE / "support" / f"{name}.py").read_text(encoding="utf-8")


def own_files() -> list[Path]:
    """All that decides what this release writes."""
    return sorted([*_PACKAGE.rglob("*.py"), *_ROOT.glob("rules/*.toml"), *_ROOT.glob("templates/**/*.jinja")])


def render(template: str, **values: object) -> str:
    return _templates().get_template(template).render(**values)


@cache
def _templates() -> "jinja2.Environment":
    import jinja2

    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(_ROOT / "templates"),
        autoescape=jinja2.select_autoescape(["html.jinja"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
