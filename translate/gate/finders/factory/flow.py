"""Reads from a program's text what its factories' arguments are for. These are hints for making inputs."""

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from translate.source.scanning import names_in

_SHAPED = ("Tensor", "StridedTensor", "Buffer", "empty")
_KEYWORDS = {"threads": "threads", "num_stages": "stages", "panel_size": "hint", "coalesced_width": "hint"}
_KEYWORDS |= {"k_pack": "hint", "dtype": "dtype", "enable": "flag", "transpose_A": "flag", "transpose_B": "flag"}


def functions_around(tree: ast.AST, line: int) -> list[ast.FunctionDef]:
    """Those that hold a line, outermost first."""
    nodes = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    return [node for node in nodes if node.lineno <= line <= (node.end_lineno or 0)]


def _called(node: ast.AST) -> str:
    function = getattr(node, "func", None) or getattr(node, "value", None)
    return getattr(function, "attr", getattr(function, "id", ""))


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.FunctionDef):
            yield child
            yield from _own_nodes(child)


def _dotted(node: ast.AST) -> str:
    """`config.width` for that attribute, and for `config["width"]`. Empty for other expressions."""
    match node:
        case ast.Name(id=name):
            return name
        case (
            ast.Attribute(value=owner, attr=field)
            | ast.Subscript(value=owner, slice=ast.Constant(value=str() | int() as field))
        ):
            return _dotted(owner) and f"{_dotted(owner)}.{field}"
    return ""


class _FieldsAsNames(ast.NodeTransformer):
    def __init__(self, fields: Collection[str]) -> None:
        self._fields = fields

    def visit(self, node: ast.AST) -> ast.AST:
        if _dotted(node) in self._fields:
            return ast.copy_location(ast.Name(_dotted(node), ast.Load()), node)
        return self.generic_visit(node)


class Flow:
    def __init__(self, text: str | bytes, line: int, fields: Collection[str] = ()) -> None:
        """`line` is that of the program's `def`. `fields` of objects, by dotted name, count as arguments."""
        tree = _FieldsAsNames(fields).visit(ast.parse(text)) if fields else ast.parse(text)
        self.functions = functions_around(tree, line)
        self.is_eager = not any("prim_func" in ast.unparse(each) for each in self.functions[-1].decorator_list)
        self.parameters: dict[str, ast.arg] = {}
        self.defaults: dict[str, ast.expr] = {}
        for function in reversed(self.functions if self.is_eager else self.functions[:-1]):
            given = function.args
            self.parameters |= {each.arg: each for each in (*given.posonlyargs, *given.args, *given.kwonlyargs)}
            pairs = (
                *zip(reversed(given.posonlyargs + given.args), reversed(given.defaults), strict=False),
                *zip(given.kwonlyargs, given.kw_defaults, strict=True),
            )
            self.defaults |= {each.arg: default for each, default in pairs if default}
        self.constants: list[str] = []  # of the file, which are varied like arguments
        self.measured: list[str] = []  # sizes that an eager function takes from its tensors
        self.conditions: dict[int, set[str]] = {}  # the names that each `if` tests
        self.checks: dict[int, ast.expr] = {}  # the test behind each line that asserts or raises
        self._sources = defaultdict[str, set[str]](set)  # the names that each is computed from
        self._uses = defaultdict[str, set[str]](set)  # by role, the names that are used in it directly
        self._literals: dict[str, int] = {}
        self._compared: list[tuple[ast.expr, Any]] = []
        self._divided: list[tuple[ast.expr, ast.expr]] = []
        self._helpers = {node.name: node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
        self._seen = {self.functions[0]}
        for field in sorted(fields):
            self.parameters[field] = ast.arg(field)
            self._sources[field.rpartition(".")[0]].add(field)
        self._read(self.functions[0], set())
        self.roles = {role: self.behind(names) for role, names in self._uses.items()}

    def vary(self, constants: Iterable[str]) -> bool:
        """Takes those of the file's constants that size tensors for arguments. Returns whether there are any."""
        outside = {name: ast.arg(name) for name in constants if not self.knows(name)}
        self.parameters |= outside
        self.constants = sorted(self.behind(self._uses["size"]) & outside.keys())
        for name in outside.keys() - self.constants:
            del self.parameters[name]
        self.defaults |= {name: ast.parse(name, mode="eval").body for name in self.constants}
        self.roles = {role: self.behind(names) for role, names in self._uses.items()}
        return bool(self.constants)

    def behind(self, names: Iterable[str]) -> set[str]:
        """The arguments on which these names depend."""
        return self._inputs_of(names) & {*self.parameters, *self.measured}

    def literals_behind(self, names: Iterable[str]) -> list[int]:
        """The integers that the factory assigns to the variables on which these names depend."""
        return [self._literals[name] for name in sorted(self._inputs_of(names) & self._literals.keys())]

    def _inputs_of(self, names: Iterable[str]) -> set[str]:
        found: set[str] = set()
        pending = list(names)
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += self._sources.get(name, ())
        return found

    def attributes(self, name: str) -> list[str]:
        """Those that are read of an argument. Its methods do not count."""
        nodes = list(ast.walk(self.functions[0]))
        methods = {node.func for node in nodes if isinstance(node, ast.Call)}
        read = (node for node in nodes if isinstance(node, ast.Attribute) and node not in methods)
        return sorted({node.attr for node in read if _dotted(node.value) == name})

    def is_in_program(self, line: int) -> bool:
        program = self.functions[-1]
        return program.lineno <= line <= (program.end_lineno or 0)

    def knows(self, name: str) -> bool:
        return name in self._sources or name in self.parameters

    def has_role(self, name: str, *roles: str) -> bool:
        return any(name in self.roles.get(role, ()) for role in roles)

    def is_used_as(self, name: str, role: str) -> bool:
        """By its own name, and not through something that was computed from it."""
        return name in self._uses.get(role, ())

    def landmarks(self, name: str) -> list[Any]:
        """Values of an argument that may change the outcome of a comparison."""
        found: list[Any] = []
        for expression, value in self._compared:
            if getattr(expression, "id", "") == name:
                found += [value, value + 1, 2 * value] if type(value) is int else [value]
            elif type(value) is int and value > 1 and name in self.behind(names_in(expression)):
                found += [value, 2 * value]
        return found

    def divisors(self, name: str) -> set[str]:
        """The arguments by which this one is divided, with no rounding up."""
        return {
            divisor
            for left, right in self._divided
            if isinstance(left, ast.Name) and isinstance(right, ast.Name) and self.behind([left.id]) == {name}
            for divisor in self.behind([right.id]) - {name}
            if len(self.behind([right.id])) == 1
        }

    def returns_next(self, level: int) -> bool:
        """Whether a factory may return the function inside it, or what that makes."""
        returned = (node for node in _own_nodes(self.functions[level]) if isinstance(node, ast.Return))
        names = {name for node in returned for name in names_in(node)}
        aliases = (node for node in _own_nodes(self.functions[level]) if isinstance(node, ast.Assign))
        for node in aliases:
            if names_in(node.targets[0]) & names and isinstance(node.value, ast.Name | ast.IfExp):
                names |= names_in(node.value)
        return self.functions[level + 1].name in names

    def _read(self, node: ast.AST, tested: set[str]) -> None:
        match node:
            case ast.Assign(targets=[target], value=value) | ast.AugAssign(target=target, value=value):
                self._assign(target, value, tested)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self._assign(target, value, tested)
            case ast.For(target=target, iter=value):
                self._assign(target, value, set())
                self._uses["count"] |= names_in(ast.Tuple(getattr(value, "args", [])))
            case ast.If(test=test) | ast.IfExp(test=test):
                if isinstance(node, ast.If):
                    self.conditions[node.lineno] = names_in(test)
                    raises = (each for each in (*node.body, *node.orelse) if isinstance(each, ast.Raise))
                    self.checks |= {line: test for each in raises for line in _lines(each)}
                self._uses["flag"] |= _flags(test)
                tested = tested | names_in(test)
            case ast.Assert(test=test):
                self.checks |= dict.fromkeys(_lines(node), test)
            case ast.Compare(left=left, comparators=[right]):
                for one, other in ((left, right), (right, left)):
                    items = getattr(other, "elts", [other])
                    self._compared += [(one, each.value) for each in items if isinstance(each, ast.Constant)]
            case ast.BinOp(left=left, op=ast.FloorDiv() | ast.Mod(), right=right):
                self._divided.append((left, right))
            case ast.Call(args=arguments, keywords=keywords):
                self._call(_called(node), arguments, {str(each.arg): each.value for each in keywords})
            case ast.Subscript(slice=ast.Tuple(elts=arguments)) if _called(node) in _SHAPED:
                self._call(_called(node), arguments, {})
        for child in ast.iter_child_nodes(node):
            self._read(child, tested)

    def _assign(self, target: ast.expr, value: ast.expr, tested: set[str]) -> None:
        if isinstance(target, ast.Tuple) and f"{_dotted(value)}.0" in self.parameters:
            value = ast.Tuple([ast.Name(f"{_dotted(value)}.{n}") for n in range(len(target.elts))])
        if isinstance(target, ast.Tuple) and len(getattr(value, "elts", ())) == len(target.elts):
            for pair in zip(target.elts, value.elts, strict=True):  # type: ignore[attr-defined]
                self._assign(*pair, tested)
        elif not isinstance(target, ast.Subscript) and not _called(value).startswith("alloc_"):
            if isinstance(target, ast.Name) and isinstance(value, ast.Constant) and type(value.value) is int:
                self._literals[target.id] = value.value
            given = _measured_in(value)
            self.measured += given
            for each, name in zip(getattr(target, "elts", [target]), given, strict=False):
                self._sources[getattr(each, "id", "")].add(name)
            for name in names_in(target):
                self._sources[name] |= names_in(value) | tested

    def _call(self, name: str, arguments: list[ast.expr], keywords: dict[str, ast.expr]) -> None:
        for key in keywords.keys() & _KEYWORDS.keys():
            self._uses[_KEYWORDS[key]] |= names_in(keywords[key])
        if name in _SHAPED or name.startswith("alloc_"):
            shape = [*arguments, *keywords.values()][:1] if name != "alloc_var" else []
            self._uses["size" if name in _SHAPED else "tile"] |= names_in(ast.Tuple(shape))
            self._uses["dtype"] |= {getattr(each, "id", "") for each in arguments[len(shape) :][-1:]}
        elif name in ("Kernel", "MixedKernel", "use_swizzle"):
            self._uses["hint" if name == "use_swizzle" else "count"] |= names_in(ast.Tuple(arguments))
        elif helper := self._helpers.get(name):
            given = dict(zip((each.arg for each in helper.args.args), arguments, strict=False)) | keywords
            for parameter, value in given.items():
                self._sources[parameter] |= names_in(value)
            if helper not in self._seen and not helper.col_offset:
                self._seen.add(helper)
                self._read(helper, set())


def _lines(statement: ast.stmt) -> range:
    return range(statement.lineno, (statement.end_lineno or 0) + 1)


def _measured_in(value: ast.expr) -> list[str]:
    """The sizes that `T.const("M, N")` names."""
    if isinstance(value, ast.Call) and _called(value) == "const" and value.args:
        return re.findall(r"\w+", str(getattr(value.args[0], "value", "")))
    return []


def _flags(test: ast.expr) -> set[str]:
    match test:
        case ast.Name(id=name):
            return {name}
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return _flags(operand)
        case ast.BoolOp(values=values):
            return {name for value in values for name in _flags(value)}
    return set()
