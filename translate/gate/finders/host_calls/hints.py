"""Reads from a host function's text what it expects of its arguments."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch

from translate.core.facts import ParameterFacts
from translate.source.scanning import last_name

_KEEPS_SHAPE = {"contiguous", "to", "float", "half", "bfloat16", "clone", "detach", "cuda", "view", "reshape"}
_OF_TENSORS = {"shape", "ndim", "dtype", "device", "is_cuda", "numel", "dim", "size", "stride", "data_ptr"}
_OF_TENSORS |= {name for name in dir(torch.Tensor) if name.startswith(("new_", "is_"))} | _KEEPS_SHAPE
_OF_TENSORS |= {"flatten", "squeeze", "unsqueeze", "transpose", "permute", "element_size", "expand", "zero_", "copy_"}
_KINDS = {  # by a pattern in an annotation, the first that matches
    "tensors": r"(?i:list|tuple|sequence)\[[\w.]*Tensor",
    "tensor": r"Tensor\b",
    "tuple": r"(?i:list|tuple|sequence)\b|torch\.Size",
    "dtype": r"\bdtype\b",
    "device": r"\bdevice\b",
    "bool": r"\bbool\b",
    "float": r"\bfloat\b",
    "int": r"\bint\b",
    "str": r"\bstr\b|Literal",
}
_AXIS = r"[\w.]+(?: ?(?:[*+-]|//?) ?[\w.]+)*"
_SHAPE = re.compile(rf"(?:(?<![\w\]])\[|(?:shape|#|:)[ `:]*\()({_AXIS}(?:, ?{_AXIS})*),? ?[\])]")
_NO_DEFAULT = ast.Pass()


@dataclass
class Hint:
    """What is known of one argument, or of an attribute of one, which has a dotted name."""

    kind: str = ""  # a key of `_KINDS`, or `object`
    rank: int = 0  # of a tensor; the length of a tuple
    axes: dict[int, str] = field(default_factory=dict)  # the host's names for sizes; "" for an axis with no name
    dtype: str = ""
    values: list[object] = field(default_factory=list)  # the literals that it is compared with
    default: ast.AST = _NO_DEFAULT
    may_be_none: bool = False
    is_derived: bool = False  # the function works it out if it is None
    in_kernel: ParameterFacts | None = None  # the parameter that it is passed as

    @property
    def has_default(self) -> bool:
        return self.default is not _NO_DEFAULT

    def learn(self, other: "Hint") -> None:
        """From a parameter that it is passed as."""
        self.kind, self.dtype = self.kind or other.kind, self.dtype or other.dtype
        if not self.rank:
            self.rank, self.axes = other.rank, other.axes | self.axes
        self.values += [each for each in other.values if each not in self.values]
        self.is_derived |= other.is_derived
        self.in_kernel = self.in_kernel or other.in_kernel


@dataclass(eq=False)
class Entry:
    """A function or a method to call."""

    function: ast.FunctionDef
    owner: ast.ClassDef | None
    hints: dict[str, Hint] = field(default_factory=dict)
    reaches: dict[str, int] = field(default_factory=dict)  # for each kernel, how many calls lie on the way
    sites: dict[str, int] = field(default_factory=dict)  # the line that launches each, or that calls what does
    has_backward: bool = False  # some of those are launched for gradients

    @property
    def is_autograd(self) -> bool:
        return bool(self.owner and any(last_name(base) == "Function" for base in self.owner.bases))

    @property
    def is_callable(self) -> bool:
        """A backward pass is reached through its forward one."""
        return not self.is_autograd or self.function.name == "forward"

    @property
    def first_line(self) -> int:
        """As its code object has it."""
        return min([self.function.lineno, *(each.lineno for each in self.function.decorator_list)])

    @property
    def name(self) -> str:
        if not self.owner:
            return self.function.name
        return f"{self.owner.name}.{'apply' if self.is_autograd else self.function.name}"

    @property
    def positional(self) -> list[str]:
        """The parameters that a caller passes by position."""
        names = [each.arg for each in (*self.function.args.posonlyargs, *self.function.args.args)]
        return names[1:] if names[:1] == ["cls"] or (self.is_autograd and names[:1] == ["ctx"]) else names


class FunctionReader:
    """Gathers the hints that one function's own text gives."""

    def __init__(self, entry: Entry, text: str) -> None:
        self.entry = entry
        given = entry.function.args
        defaults = dict(zip(reversed(given.posonlyargs + given.args), reversed(given.defaults), strict=False))
        defaults |= {
            each: default for each, default in zip(given.kwonlyargs, given.kw_defaults, strict=True) if default
        }
        for each in (*given.posonlyargs, *given.args, *given.kwonlyargs):
            if each.arg in entry.positional or each in given.kwonlyargs:
                entry.hints[each.arg] = documented(_declared(each, defaults.get(each, _NO_DEFAULT)), each.arg, text)
        if given.vararg:
            entry.hints[f"*{given.vararg.arg}"] = Hint("tensors", rank=1)
        self._origins = {name: name for name in entry.hints}  # for each variable, the argument that it holds
        self._methods = {node.func for node in ast.walk(entry.function) if isinstance(node, ast.Call)}

    def _origin(self, node: ast.AST) -> str:
        match node:
            case ast.Name(id=name):
                return self._origins.get(name, "")
            case ast.Call(func=ast.Attribute(value=value, attr=method)) if method in _KEEPS_SHAPE:
                return self._origin(value)
            case ast.Call(func=ast.Name(id="int" | "float" | "bool"), args=[value]):
                return self._origin(value)
            case ast.IfExp():
                return self._origin(node.body) or self._origin(node.orelse)
            case ast.Attribute(value=value, attr=name) if owner := self._origin(value):
                return f"{owner}.{name}" if f"{owner}.{name}" in self.entry.hints else ""
            case ast.Subscript(value=value, slice=ast.Constant(value=str(key))):
                return self._origin(ast.Attribute(value, key))
        return ""

    def _hint(self, node: ast.AST) -> Hint:
        """One that is thrown away, if the expression is no argument."""
        return self.entry.hints.get(self._origin(node), Hint())

    def passed(self, call: ast.Call, names: Sequence[str]) -> Iterator[tuple[str, Hint]]:
        pairs = [*zip(names, call.args, strict=False), *((each.arg or "", each.value) for each in call.keywords)]
        for name, value in pairs:
            if isinstance(value, ast.Starred):  # the positions of the rest are unknown
                return
            yield name, self._hint(value)

    def note(self, node: ast.AST) -> None:
        match node:
            case ast.Assign(targets=[target], value=value):
                self._assigned(target, value)
            case ast.Attribute():
                self._attribute(node)
            case ast.Subscript(value=value, slice=ast.Constant(value=str(key))):
                self._attribute(ast.Attribute(value, key))
            case ast.Compare(left=left, comparators=[right]):
                self._compared(left, node.ops[0], right)
            case ast.Call(func=ast.Name(id="isinstance"), args=[value, kinds]):
                self._hint(value).kind = self._hint(value).kind or _kind_named(ast.unparse(kinds))
            case ast.If(test=test) | ast.IfExp(test=test):
                self._tested(test, node)
        if axis := self._axis(node):
            axis[0].axes.setdefault(axis[1], "")

    def _attribute(self, node: ast.Attribute) -> None:
        if isinstance(node.value, ast.Attribute):
            self._attribute(node.value)
        owner, hint = self._origin(node.value), self._hint(node.value)
        if node.attr in _OF_TENSORS and owner != "self":
            hint.kind = hint.kind or "tensor"
        elif owner and hint.kind in ("", "object") and node not in self._methods:
            hint.kind = "object"
            self.entry.hints.setdefault(f"{owner}.{node.attr}", Hint())

    def _axis(self, node: ast.AST) -> tuple[Hint, int] | None:
        match node:
            case (
                ast.Subscript(value=ast.Attribute(value=tensor, attr="shape"), slice=index)
                | ast.Call(func=ast.Attribute(value=tensor, attr="size" | "stride"), args=[index])
            ) if type(axis := literal(index)) is int:
                return self._hint(tensor), axis
        return None

    def _shape(self, node: ast.AST) -> Hint | None:
        match node:
            case ast.Attribute(value=tensor, attr="shape") | ast.Call(ast.Attribute(value=tensor, attr="size"), []):
                return self._hint(tensor)
        return None

    def _assigned(self, target: ast.expr, value: ast.expr) -> None:
        for inner in (each for each in ast.walk(value) if isinstance(each, ast.Attribute)):
            self._attribute(inner)
        if isinstance(target, ast.Tuple):
            self._unpacked(target.elts, value)
        elif (axis := self._axis(value)) and not axis[0].axes.get(axis[1]):
            axis[0].axes[axis[1]] = last_name(target)
        elif isinstance(target, ast.Name) and (origin := self._origin(value)):
            self._origins.setdefault(target.id, origin)

    def _unpacked(self, targets: list[ast.expr], value: ast.expr) -> None:
        if any(isinstance(each, ast.Starred) for each in targets):
            return
        names = [last_name(each).strip("_") for each in targets]
        if isinstance(value, ast.Tuple):
            for item in value.elts:
                count = len(targets) - len(value.elts) + 1 if isinstance(item, ast.Starred) else 1
                if isinstance(item, ast.Starred):
                    self._unpacked(targets[:count], item.value)
                elif targets:
                    self._assigned(targets[0], item)
                targets = targets[count:]
        elif (hint := self._shape(value)) and not (hint.rank and hint.rank != len(names)):
            hint.rank, hint.axes = len(names), dict(enumerate(names))
        elif isinstance(value, ast.Subscript) and (hint := self._shape(value.value)):
            start = literal(getattr(value.slice, "lower", None) or ast.Constant(0))
            hint.axes |= dict(enumerate(names, start)) if type(start) is int else {}
        elif (hint := self._hint(value)).kind in ("", "tuple", "tensors"):
            hint.kind, hint.rank = hint.kind or "tuple", len(names)

    def _compared(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> None:
        value = literal(right)
        if isinstance(op, ast.Is | ast.IsNot):
            self._hint(left).may_be_none = True
        elif value is not None:
            self._hint(left).values += sorted(value, key=repr) if isinstance(value, tuple | list | set) else [value]

    def _tested(self, test: ast.expr, node: ast.If | ast.IfExp) -> None:
        for operand in test.values if isinstance(test, ast.BoolOp) else [test]:
            flag = self._hint(operand.operand if isinstance(operand, ast.UnaryOp) else operand)
            flag.kind = flag.kind or "bool"
            if isinstance(operand, ast.Compare) and isinstance(operand.ops[0], ast.Is) and isinstance(node, ast.If):
                assigned = (ast.unparse(each.targets[0]) for each in node.body if isinstance(each, ast.Assign))
                self._hint(operand.left).is_derived |= ast.unparse(operand.left) in assigned


def literal(node: ast.AST, otherwise: object = None) -> object:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return otherwise


def _kind_named(annotation: str) -> str:
    return next((kind for kind, pattern in _KINDS.items() if re.search(pattern, annotation)), "")


def _declared(parameter: ast.arg, default: ast.AST) -> Hint:
    annotation = ast.unparse(parameter.annotation) if parameter.annotation else ""
    value = literal(default, otherwise=...)
    kind = _kind_named(annotation)
    hint = Hint(kind or (type(value).__name__ if type(value).__name__ in _KINDS else ""), default=default)
    hint.may_be_none = value is None or bool(re.search(r"\b(None|Optional)\b", annotation))
    hint.values = list(re.findall(r"'(\w+)'", annotation)) if kind == "str" else []
    if kind in ("tuple", "tensors") and "..." not in annotation:
        hint.rank = annotation.count(",") + 1 if "," in annotation else 0
    hint.dtype = "int64" if "LongTensor" in annotation else "int32" if "IntTensor" in annotation else ""
    return hint


def documented(hint: Hint, name: str, text: str) -> Hint:
    """Adds the shape in a comment after the parameter, or in its entry in a docstring."""
    entries = re.finditer(rf"(?m)^( *)(?:[-*] |:param )?`?{name}\b(?! ?=)(.*(?:\n\1 +.*)*)", text)
    shapes = (_SHAPE.search(entry[2]) for entry in entries)
    if hint.kind in ("", "tensor") and (shape := next(filter(None, shapes), None)):
        axes = [re.sub(r"\w+\.", "", each.strip()) for each in shape[1].split(",")]
        if not any("." in each for each in axes):
            hint.kind, hint.rank, hint.axes = "tensor", len(axes), dict(enumerate(axes))
    return hint
