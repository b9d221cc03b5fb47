"""Host code for a result that is a view. It is made as the source made it, so that it shares the same memory."""

import sys
from collections.abc import Sequence
from typing import Any

from translate.compiler.frontends.torch.symbols import Symbols
from translate.compiler.frontends.torch.tracing.steps import Ref, Step
from translate.compiler.graph.sizes import HostSizes, Size
from translate.core.failure import Failure

_RESHAPES = ("view", "_unsafe_view", "_reshape_alias", "view_of", "split_dim", "collapse_view", "reshape")
_METHODS = ("t", "transpose", "permute", "select", "unsqueeze", "unfold", "diagonal", "detach")


def inverse(order: Sequence[int]) -> list[int]:
    """The permutation that undoes this one."""
    return sorted(range(len(order)), key=order.__getitem__)


class Views:
    def __init__(self, symbols: Symbols, sizes: HostSizes, packed: set[Ref]) -> None:
        self._symbols, self._sizes, self._packed = symbols, sizes, packed

    def code(self, base: str, step: Step) -> str:
        (result,) = step.results
        assert result
        shape = f"[{', '.join(map(self._sizes.text, self._symbols.shape(result.shape)))}]"
        if result in self._packed:
            return f"gpu.packed({base})"
        if step.name in _RESHAPES:
            return f"gpu.reshape({base}, {shape})"
        if step.name in ("alias", "squeeze"):
            return f"{base}.view({shape})"
        if step.name == "expand":
            return f"{base}.expand({shape})"
        if step.name == "slice":
            return self._slice(base, result, *step.args[1:])
        if step.name in _METHODS:
            method = "permute" if step.args[1:] and isinstance(step.args[1], list) else step.name
            return f"{base}.{method}({', '.join(map(self._text, step.args[1:]))})"
        message = f"this returns a view made by `{step.name}`, which the output cannot make; `clone` it"
        raise Failure("T102", message, step.origin.line)

    def _text(self, number: Any) -> str:
        value = self._symbols.number(number)
        return self._sizes.text(value) if isinstance(value, Size) else str(value)

    def _slice(self, base: str, result: Ref, axis: int, start: Any, *rest: Any) -> str:
        if not rest:  # a part of a split
            length = self._sizes.text(self._symbols.shape(result.shape)[axis])
            return f"{base}.narrow({axis}, {self._text(start)}, {length})"
        omitted = (("None", "0"), ("None", str(sys.maxsize)), ("1",))
        texts = map(self._text, (start, *rest))
        bounds = ["" if text in usual else text for text, usual in zip(texts, omitted, strict=True)]
        index = ":".join(bounds if bounds[2] else bounds[:2])
        return base if index == ":" else f"{base}[{':, ' * (axis % len(result.shape))}{index}]"
