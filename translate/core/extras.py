"""The optional parts of an installation: whether each is here, and the command that adds it."""

import importlib.util

from translate.core import installed
from translate.core.diagnostics import refuse
from translate.core.resources import rules

IF_PINNED = "If another package pins what you have, install tile-translate apart from it, with pipx or uv tool."


def problem(extra: str) -> str:
    """Why it cannot be used, or "". An extra has the name of its main package, which is its first requirement."""
    requirement = rules("toolkits")["extras"][extra][0]
    version = installed.version(extra)
    if version is None:  # a build from source may be importable, and yet not installed
        return "" if importlib.util.find_spec(extra) else f"{extra} is not installed"
    if not installed.satisfies(version, requirement):
        return f"{extra} is {version}, and tile-translate works with {requirement}"
    return ""


def command(extra: str) -> str:
    return installed.install_command(*rules("toolkits")["extras"][extra])


def require(purpose: str, *names: str) -> None:
    """Refuses at once if one of these is an extra that cannot be used. Other names, such as `triton`, pass."""
    for name in names:
        if name in rules("toolkits")["extras"] and (reason := problem(name)):
            advice = f"Run: {command(name)}"
            if installed.version(name):
                advice += f"\n  {IF_PINNED}"
            raise refuse("E301", f"{purpose} needs the `{name}` extra: {reason}", None, advice)
