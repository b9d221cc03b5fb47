"""Which of the host's dtypes may be narrow. The kernel is read again for each, since bytes stand in for its values."""

import libcst as cst

from translate.compiler.frontends.python.source import SourceFile, descendants
from translate.compiler.ir import dtypes


def choices_in(source: SourceFile) -> dict[str, list[str]]:
    """By host code: the narrow dtypes that the file compares it with, or gives to that name."""
    found: dict[str, dict[str, None]] = {}
    if not any(name in source.text for name in dtypes.NARROW):
        return {}
    for node in descendants(source.module):
        if not isinstance(node, cst.Attribute | cst.SimpleString):
            continue
        name = node.attr.value if isinstance(node, cst.Attribute) else node.raw_value
        if name in dtypes.NARROW and (holder := _holder(source, node)):
            found.setdefault(source.code(holder), {})[name] = None
    return {text: sorted(names) for text, names in found.items()}


def _holder(source: SourceFile, node: cst.CSTNode) -> cst.CSTNode | None:
    match parent := source.parents[node]:
        case cst.Element() | cst.Tuple() | cst.List() | cst.Set() | cst.IfExp() | cst.ComparisonTarget():
            return _holder(source, parent)
        case cst.Comparison():
            return parent.comparisons[0].comparator if node is parent.left else parent.left
        case cst.Arg():
            return parent.keyword
        case cst.Param():
            return parent.name
        case cst.Assign():
            return parent.targets[0].target
    return None
