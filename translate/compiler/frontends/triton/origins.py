"""Where a kernel's values come from, in terms of its parameters."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import libcst as cst

MAX_SUMS = 16


@dataclass(frozen=True)
class Origin:
    """Where a value comes from."""

    sums: tuple[tuple[str, ...], ...] = ((),)  # on each path, the parameters that are terms of it
    factors: frozenset[str] = frozenset()  # the parameters that are integers if it is one
    loaded: frozenset[str] = frozenset()  # the same, of pointers' elements
    is_integer: bool = False
    is_plain: bool = False  # it is one of its parameters, unchanged
    reads: frozenset[tuple[cst.Name, str]] = frozenset()  # where its terms were read, each with its parameter
    items: tuple["Origin", ...] = ()

    @property
    def terms(self) -> list[str]:
        return [name for each in self.sums for name in each]


def either(*origins: Origin) -> Origin:
    if all(each.items for each in origins) and len({len(each.items) for each in origins}) == 1:
        return Origin(items=tuple(either(*items) for items in zip(*(each.items for each in origins), strict=True)))
    sums = tuple(dict.fromkeys(terms for each in origins for terms in each.sums))[:MAX_SUMS]
    reads = frozenset().union(*(each.reads for each in origins))
    return replace(mixed(origins), sums=sums, is_plain=any(each.is_plain for each in origins), reads=reads)


def mixed(origins: Iterable[Origin]) -> Origin:
    """What arithmetic other than a sum gives."""
    parts = [item for each in origins for item in each.items or (each,)]
    return Origin(
        factors=frozenset().union(*(each.factors for each in parts)),
        loaded=frozenset().union(*(each.loaded for each in parts)),
        is_integer=any(each.is_integer for each in parts),
    )


def assign(target: cst.BaseExpression, value: Origin, env: dict[str, Origin]) -> None:
    if isinstance(target, cst.Name):
        env[target.value] = value
    elif isinstance(target, cst.Tuple | cst.List):
        items = value.items if len(value.items) == len(target.elements) else [Origin()] * len(target.elements)
        for element, item in zip(target.elements, items, strict=True):
            assign(element.value, item, env)
