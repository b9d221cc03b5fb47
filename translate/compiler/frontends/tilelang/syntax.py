"""Recognises TileLang's constructs in the syntax tree."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

import libcst as cst
from libcst.metadata import Assignment

from translate.compiler.frontends.python.names import Resolver
from translate.compiler.frontends.python.source import SourceFile, children, descendants
from translate.compiler.frontends.python.toolkit import is_read
from translate.compiler.frontends.tilelang.values import toolkit_name
from translate.core.resources import rules


def name_of(resolver: Resolver, source: SourceFile, node: cst.BaseExpression) -> str:
    """The toolkit's name that an expression is, bare, called or subscripted."""
    if isinstance(node, cst.Call):
        node = node.func
    elif isinstance(node, cst.Subscript):
        node = node.value
    return toolkit_name(resolver.symbol(source, node)) or ""


def short(name: str) -> str:
    """As the `host` table has it."""
    return name if name.startswith("T.") else name.rpartition(".")[2]


def decorators(resolver: Resolver, source: SourceFile, function: cst.CSTNode) -> set[str]:
    return {short(name_of(resolver, source, each.decorator)) for each in getattr(function, "decorators", ())}


def is_macro(resolver: Resolver, source: SourceFile, function: cst.CSTNode) -> bool:
    return bool(decorators(resolver, source, function) & {"T.macro", "T.inline"})


def is_hint(name: str) -> bool:
    """Whether a call of this name changes no result."""
    return name.removeprefix("T.") in rules("tilelang")["hints"]


def is_launch(resolver: Resolver, source: SourceFile, node: cst.CSTNode) -> bool:
    return isinstance(node, cst.With) and bool(
        re.fullmatch(r"T\.\w*Kernel", name_of(resolver, source, node.items[0].item))
    )


def owner(source: SourceFile, node: cst.CSTNode) -> cst.FunctionDef | None:
    """The function in whose body a node stands."""
    for child, parent in pairwise([node, *source.ancestors(node)]):
        if isinstance(parent, cst.FunctionDef) and child is parent.body:
            return parent
    return None


def references(source: SourceFile, name: cst.Name, binding: cst.CSTNode) -> list[cst.CSTNode]:
    """The uses of what one statement binds to a name."""
    found = (
        each for each in source.scope(binding)[name.value] if isinstance(each, Assignment) and each.node is binding
    )
    return [use.node for each in found for use in each.references]


def users_of(source: SourceFile, macro: cst.FunctionDef) -> list[cst.CSTNode]:
    """Where a macro is named. One that a factory returns is followed to the variables that hold it."""
    found: list[cst.CSTNode] = []
    for use in references(source, macro.name, macro):
        factory = owner(source, use)
        if not (factory and isinstance(source.parents[use], cst.Return)):
            found.append(use)
            continue
        for call in (source.parents[each] for each in references(source, factory.name, factory)):
            match source.parents[call]:
                case cst.Assign([cst.AssignTarget(cst.Name() as name)]):
                    found += references(source, name, name)
                case _:
                    found.append(call)
    return found


def import_of(name: str, path: str) -> str:
    package, _, last = path.rpartition(".")
    statement = f"from {package} import {last}" if package else f"import {last}"
    return statement if name == last else f"{statement} as {name}"


def targets(node: cst.BaseExpression) -> list[cst.BaseExpression]:
    """The items of `a, b`, or the one target that is no tuple."""
    return [element.value for element in node.elements] if isinstance(node, cst.Tuple | cst.List) else [node]


def own_nodes(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """What stands in a node, outside the functions that it defines."""
    for child in children(node):
        yield child
        if not isinstance(child, cst.FunctionDef):
            yield from own_nodes(child)


def uses(resolver: Resolver, source: SourceFile, within: cst.CSTNode) -> Iterator[tuple[cst.BaseExpression, str]]:
    """Each whole dotted name that starts at an import of the toolkit."""
    for node in descendants(within):
        if not isinstance(node, cst.Name) or getattr(source.parents[node], "attr", None) is node:
            continue
        path = resolver.imported(source, node.value, source.scope(node))
        if toolkit_name(path) is None or not is_read(source, node):
            continue
        whole: cst.BaseExpression = node
        while isinstance(parent := source.parents[whole], cst.Attribute) and not _is_value(toolkit_name(path) or ""):
            whole, path = parent, f"{path}.{parent.attr.value}"
        yield whole, toolkit_name(path) or ""


def _is_value(name: str) -> bool:
    return name.startswith("T.") and name[2:] in rules("tilelang")["dtypes"]


@cache
def thread_level(name: str) -> str:
    """What a name is, if it is not tile-level."""
    table = rules("tilelang")["thread_level"].items()
    kind = next((kind for kind, patterns in table if any(re.fullmatch(each, name) for each in patterns)), "")
    return f"`{name}` is {kind}" if kind else ""
