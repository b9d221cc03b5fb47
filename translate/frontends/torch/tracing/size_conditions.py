"""The conditions on sizes under which a trace holds."""

from collections.abc import Sequence
from typing import Any


def size_conditions(asked: Sequence[Any], env: Any) -> list[Any]:
    """All that the user's code `asked`, and what torch's own code asked other than to choose strides and broadcasts."""
    guards = (guard.expr for guard in env.guards)
    return [*asked, *(each for each in guards if not _is_about_layout(each))]


def _is_about_layout(condition: Any) -> bool:
    """Whether it only says that sizes differ, or that one is more than 1."""
    kind = type(condition).__name__
    is_not_one = (kind, *condition.args[1:]) in (("StrictGreaterThan", 1), ("GreaterThan", 2))
    is_not_one |= (kind, *condition.args[:1]) in (("StrictLessThan", 1), ("LessThan", 2))
    return kind == "Unequality" or is_not_one or (kind in ("And", "Or") and all(map(_is_about_layout, condition.args)))
