"""Finds what a name stands for, within one file."""

import ast
from collections import defaultdict

Scope = ast.FunctionDef | ast.Module
_ALIASES = 4  # names for names for a constant


class Scopes:
    def __init__(self, tree: ast.Module) -> None:
        self.tree = tree
        self.parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        self._bound = defaultdict[tuple[Scope, str], list[ast.AST]](list)
        for node in self.parents:
            if isinstance(node, ast.arg):
                self._bound[self.owner(node), node.arg].append(node)
            elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                self._bound[self.owner(node), node.id].append(node)
        declarations = (node for node in self.parents if isinstance(node, ast.Global | ast.Nonlocal))
        self._shared = {name for node in declarations for name in node.names}

    def owner(self, node: ast.AST) -> Scope:
        parent = self.parents[node]
        return parent if isinstance(parent, Scope) else self.owner(parent)

    def definition(self, name: ast.expr) -> ast.expr | None:
        """The value of a name that its function, or else the file, binds exactly once. Of a parameter, its default."""
        if not isinstance(name, ast.Name) or name.id in self._shared:
            return None
        bound = self._bound[self.owner(name), name.id] or self._bound[self.tree, name.id]
        return self._assigned(bound[0]) if len(bound) == 1 else None

    def _assigned(self, target: ast.AST) -> ast.expr | None:
        parent = self.parents[target]
        if isinstance(parent, ast.arguments):
            default = defaults_of(parent).get(getattr(target, "arg", ""))
            return default if isinstance(default, ast.Constant) else None
        if isinstance(parent, ast.Tuple) and isinstance(values := self._assigned(parent), ast.Tuple):
            pairs = zip(parent.elts, values.elts, strict=True) if len(values.elts) == len(parent.elts) else ()
            return next((value for name, value in pairs if name is target), None)
        return parent.value if isinstance(parent, ast.Assign | ast.AnnAssign) else None

    def constant(self, node: ast.expr | None) -> int | None:
        for _ in range(_ALIASES):
            if isinstance(node, ast.Constant):
                return node.value if type(node.value) is int else None
            node = node and self.definition(node)
        return None

    def uses(self, name: str, scope: ast.AST) -> list[ast.Name]:
        return [each for each in reads(scope) if each.id == name]

    def unused(self, name: str) -> str:
        """This name, or one like it that the file does not have."""
        fields = ("id", "arg", "name", "asname")
        is_taken = any(getattr(node, field, None) == name for node in self.parents for field in fields)
        return self.unused(f"{name}_") if is_taken else name


def reads(scope: ast.AST) -> list[ast.Name]:
    return [each for each in ast.walk(scope) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load)]


def defaults_of(parameters: ast.arguments) -> dict[str, ast.expr]:
    positional = zip(reversed(parameters.args), reversed(parameters.defaults), strict=False)
    pairs = (*positional, *zip(parameters.kwonlyargs, parameters.kw_defaults, strict=True))
    return {name.arg: value for name, value in pairs if value}
