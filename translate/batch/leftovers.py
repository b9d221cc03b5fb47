"""Finds what still names the source toolkit where no translation reaches: requirements, notebooks and strings."""

import re
from collections.abc import Iterator

from translate.core.diagnostics import Diagnostic, Location
from translate.core.languages import LANGUAGES

_REQUIREMENTS = re.compile(
    r"(requirements|constraints|environment).*\.(txt|in|ya?ml)$|(^|/)(pyproject\.toml|setup\.(py|cfg)|tox\.ini|"
    r"Pipfile|METADATA|PKG-INFO|requires\.txt|meta\.yaml|Dockerfile[^/]*)$"
)


def is_searched(name: str) -> bool:
    return name.endswith((".py", ".pyi", ".ipynb")) or bool(_REQUIREMENTS.search(name))


def leftovers(name: str, shown: str, data: bytes, language: str) -> Iterator[Diagnostic]:
    module = LANGUAGES[language].module
    distribution = LANGUAGES[language].distribution
    spellings = rf"(?<![\w-]){distribution.replace('-', '[-_.]')}(?![\w-])"
    if _REQUIREMENTS.search(name):
        pattern, message = rf"^[^#]*?({spellings})", f"this still requires {distribution}"
    elif name.endswith(".py"):
        pattern = rf"^[^#]*?[\"']({re.escape(module)}(\.[\w.]+)?|{distribution})[\"']"
        message = f"this string still names {module}"
    else:
        pattern, message = rf"(?:import|from) ({re.escape(module)})\b", f"this still imports {module}"
    for number, line in enumerate(data.decode(errors="replace").splitlines(), 1):
        is_prose = name.endswith(("METADATA", "PKG-INFO")) and not line.startswith("Requires-Dist")
        if not is_prose and (match := re.search(pattern, line, re.IGNORECASE)):
            yield Diagnostic("W408", message, Location(shown, number, match.start(1) + 1, line[:200]))
