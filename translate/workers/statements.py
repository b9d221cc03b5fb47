"""What a module's top-level statements define, use and do."""

import ast
import functools
import re
from collections.abc import Collection

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*_FUNCTIONS, ast.ClassDef, ast.Import, ast.ImportFrom)
_HARMLESS_CALL = re.compile(
    r"__missing__|math\.\w+|_?weakref\.Weak\w+|_?threading\.local|"
    r"abs|bool|dict|float|int|len|list|max|min|range|round|set|sum|tuple|type"
)


def names_bound(node: ast.AST) -> set[str]:
    """The module's names that a statement defines, or stores into."""
    if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
        return {node.name}
    if isinstance(node, ast.alias):
        return {(node.asname or node.name).split(".")[0]}
    if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
        return names_read(node.value)
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Store) else set()
    return {name for child in ast.iter_child_nodes(node) for name in names_bound(child)}


def names_read(node: ast.AST) -> set[str]:
    """The module's names that a statement uses."""
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Load) else set()
    found = {name for child in ast.iter_child_nodes(node) for name in names_read(child)}
    if isinstance(node, _FUNCTIONS):
        arguments = [each for each in ast.walk(node.args) if isinstance(each, ast.arg)]
        quoted = (each.annotation.value for each in arguments if isinstance(each.annotation, ast.Constant))
        local = {each.arg for each in arguments} | _assigned_in(node)
        outside = {name for part in (node.args, *node.decorator_list) for name in names_read(part)}
        outside |= _named_in_globals(node)
        return (found - local) | outside | {str(text).split(".")[0].split("[")[0] for text in quoted}
    return found


def _named_in_globals(function: ast.AST) -> set[str]:
    """Each name in a `globals()["name"]`, which no local hides."""
    found = set()
    for node in ast.walk(function):
        match node:
            case ast.Subscript(value=ast.Call(func=ast.Name(id="globals")), slice=ast.Constant(value=str(name))):
                found.add(name)
    return found


def _assigned_in(function: ast.AST) -> set[str]:
    """Its own variables. Storing into a module's table does not make that one, and nor does `global`."""
    names, shared = set[str](), set[str]()
    pending = list(function.body)  # type: ignore[attr-defined]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Global):
            shared.update(node.names)
        elif isinstance(node, (*_FUNCTIONS, ast.ClassDef, ast.alias, ast.Name)):
            names |= names_bound(node)
        else:
            pending += ast.iter_child_nodes(node)
    return names - shared


def needed(tree: ast.Module, kept: set[ast.stmt]) -> list[ast.stmt]:
    """These statements, and whatever they refer to."""
    binds = {statement: names_bound(statement) for statement in tree.body}
    reads = functools.cache(names_read)
    imports = (each for each in tree.body if isinstance(each, ast.ImportFrom))
    kept |= {each for each in imports if each.module == "__future__" or each.names[0].name == "*"}
    while True:
        wanted = {name for statement in kept for name in reads(statement)}
        more = {each for each in tree.body if binds[each] & wanted and not is_main_guard(each)} - kept
        if not more:
            return [statement for statement in tree.body if statement in kept]
        kept |= more


def without_launches(tree: ast.Module, kernels: Collection[str]) -> list[ast.stmt]:
    """Leaves out a script's own tests and benchmarks: the calls that lead to a kernel, and what uses their results."""
    functions = {each.name: names_read(each) for each in tree.body if isinstance(each, (*_FUNCTIONS, ast.ClassDef))}
    launching = set(kernels)
    while more := {name for name in functions.keys() - launching if functions[name] & launching}:
        launching |= more
    launching -= {each.name for each in tree.body if isinstance(each, ast.ClassDef)}  # to make one launches nothing
    results, kept = set[str](), set[ast.stmt]()
    for statement in tree.body:
        called = (names_read(each.func) for each in ast.walk(statement) if isinstance(each, ast.Call))
        if _has_definition(statement) or not (launching & set().union(*called) or names_read(statement) & results):
            kept.add(statement)
            results -= names_bound(statement)
        else:
            results |= names_bound(statement)
    wanted = set(needed(tree, set(filter(_has_definition, kept))))
    return [each for each in tree.body if each in kept or each in wanted]


def _has_definition(statement: ast.stmt) -> bool:
    return not is_main_guard(statement) and any(isinstance(each, DEFINITIONS) for each in ast.walk(statement))


def is_main_guard(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and "__name__" in names_read(statement.test)


def extends_path(statement: ast.stmt) -> bool:
    is_plain = isinstance(statement, ast.Expr | ast.If) and not is_main_guard(statement)
    return is_plain and any(f"sys.path.{verb}(" in ast.unparse(statement) for verb in ("insert", "append"))


def only_defines(node: ast.AST) -> bool:
    """Whether it holds nothing but imports, definitions, and constants that call none of the user's code."""
    if isinstance(node, DEFINITIONS):
        return True
    if isinstance(node, ast.If) and is_main_guard(node):
        return all(map(only_defines, node.orelse))
    if isinstance(node, ast.Call) and not _HARMLESS_CALL.fullmatch(ast.unparse(node.func)):
        return False
    return all(map(only_defines, ast.iter_child_nodes(node)))
