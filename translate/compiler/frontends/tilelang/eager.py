"""Rewrites what an eager function says of its tensors: its `T.const` sizes and its declarations."""

from collections.abc import Iterator

import libcst as cst

from translate.compiler.frontends.python.names import Resolver, assigned_value
from translate.compiler.frontends.python.source import SourceFile, descendants
from translate.compiler.frontends.tilelang import syntax
from translate.compiler.ir import dtypes
from translate.compiler.ir.module import Span
from translate.core.resources import rules

TENSORS = ("T.Tensor", "T.Buffer", "T.StridedTensor")


def declarations(resolver: Resolver, function: cst.FunctionDef) -> Iterator[tuple[str, cst.BaseExpression]]:
    """Each tensor parameter, with the annotation that gives its shape."""
    in_body = (each for each in syntax.own_nodes(function.body) if isinstance(each, cst.AnnAssign))
    in_signature = ((each.name, each.annotation) for each in function.params.params)
    for name, note in (*in_signature, *((each.target, each.annotation) for each in in_body)):
        if note and syntax.name_of(resolver, resolver.main, note.annotation) in TENSORS:
            yield resolver.main.code(name), note.annotation


def _size_of(source: SourceFile, function: cst.FunctionDef, node: cst.BaseExpression, name: str, form: str) -> str:
    """Reads the axis that has this size, in a list that is written out here or where its name is assigned."""
    if isinstance(node, cst.Name):
        values = [assigned_value(source, each.node) for each in source.scope(node)[node.value] if hasattr(each, "node")]
        node = values[0] if len(values) == 1 and isinstance(values[0], cst.Tuple | cst.List | cst.IfExp) else node
    if isinstance(node, cst.IfExp):
        a, b = (_size_of(source, function, each, name, form) for each in (node.body, node.orelse))
        tested = {each.value for each in (node.test, *descendants(node.test)) if isinstance(each, cst.Name)}
        is_given = tested <= {each.name.value for each in function.params.params}  # so the test can be made first
        if a == b:
            return a
        return f"({a} if {source.code(node.test)} else {b})" if a and b and is_given else ""
    is_plain = isinstance(node, cst.Tuple | cst.List) and all(isinstance(each, cst.Element) for each in node.elements)
    sizes = [each.value for each in node.elements] if is_plain else [node]  # type: ignore[attr-defined]
    return next((form.format(axis) for axis, size in enumerate(sizes) if name in _aliases(source, size)), "")


def _aliases(source: SourceFile, node: cst.BaseExpression | None) -> list[str]:
    """A name, and the one that it is assigned."""
    if not isinstance(node, cst.Name):
        return []
    values = [assigned_value(source, each.node) for each in source.scope(node)[node.value] if hasattr(each, "node")]
    return [node.value, *(each.value for each in values if isinstance(each, cst.Name) and len(values) == 1)]


def arguments(note: cst.BaseExpression) -> list[cst.BaseExpression]:
    if isinstance(note, cst.Subscript):
        return [each.slice.value for each in note.slice if isinstance(each.slice, cst.Index)]
    return [arg.value for arg in getattr(note, "args", ())]


def _counts_pairs(resolver: Resolver, note: cst.BaseExpression, form: str, text: str) -> bool:
    """Whether the size is the last of a tensor of 4-bit elements, or the stride one of the others."""
    source, (shape, *rest) = resolver.main, arguments(note)
    dtype: cst.CSTNode | None = rest[-1] if rest else None
    if isinstance(dtype, cst.Name):
        values = [
            assigned_value(source, each.node) for each in source.scope(dtype)[dtype.value] if hasattr(each, "node")
        ]
        dtype = values[0] if len(values) == 1 else None
    if not (dtype and source.code(dtype).strip("\"'").removeprefix("T.") in dtypes.NIBBLES):
        return False
    is_last = text.endswith(form.format(len(getattr(shape, "elements", [shape])) - 1))
    return is_last == form.startswith("shape")


def measure(resolver: Resolver, function: cst.FunctionDef, name: str) -> str:
    """Host code that reads a size off the first tensor that has it."""
    source = resolver.main
    found: list[tuple[bool, str]] = []
    for tensor, note in declarations(resolver, function):
        is_strided = syntax.name_of(resolver, source, note) == "T.StridedTensor"
        is_optional = any(
            isinstance(each, cst.If) and syntax.owner(source, each) is function for each in source.ancestors(note)
        )
        forms = ("shape[{}]", "stride({})") if is_strided else ("shape[{}]",)
        for form, sizes in zip(forms, arguments(note), strict=False):
            if text := _size_of(source, function, sizes, name, f"{tensor}.{form}"):
                text = f"2 * {text}" if _counts_pairs(resolver, note, form, text) else text
                found.append((is_optional, text))
    # Best is a tensor that is always declared, and then an axis that no condition chooses.
    return min(found, key=lambda each: (each[0], " if " in each[1]))[1] if found else ""


def measured(resolver: Resolver, function: cst.FunctionDef, call: cst.Call) -> str:
    """What replaces `T.const("M, N")`, if the tensors give every size."""
    source = resolver.main
    parent = source.parents[call]
    values = source.parents[parent] if isinstance(parent, cst.Element) else None  # as in `M, N = T.const("M"), ...`
    statement = source.parents[values] if values else parent
    if not (isinstance(statement, cst.Assign) and len(statement.targets) == 1):
        return ""
    target: cst.BaseExpression = statement.targets[0].target
    if values:
        pairs = zip(getattr(target, "elements", ()), getattr(values, "elements", ()), strict=False)
        target = next((name.value for name, value in pairs if value is parent), call)
    names = syntax.targets(target)
    texts = [measure(resolver, function, source.code(each)) for each in names]
    return ", ".join(texts) if all(texts) else ""


def run_time(resolver: Resolver, function: cst.FunctionDef) -> str:
    """A table of what a call may change with no new build: tensors with their dynamic axes, and scalars."""
    source, found = resolver.main, dict[str, list[int] | None]()
    for name, note in declarations(resolver, function):
        shape = next(iter(arguments(note)), None)
        if isinstance(shape, cst.Tuple | cst.List) and all(isinstance(each, cst.Element) for each in shape.elements):
            if axes := [axis for axis, each in enumerate(shape.elements) if _is_dynamic(resolver, each.value, set())]:
                found[name] = axes
        elif shape and _is_dynamic(resolver, shape, set()):
            found[name] = None
    in_body = (each for each in syntax.own_nodes(function.body) if isinstance(each, cst.AnnAssign) and not each.value)
    notes = [
        *((each.name, each.annotation) for each in function.params.params),
        *((e.target, e.annotation) for e in in_body),
    ]
    for target, annotation in notes:
        kind = annotation and syntax.name_of(resolver, source, annotation.annotation)
        if kind and kind.removeprefix("T.") in rules("tilelang")["dtypes"]:
            found[source.code(target)] = None
    return "{" + ", ".join(f'"{name}": {axes}' for name, axes in found.items()) + "}" if found else ""


def _is_dynamic(resolver: Resolver, node: cst.CSTNode, seen: set[cst.CSTNode]) -> bool:
    source = resolver.main
    for each in descendants(node):
        if isinstance(each, cst.Call) and syntax.name_of(resolver, source, each) in ("T.dynamic", "T.symbolic"):
            return True
        bindings = source.scope(each)[each.value] if isinstance(each, cst.Name) else ()
        for target in {binding.node for binding in bindings if hasattr(binding, "node")} - seen:
            seen.add(target)
            statement = next((one for one in source.ancestors(target) if isinstance(one, cst.Assign)), None)
            value = assigned_value(source, target) or (statement and statement.value)
            if value and _is_dynamic(resolver, value, seen):
                return True
    return False


def checks(resolver: Resolver, function: cst.FunctionDef) -> Iterator[tuple[Span, str]]:
    """`A: T.Tensor(...)` in a body is never evaluated, so it becomes a call."""
    source = resolver.main
    for name, note in declarations(resolver, function):
        if isinstance(statement := source.parents[source.parents[note]], cst.AnnAssign) and statement.value is None:
            start, end = source.span(note).start, source.span(note).end
            yield from ((Span(source.span(statement).start, start), ""), (Span(end, end), f".check({name})"))
