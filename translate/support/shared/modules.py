"""Reads values from modules that may not be importable."""

import sys
from importlib.util import resolve_name
from types import SimpleNamespace
from typing import Any


def loaded(name: str, package: str | None = None, **defaults: Any) -> Any:
    """A module that needs the source's toolkit, if it is imported. If not, nothing has changed its values."""
    return sys.modules.get(resolve_name(name, package)) or SimpleNamespace(**defaults)
