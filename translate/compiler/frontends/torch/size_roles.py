"""Names sizes after the part that they play in attention, which shows only once the ops are lowered."""

import re
from collections.abc import Iterable

from translate.compiler.graph import graph
from translate.compiler.graph.sizes import HostSizes, Size, Variable


class Renamed(Exception):
    """Names are part of the host code's text, so lowering starts again with these, by each variable's serial."""

    def __init__(self, wishes: dict[int, tuple[str, ...]]) -> None:
        self.wishes = wishes


def role_names(results: Iterable[graph.Node], sizes: HostSizes) -> dict[int, tuple[str, ...]]:
    wishes: dict[int, tuple[str, ...]] = {}
    for node in graph.ancestors(results):
        if not isinstance(node, graph.Attention):
            continue
        (q, k), v = node.products[0].pairs[0], node.values
        roles = {"head_size": q.shape[-1], "value_size": v.shape[-1], "length": q.shape[-2], "key_length": k.shape[-2]}
        if len(q.shape) == 4:
            roles["heads"] = q.shape[1]
        if getattr(v, "kind", "") == "heads":  # its rows are the heads of a group
            roles = {{"length": "group", "heads": "key_heads"}.get(name, name): size for name, size in roles.items()}
        for name, size in roles.items():
            if variable := _lone(size):
                wishes.setdefault(variable.serial, (name,))
        if head := _lone(q.shape[-1]):
            wishes = _halves(head, sizes) | wishes
    return wishes


def _lone(size: Size) -> Variable | None:
    match size.ordered_terms():
        case [([variable], 1)]:
            return variable
    return None


def _halves(head: Variable, sizes: HostSizes) -> dict[int, tuple[str, ...]]:
    """The two halves of a head, as a rotary embedding takes them."""
    known = {head.name}
    wishes: dict[int, tuple[str, ...]] = {}
    for variable in sizes.variables():
        used = set(re.findall(r"[^\W\d]\w*", sizes.definitions.get(variable.name, "")))
        if used and used <= known and 2 * variable.hint == head.hint:
            known.add(variable.name)
            wishes[variable.serial] = ("half_head", "other_half")
    return wishes
