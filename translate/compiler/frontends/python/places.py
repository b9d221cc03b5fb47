"""Finds the module that holds a value which device code reads, and whether its file alone fixes that value."""

import json
import re
from dataclasses import dataclass

import libcst as cst
from libcst.metadata import Assignment, BuiltinAssignment, GlobalScope, ImportAssignment

from translate.compiler.frontends.python.names import Definition, Resolver, assigned_value, imports_of
from translate.compiler.frontends.python.source import SourceFile, descendants
from translate.compiler.frontends.python.toolkit import is_read
from translate.compiler.ir.module import Span, Surroundings

_MAX_DEPTH = 64


@dataclass(frozen=True)
class Place:
    source: SourceFile  # the module
    names: tuple[str, ...]  # one of its names, and then any attributes
    is_attribute: bool  # the code reaches it through the module, as in `config.SCALE`


def dotted(node: cst.BaseExpression) -> list[str]:
    if isinstance(node, cst.Attribute):
        return [*dotted(node.value), node.attr.value]
    return [cst.ensure_type(node, cst.Name).value]


def is_global(source: SourceFile, node: cst.BaseExpression) -> bool:
    """Whether a name, or the first name of a dotted one, is the module's and not a function's."""
    bindings = source.scope(node)[dotted(node)[0]]
    return all(isinstance(each, BuiltinAssignment) or isinstance(each.scope, GlobalScope) for each in bindings)


def is_library(resolver: Resolver, source: SourceFile, node: cst.BaseExpression) -> bool:
    """Whether a dotted name starts at a builtin, or leads into a module that is not the user's."""
    first, *rest = dotted(node)
    if not (path := resolver.imported(source, first, source.scope(node))):
        bindings = source.scope(node)[first]
        return bool(bindings) and all(isinstance(each, BuiltinAssignment) for each in bindings)
    parts = [*path.split("."), *rest]
    return not any(resolver.module_file(".".join(parts[:count])) for count in range(1, len(parts) + 1))


def place_of(resolver: Resolver, source: SourceFile, node: cst.BaseExpression) -> Place | None:
    """For a dotted name that starts at a global or an import. None if it names a whole module."""
    first, *rest = dotted(node)
    path = resolver.imported(source, first, source.scope(node))
    parts = [*path.split("."), *rest]
    for count in range(len(parts), path.count("."), -1) if path else ():
        if module := resolver.module(".".join(parts[:count])):
            return Place(module, tuple(parts[count:]), True) if parts[count:] else None
    return Place(source, (first, *rest), False)


def origin_of(resolver: Resolver, place: Place) -> Place:
    """Where a name that a module has from `from other import name` is defined."""
    for _ in range(_MAX_DEPTH):
        path = resolver.imported(place.source, place.names[0], place.source.scope(place.source.module))
        module, _, name = path.rpartition(".")
        if not (other := module and resolver.module(module)):
            break
        place = Place(other, (name, *place.names[1:]), place.is_attribute)
    return place


def assigned_as(resolver: Resolver, place: Place) -> str:
    """How the file's own top level spells another module's value, if it assigns to that."""
    source = resolver.main
    for target in (cst.ensure_type(each, cst.AssignTarget).target for each in source.find(cst.AssignTarget)):
        is_dotted = isinstance(target, cst.Attribute) and re.fullmatch(r"[\w.]+", source.code(target))
        if is_dotted and isinstance(source.scope(target), GlobalScope):
            found = place_of(resolver, source, target)
            if found and found.is_attribute and (found.source, found.names) == (place.source, place.names):
                return source.code(target)
    return ""


def imported_as(resolver: Resolver, place: Place) -> str:
    """How the file can spell another module's value, if its own top level imports that module."""
    source = resolver.main
    for node in source.find(cst.Import, cst.ImportFrom):
        if source.parents[source.parents[node]] is source.module:
            for name, path in imports_of(source, node):
                file = resolver.module_file(path)
                if file and file.resolve() == place.source.path.resolve() and len(source.scope(node)[name]) == 1:
                    return ".".join((name, *place.names))
    return ""


def imported_values(resolver: Resolver, imported: set[str], helpers: list[Span]) -> set[str]:
    """The imported values that these helpers of the file read. Other files' kernels look for them here."""
    source = resolver.main
    names = (node for node in source.find(cst.Name) if isinstance(node, cst.Name) and node.value in imported)
    used = [node for node in names if any(span.contains(source.span(node)) for span in helpers)]
    values = [node for node in used if not isinstance(resolver.meaning(source, node), Definition)]
    values = [node for node in values if not any(isinstance(each, cst.Annotation) for each in source.ancestors(node))]
    return {
        node.value for node in values if not is_library(resolver, source, node) and place_of(resolver, source, node)
    }


def imports_relatively(source: SourceFile, around: Surroundings) -> bool:
    """Whether the output has relative imports, so that it can name its neighbours the same way."""
    return not around.leaves_package and any(getattr(each, "relative", ()) for each in source.find(cst.ImportFrom))


def module_arguments(resolver: Resolver, module: SourceFile, is_relative: bool) -> str:
    """The arguments that name a module to `importlib`."""
    parts, package = resolver.name_of(module).split("."), resolver.main.package
    if not (is_relative and parts[:1] == package[:1]):
        return json.dumps(".".join(parts))
    shared = max(count for count in range(len(package) + 1) if parts[:count] == package[:count])
    return json.dumps("." * (len(package) - shared + 1) + ".".join(parts[shared:])) + ", __package__"


def is_self_contained(resolver: Resolver, place: Place) -> bool:
    """Whether the name has the same value after every import of its module, whatever other modules hold."""
    source = place.source
    return len(place.names) == 1 and is_fixed(resolver, source, place.names[0], source.module, with_globals=True)


def is_fixed(
    resolver: Resolver, source: SourceFile, name: str, at: cst.CSTNode, with_globals: bool, depth: int = 0
) -> bool:
    """Whether a name is bound once, to a function or to what literals, libraries and such names give."""
    bindings = list(source.scope(at)[name])
    if len(bindings) != 1 or depth > _MAX_DEPTH:
        return False
    (binding,) = bindings
    if not isinstance(binding, Assignment) or isinstance(binding, ImportAssignment):
        return False
    if isinstance(binding.node, cst.FunctionDef):
        return True
    value = assigned_value(source, binding.node)
    if value is None or (isinstance(binding.scope, GlobalScope) and not with_globals):
        return False
    used = [each for each in descendants(value) if isinstance(each, cst.Name) and is_read(source, each)]
    return all(
        each.value in ("True", "False", "None")
        or is_library(resolver, source, each)
        or is_fixed(resolver, source, each.value, each, with_globals, depth + 1)
        for each in used
    )
