"""The order in which a node's axes lie in memory, where that is not the one in which they are written."""

from collections.abc import Sized
from weakref import WeakKeyDictionary

from translate.compiler.graph import graph
from translate.compiler.graph.graph import Node, View

Order = tuple[int, ...]
_KNOWN: WeakKeyDictionary[Node, bool] = WeakKeyDictionary()


def channels_first(axes: Sized) -> list[int]:
    """The permutation that takes an image of so many axes from channels last to torch's order."""
    return [0, len(axes) - 1, *range(1, len(axes) - 1)]


def channels_last(axes: Sized) -> Order:
    return 0, *range(2, len(axes)), 1


def has_channels_last(node: Node) -> bool:
    """As in torch, what is worked out element by element from such an image has that order too."""
    for each in graph.ancestors([node], lambda each: each in _KNOWN or not isinstance(each, graph.Map)):
        if isinstance(each, graph.Map):
            _KNOWN[each] = _KNOWN.get(each) or any(_KNOWN.get(arg) for arg in each.args)
        else:
            is_turned = isinstance(each, View) and each.kind == "permute" and each.detail == channels_first(each.shape)
            _KNOWN[each] = is_turned and len(each.shape) >= 4
    return _KNOWN[node]


def permuted_in(node: Node) -> tuple[Node, Order] | None:
    """If the node only has another's elements with their axes in another order: that one, and the order."""
    while isinstance(node, graph.Keep) or (isinstance(node, View) and node.kind == "reshape"):
        node = node.args[0]
    return (node.args[0], tuple(node.detail)) if isinstance(node, View) and node.kind == "permute" else None
