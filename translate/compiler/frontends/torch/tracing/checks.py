"""The checks that the output makes before it launches, and the functions that it makes them with."""

import functools
import math
import re
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from translate.core.resources import support_text


@dataclass(frozen=True)
class Code:
    """Host code that stands among values."""

    text: str


@dataclass(frozen=True)
class Check:
    """A call of one of the support code's `expect` functions."""

    function: str
    subject: str  # host code for what is checked
    expected: tuple[Any, ...] = ()
    attribute: str = ""  # of the subject, if it is that which is checked


def quoted(value: Any) -> str:
    """Code for a plain value."""
    if type(value) is str and re.fullmatch(r"[\w .,()\[\]<>-]*", value, re.ASCII):
        return f'"{value}"'
    return f'float("{value}")' if isinstance(value, float) and not math.isfinite(value) else ascii(value)


@functools.cache
def support() -> Any:
    """The output's own support code, so that a value is described here just as it will be there."""
    names: dict[str, Any] = {}
    for module in ("fingerprints", "summaries"):
        exec(compile(support_text(f"from_torch/{module}"), __file__, "exec"), names)
    return SimpleNamespace(**names)
