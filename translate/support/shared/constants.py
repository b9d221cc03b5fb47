"""Converts the constants that a launch is given."""

import copy
from collections.abc import Callable
from typing import Any


def converted(value: Any, convert: Callable[[Any], Any]) -> Any:
    """Converts a value, or each item of a tuple, or each field of a dataclass."""
    if type(value) in (list, tuple):
        return tuple(converted(each, convert) for each in value)
    if not hasattr(value, "__dataclass_fields__"):
        return convert(value)
    value = copy.copy(value)
    for field in value.__dataclass_fields__:
        object.__setattr__(value, field, converted(getattr(value, field), convert))
    return value
