"""Which names a piece of code binds and reads, from its syntax."""

from collections import Counter
from collections.abc import Iterable

import libcst as cst

from translate.compiler.frontends.python.source import SourceFile, descendants


def bound_names(target: cst.CSTNode) -> list[str]:
    return [node.value for node in descendants(target) if isinstance(node, cst.Name)]


def assignment_counts(node: cst.CSTNode) -> Counter[str]:
    """How many statements bind each name, along the path that has most."""
    match node:
        case cst.If():
            otherwise = assignment_counts(node.orelse) if node.orelse else Counter()
            return assignment_counts(node.body) | otherwise
        case cst.For():
            return Counter(bound_names(node.target)) + assignment_counts(node.body)
        case cst.While() | cst.Else():
            return assignment_counts(node.body)
        case cst.IndentedBlock() | cst.SimpleStatementSuite() | cst.SimpleStatementLine():
            return sum((assignment_counts(statement) for statement in node.body), Counter())
        case cst.Assign():
            return Counter(name for target in node.targets for name in bound_names(target))
        case cst.AugAssign() | cst.AnnAssign():
            return Counter(bound_names(node.target))
        case cst.FunctionDef():
            return Counter([node.name.value])
    return Counter()


def is_variable(source: SourceFile, name: cst.CSTNode) -> bool:
    """Whether a name is neither an attribute nor a keyword of a call."""
    parent = source.parents[name]
    return getattr(parent, "attr", None) is not name and getattr(parent, "keyword", None) is not name


def mentioned_in(source: SourceFile, function: cst.FunctionDef | cst.Lambda) -> list[str]:
    """The variables that a function mentions, in order, without its own name."""
    own_name = getattr(function, "name", None)
    names = []
    for node in source.find(cst.Name):
        if node is not own_name and function in source.ancestors(node) and is_variable(source, node):
            names.append(cst.ensure_type(node, cst.Name).value)
    return list(dict.fromkeys(names))


def bound_around(source: SourceFile, functions: Iterable[cst.FunctionDef]) -> set[str]:
    """The names that the functions around these ones bind."""
    names = set()
    for function in functions:
        for holder in source.ancestors(function):
            if isinstance(holder, cst.FunctionDef):
                names |= {binding.name for binding in source.scope(holder.body).assignments}
    return names
