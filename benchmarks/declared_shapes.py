"""What a translated TileLang program checks of its tensors' shapes before it launches a kernel."""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from translate.source.emitted import kernels_in

Size = int | str  # a number, or an expression that is the same number wherever it stands
GRID = "the grid"  # among the shapes


def definitions_of(tree: ast.Module, kernel: str) -> tuple[ast.FunctionDef, ast.FunctionDef]:
    """A kernel's launch function, and the kernel."""
    return {each.name: (function, each) for function, each in kernels_in(tree)}[kernel]


def declared_shapes(text: str, kernel: str, constants: dict[str, Any]) -> dict[str, list[Size]]:
    """By the kernel's parameter. `constants` are the integers of a launch, of which only compile-time ones count."""
    tree = ast.parse(text)
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    function, definition = definitions_of(tree, kernel)
    launches = [(host, node) for host in functions for node in ast.walk(host) if _launches(node, function.name)]
    if len(launches) != 1:
        return {}
    ((host, launch),) = launches
    changing = _changing_names(host)
    parameters = [each.arg for each in function.args.args[2:]]
    passed = {name: each.id for name, each in zip(parameters, launch.args[2:], strict=False) if type(each) is ast.Name}
    known = {name: value for name, value in _literals(tree).items() if name not in bindings(host)}
    fixed = {each.arg for each in definition.args.args if re.search("constexpr|Constant", ast.unparse(each))}
    known |= {passed[name]: constants[name] for name in fixed & passed.keys() & constants.keys()}
    shapes = {
        tensor: [_size(each, known) for each in shape.elts]
        for tensor, shape in _declarations(host)
        if isinstance(shape, ast.Tuple | ast.List) and not changing & {tensor, *_names(shape)}
    }
    found = {name: shapes[tensor] for name, tensor in passed.items() if tensor in shapes}
    grid, is_resized = launch.args[1], re.search("waves|PARTS", ast.unparse(function))
    if isinstance(grid, ast.Tuple) and not (is_resized or changing & _names(grid)):
        found[GRID] = [_size(each, known) for each in grid.elts]
    return found


def _launches(node: ast.AST, kernel: str) -> bool:
    return _calls(node, "run_kernel") and ast.unparse(node.args[0]) == kernel


def _calls(node: ast.AST | None, function: str) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func) == function


def _names(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def bindings(host: ast.AST) -> Counter[str]:
    stored = (node.id for node in ast.walk(host) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    return Counter([*stored, *(node.arg for node in ast.walk(host) if isinstance(node, ast.arg))])


def _changing_names(host: ast.FunctionDef) -> set[str]:
    return {name for name, count in bindings(host).items() if count > 1}


def _assignments(statements: list[ast.stmt]) -> dict[str, ast.expr]:
    assignments = (node for node in statements if isinstance(node, ast.Assign))
    return {node.targets[0].id: node.value for node in assignments if isinstance(node.targets[0], ast.Name)}


def _literals(tree: ast.Module) -> dict[str, int]:
    """The module's integers that nothing binds again."""
    values, counts = _assignments(tree.body), bindings(tree)
    literals = {name: each.value for name, each in values.items() if isinstance(each, ast.Constant)}
    return {name: value for name, value in literals.items() if type(value) is int and counts[name] == 1}


def _declarations(host: ast.FunctionDef) -> Iterator[tuple[str, ast.expr]]:
    """Each tensor that is checked or allocated whatever branches are taken, with its shape."""
    values = _assignments(host.body)
    found = [(name, value) for name, value in values.items() if _calls(value, "empty_tensor")]
    found += [(node.arg, node.annotation) for node in ast.walk(host) if isinstance(node, ast.arg)]
    for statement in host.body:
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(spec, "check"), [ast.Name(tensor)])):
                found.append((tensor, spec))
    for tensor, call in found:
        if _calls(call, "TensorSpec") or _calls(call, "empty_tensor"):
            name = ast.unparse(call.args[0])
            yield tensor, values[name] if name in values and name not in _changing_names(host) else call.args[0]


def _size(expression: ast.expr, known: dict[str, int]) -> Size:
    text = ast.unparse(expression)
    scope = {"cdiv": lambda a, b: -(-a // b), **known}
    return eval(text, {}, scope) if _names(expression) <= scope.keys() else text
