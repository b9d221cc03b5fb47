"""Which names a piece of code binds and reads."""

from collections import Counter

import libcst as cst

from translate.compiler.frontends.python.source import descendants


def bound_names(target: cst.CSTNode) -> list[str]:
    return [node.value for node in descendants(target) if isinstance(node, cst.Name)]


def assignment_counts(node: cst.CSTNode) -> Counter[str]:
    """How many statements bind each name, along the path that has most."""
    match node:
        case cst.If():
            return assignment_counts(node.body) | (assignment_counts(node.orelse) if node.orelse else Counter())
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
