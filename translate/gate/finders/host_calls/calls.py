"""A call of a host function, as plain data from which either side can make the same arguments."""

import ast
import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from translate.gate.case import Array, Case

_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
_ROLES = {  # by a pattern in a size's name, the first that matches
    "tile": r"^B[A-Z]\w?$|(?i:(block|chunk|group|page|tile)_?(size|len|[mnk]$)|^block$)",
    "width": r"^[KVDdkv]$|^D[A-Z]$|(?i:dim|hidden|head_?size|^d_|_d$|cols|chans|width|latent|rank)",
    "heads": r"^[HG][A-Z]{0,2}$|(?i:head|^nh|groups?$|ratio|factor|top_?k|splits|stages|layers|world|segments)",
    "batch": r"^[BZ]$|(?i:^bsz?$|batch|seqs|reqs|requests)",
    "count": r"(?i:expert|channel|^c$|_c$|bits|warps)",
}
# The first is usual, the second divides by 16, and the third is for a second block along each axis.
SIZES = {"tile": (32, 16, 64), "width": (32, 64, 48), "heads": (2, 1, 4), "batch": (3, 1, 2), "count": (8, 16, 4)}
SIZES["length"] = (37, 64, 150)


def role_of(size: str) -> str:
    """Only a name tells a head's width from the number of heads."""
    return next((role for role, pattern in _ROLES.items() if re.search(pattern, size)), "length")


@dataclass(frozen=True)
class Tensor:
    dtype: str
    axes: tuple[str, ...]  # each is an expression in the names of sizes
    use: str = ""  # of its integers
    is_transposed: bool = False  # its last two axes are, in memory
    hole: int = 0  # a negative value that stands for no index, in every third place


@dataclass(frozen=True)
class Size:
    name: str


@dataclass(frozen=True)
class Fields:
    """An object or a dict, whose fields are the arguments with dotted names."""


@dataclass(frozen=True)
class HostCall:
    entry: str  # the function, by its dotted name in the file
    positional: tuple[str, ...]
    arguments: dict[str, Any]  # a `Tensor`, a `Size`, `Fields`, a `DTypeInput`, a plain value, or a tuple of them
    sizes: Mapping[str, int] = field(default_factory=dict)  # those that are not the usual for their role
    has_backward: bool = False
    is_full_size: bool = False  # it is to be timed, so its large tensors need no values
    pick: int = 0  # the configuration that its tuners take

    def given(self, /, **changes: Any) -> "HostCall":
        return replace(self, arguments=self.arguments | changes)

    def sized(self, sizes: Mapping[str, int]) -> "HostCall":
        return replace(self, sizes={**self.sizes, **sizes})

    def tensors(self) -> dict[str, Tensor]:
        return {name: value for name, value in self.arguments.items() if isinstance(value, Tensor)}

    def size_names(self) -> list[str]:
        values = [item for each in self.arguments.values() for item in (each if type(each) is tuple else [each])]
        texts = [axis for each in values if isinstance(each, Tensor) for axis in each.axes]
        texts += [each.name for each in values if isinstance(each, Size)]
        return list(dict.fromkeys(re.findall(r"[^\W\d]\w*", " ".join(texts))))

    def size(self, axis: str) -> int:
        if axis.isidentifier():
            return self.sizes.get(axis, SIZES[role_of(axis)][0])
        try:
            return max(self._value(ast.parse(axis, mode="eval").body), 0)
        except SyntaxError:  # a comment may say anything
            return SIZES["width"][0]

    def _value(self, node: ast.expr) -> int:
        if isinstance(node, ast.BinOp):
            left, right = self._value(node.left), self._value(node.right)
            return _OPERATORS[type(node.op)](left, right) if type(node.op) in _OPERATORS else -(-left // (right or 1))
        if isinstance(node, ast.Name):
            return self.size(node.id)
        return int(node.value) if isinstance(node, ast.Constant) and isinstance(node.value, int) else 1

    def shape(self, tensor: Tensor) -> tuple[int, ...]:
        return tuple(map(self.size, tensor.axes))

    def _shown(self, value: Any) -> str:
        if isinstance(value, Tensor):
            return f"{value.dtype}{list(self.shape(value))}"
        if type(value) is tuple:
            return f"({', '.join(map(self._shown, value))})"
        return str(self.size(value.name)) if isinstance(value, Size) else repr(value)

    def __str__(self) -> str:
        shown = (f"{name}={self._shown(value)}" for name, value in self.arguments.items() if value != Fields())
        return f"{self.entry}({', '.join(shown)})"


@dataclass
class HostRun:
    """What became of a call, with kernels that do nothing."""

    launches: list[Case] = field(default_factory=list)
    results: list[Array] = field(default_factory=list)  # what it returned, and then its arguments
    error: str = ""
    line: int = 0  # of the error
    missed_imports: int = 0  # so far in its worker
    is_late: bool = False  # it was stopped for taking too long


@dataclass
class SeenCalls:
    """What the user's own code does."""

    calls: list[HostCall] = field(default_factory=list)
    launches: dict[str, list[Case]] = field(default_factory=dict)  # by kernel, at their own sizes and with no values


@dataclass
class FoundCalls:
    cases: dict[str, list[Case]] = field(default_factory=dict)  # small launches by kernel, the best first
    calls: list[HostCall] = field(default_factory=list)  # those to make on both sides
    has_run: bool = False  # the search ran some of the host code
    at_real_sizes: dict[str, list[Case]] = field(default_factory=dict)  # a launch to time, by kernel
