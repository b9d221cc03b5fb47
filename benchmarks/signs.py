"""Shows from an emitted kernel's text that a value is not negative, unless one of the kernel's arguments is."""

import ast
from collections.abc import Iterator

_INDICES = ("bid", "num_blocks", "program_id", "num_programs", "arange", "Kernel", "Parallel")
_KEEP_SIGN = ("min", "minimum", "cdiv", "ceil_div", "ceildiv", "trunc_div", "trunc_mod", "truncdiv", "truncmod", "int")
_KEEP_SIGN += ("trunc_cdiv", "padded_size", "next_power_of_2")
_LOOPS = ("range", "serial", "Pipelined", "static_range")
_HINTS = ("with_factors", "specialized")  # each returns all but its first argument
_CASTS = ("assume_divisible_by", "astype", "to", "cast")


def has_natural_operands(text: str, line: int, call: str) -> bool:
    tree = ast.parse(text)
    functions = [each for each in tree.body if isinstance(each, ast.FunctionDef)]
    holder = next((each for each in functions if each.lineno <= line <= (each.end_lineno or 0)), None)
    node = ast.parse(call, mode="eval").body
    return bool(holder) and isinstance(node, ast.Call) and _Signs(functions, holder).is_natural(node)


class _Signs:
    def __init__(
        self, functions: list[ast.FunctionDef], function: ast.FunctionDef, depth: int = 0, loads_sizes: bool = False
    ) -> None:
        self._loads_sizes = loads_sizes
        self._functions, self._function, self._depth = functions, function, depth
        self._assumed: set[str] = set()  # a variable whose every value follows from its earlier ones

    def all(self, nodes: list[ast.expr]) -> bool:
        return all(map(self.is_natural, nodes))

    def is_natural(self, node: ast.expr) -> bool:
        match node:
            case ast.Constant(value=int(number)):
                return number >= 0
            case ast.Name(id=name):
                return self._variable(name)
            case ast.Subscript(value=value):
                return "None" in ast.unparse(node.slice) and self.is_natural(value)
            case ast.Tuple(elts=items):
                return self.all(items)
            case ast.BinOp(left=left, op=ast.Sub(), right=ast.Constant(value=1)):
                return self._has_size(left)
            case ast.BinOp(op=ast.Add() | ast.Mult() | ast.FloorDiv() | ast.Mod() | ast.RShift() | ast.LShift()):
                return self.all([node.left, node.right])
            case ast.Call():
                return self._call(node)
        return False

    def _has_size(self, node: ast.expr) -> bool:
        """Whether it is a kernel's argument or a sum with one, as in a ceiling. A size is at least 1."""
        match node:
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return self.all([left, right]) and (self._has_size(left) or self._has_size(right))
            case ast.Call(func=ast.Attribute(value=value, attr=name), args=args) if name in _CASTS:
                return self._has_size(args[0] if len(args) == 2 else value)
            case ast.Name(id=name) if self.is_natural(node):
                values = (each for each in self._values(name) if not ast.unparse(each).startswith(_HINTS))
                return name.isupper() or (
                    not self._depth and all(name not in ast.unparse(each) and self._has_size(each) for each in values)
                )
        return False

    def _call(self, node: ast.Call) -> bool:
        name = getattr(node.func, "attr", getattr(node.func, "id", ""))
        if name in _CASTS and isinstance(node.func, ast.Attribute):
            return self.is_natural(node.args[0] if len(node.args) == 2 else node.func.value)
        if name in ("trunc_div", "trunc_mod"):  # a divisor is a size, even where it is read from a table
            divisors = self if self._loads_sizes else _Signs(self._functions, self._function, self._depth, True)
            return self.is_natural(node.args[0]) and divisors.is_natural(node.args[1])
        if name in ("load", "load_offset"):
            return self._loads_sizes
        if name in ("abs", "max", "maximum") and node.args:
            return name == "abs" or any(map(self.is_natural, node.args))
        if name in ("where", "if_then_else"):
            return self.all(node.args[1:])
        if name in _HINTS and len(node.args) > 1:
            return self.all(node.args[1:])
        if name in (*_KEEP_SIGN, *_LOOPS):
            return self.all(node.args[:1] if name in _LOOPS and len(node.args) > 1 else node.args)
        if name == "in_panels":  # it renumbers the blocks
            return True
        if name == "zeros":
            return True
        if name == "full":
            return self.is_natural(node.args[1])
        helper = next((each for each in self._functions if each.name == name), None)
        if helper and self._depth < 3:
            results = [each.value for each in ast.walk(helper) if isinstance(each, ast.Return) and each.value]
            return self.all(node.args) and _Signs([], helper, self._depth + 1).all(results)
        return name in _INDICES

    def _variable(self, name: str) -> bool:
        if name in self._assumed:
            return True
        self._assumed.add(name)
        is_natural = self.all(list(self._values(name))) and self._is_given_naturals(name)
        if not is_natural:
            self._assumed.clear()
        return is_natural

    def _values(self, name: str) -> Iterator[ast.expr]:
        for node in ast.walk(self._function):
            match node:
                case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
                    yield from (value for target, value in zip(targets, values, strict=True) if _binds(target, name))
                case ast.Assign(targets=[target], value=value) | ast.For(target=target, iter=value):
                    yield from [value] if _binds(target, name) else []
                case ast.AugAssign(target=target) if _binds(target, name):
                    yield ast.BinOp(target, node.op, node.value)

    def _is_given_naturals(self, name: str) -> bool:
        """By every caller, if it is a helper's parameter."""
        parameters = [each.arg for each in self._function.args.args]
        for caller in self._functions if name in parameters and self._depth < 3 else ():
            for call in (each for each in ast.walk(caller) if isinstance(each, ast.Call)):
                if ast.unparse(call.func) == self._function.name:
                    given = dict(zip(parameters, call.args, strict=False)) | {k.arg: k.value for k in call.keywords}
                    if name in given and not _Signs(self._functions, caller, self._depth + 1).is_natural(given[name]):
                        return False
        return True


def _binds(target: ast.expr, name: str) -> bool:
    return any(isinstance(each, ast.Name) and each.id == name for each in getattr(target, "elts", [target]))
