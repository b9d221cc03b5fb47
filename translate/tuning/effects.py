"""What a timed run of a kernel that anyone wrote may leave behind. It errs towards more."""

import ast
import re

from translate.source.scanning import last_name

_STORE = re.compile(r"\w*(store|scatter|atomic|asm)\w*")
_LOAD = re.compile(r"load\w*|gather")
_PRINT = re.compile(r"(device_)?printf?")
_LIBRARIES = ("triton", "cuda", "math")
_BUILTINS = ("range", "min", "max", "abs", "len", "int", "float", "bool", "divmod", "tuple", "print")


class Effects:
    def __init__(self, function: ast.FunctionDef, tree: ast.Module, callers: tuple[str, ...] = ()) -> None:
        self._tree, self._callers = tree, (*callers, function.name)
        self._views = {each.arg: {each.arg} for each in ast.walk(function.args) if isinstance(each, ast.arg)}
        self.writes: set[str] = set()  # its parameters
        self.prints = False
        self._follow_variables(function)
        for call in (each for each in ast.walk(function) if isinstance(each, ast.Call)):
            self._note(call)

    def _follow_variables(self, function: ast.FunctionDef) -> None:
        """A variable may view any array that is ever assigned to it, as buffers may swap roles in a loop."""
        pairs: list[tuple[ast.AST, ast.AST | None]] = []
        for node in ast.walk(function):
            if isinstance(node, ast.Assign):
                pairs += [pair for target in node.targets for pair in _matched(target, node.value)]
            elif isinstance(node, ast.AnnAssign | ast.AugAssign | ast.NamedExpr):
                pairs.append((node.target, node.value))
            elif isinstance(node, ast.For | ast.comprehension):
                pairs.append((node.target, node.iter))
        size = -1
        while size < (size := sum(map(len, self._views.values()))):
            for target, value in pairs:
                for name in (each.id for each in ast.walk(target) if isinstance(each, ast.Name)):
                    self._views[name] = self._views.get(name, set()) | self._arrays(value)

    def _arrays(self, node: ast.AST | None) -> set[str]:
        """The parameters that an expression may point into."""
        if isinstance(node, ast.Name):
            return self._views.get(node.id, set())
        is_measure = isinstance(node, ast.Attribute) and node.attr in ("shape", "strides", "dtype", "type", "ndim")
        if node is None or is_measure or (isinstance(node, ast.Call) and _LOAD.fullmatch(last_name(node))):
            return set()
        return {name for child in ast.iter_child_nodes(node) for name in self._arrays(child)}

    def _note(self, call: ast.Call) -> None:
        name, operands = last_name(call), [*call.args, *(each.value for each in call.keywords)]
        self.prints |= bool(_PRINT.fullmatch(name))
        helpers = {each.name: each for each in self._tree.body if isinstance(each, ast.FunctionDef)}
        helper = helpers.get(getattr(call.func, "id", ""))
        if helper and name not in self._callers and not any(isinstance(each, ast.Starred) for each in call.args):
            inner = Effects(helper, self._tree, self._callers)
            passed = dict(zip((each.arg for each in helper.args.args), call.args, strict=False))
            passed |= {each.arg or "": each.value for each in call.keywords}
            self.writes |= {array for parameter in inner.writes for array in self._arrays(passed.get(parameter))}
            self.prints |= inner.prints
        elif not self._is_known(call.func):  # a helper from elsewhere may write whatever it is given
            self.writes |= {array for operand in operands for array in self._arrays(operand)}
        elif _STORE.fullmatch(name):
            targets = operands[:1] if call.args and "asm" not in name else operands
            self.writes |= self._arrays(call.func) or {array for each in targets for array in self._arrays(each)}

    def _is_known(self, callee: ast.expr) -> bool:
        """Whether it is a builtin, one of a toolkit's functions, or a method of one of the kernel's values."""
        root = callee
        while isinstance(root, ast.Attribute):
            root = root.value
        if not isinstance(root, ast.Name) or (root is not callee and root.id in self._views):
            return True
        return root.id in _BUILTINS or any(
            (alias.asname or alias.name.partition(".")[0]) == root.id
            and (getattr(node, "module", None) or alias.name).partition(".")[0] in _LIBRARIES
            for node in ast.walk(self._tree)
            if isinstance(node, ast.Import | ast.ImportFrom)
            for alias in node.names
        )


def _matched(target: ast.expr, value: ast.expr) -> list[tuple[ast.AST, ast.AST | None]]:
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple) and len(target.elts) == len(value.elts):
        return [pair for each in zip(target.elts, value.elts, strict=True) for pair in _matched(*each)]
    return [(target, value)]
