"""Finds the kernels in a file, and every other place where it touches cuda.tile."""

from collections.abc import Iterator

import libcst as cst

from translate.compiler.frontends.cutile import api
from translate.compiler.frontends.cutile.values import TOOLKIT, from_symbol, toolkit_name
from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.names import Definition, Resolver, Symbol
from translate.compiler.frontends.python.source import descendants
from translate.compiler.frontends.python.toolkit import is_read
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use
from translate.compiler.ir.module import Reference, Span
from translate.core.diagnostics import Diagnostic, Location
from translate.core.resources import rules


def _is_name(resolver: Resolver, node: cst.BaseExpression, wanted: str) -> bool:
    """Whether the expression is that toolkit name, bare or called."""
    callee = node.func if isinstance(node, cst.Call) else node
    return toolkit_name(resolver.symbol(resolver.main, callee)) == wanted


def decorator(resolver: Resolver, function: cst.FunctionDef, name: str) -> cst.Decorator | None:
    return next((each for each in function.decorators if _is_name(resolver, each.decorator, name)), None)


def kernels(resolver: Resolver) -> list[cst.FunctionDef]:
    """Functions under `@ct.kernel`, and plain ones that `ct.kernel(...)` is applied to."""
    source = resolver.main
    found = {f for f in source.find(cst.FunctionDef) if decorator(resolver, f, "kernel")}  # type: ignore[arg-type]
    for node in source.find(cst.Call):
        call = cst.ensure_type(node, cst.Call)
        if call.args and not call.args[0].keyword and _is_name(resolver, call.func, "kernel"):
            meaning = resolver.meaning(source, call.args[0].value)
            if isinstance(meaning, Definition) and meaning.source is source:
                found.add(meaning.node)
    return sorted((node for node in found if isinstance(node, cst.FunctionDef)), key=source.span)


def toolkit_uses(resolver: Resolver, within: cst.CSTNode) -> Iterator[tuple[cst.BaseExpression, str]]:
    """Each dotted name that starts at an import of the toolkit, as far as it stays in the toolkit."""
    source = resolver.main
    for node in descendants(within):
        if not isinstance(node, cst.Name) or not is_read(source, node):
            continue
        path = resolver.imported(source, node.value, source.scope(node))
        if not path.startswith("cuda"):
            continue
        whole: cst.BaseExpression = node
        while isinstance(parent := source.parents[whole], cst.Attribute) and _is_namespace(path):
            whole, path = parent, f"{path}.{parent.attr.value}"
        if (name := toolkit_name(path)) is not None:
            yield whole, name


def _is_namespace(path: str) -> bool:
    return path == "cuda" or toolkit_name(path) in ("", "tune", "version", *rules("cutile")["enums"])


def is_device_only(name: str) -> bool:
    return name in (*api.TOOLKIT, *api.SYNTAX) and name not in rules("cutile")["host"]


def device_functions(resolver: Resolver, kernels: list[cst.FunctionDef]) -> list[cst.FunctionDef]:
    """The helpers that cannot run on the host: they use the device's API, or call a helper that does."""
    source = resolver.main

    def owner(node: cst.CSTNode) -> cst.CSTNode | None:
        return next((each for each in source.ancestors(node) if isinstance(each, cst.FunctionDef)), None)

    found = {owner(node) for node, name in toolkit_uses(resolver, source.module) if is_device_only(name)} - {None}
    calls = [cst.ensure_type(call, cst.Call) for call in source.find(cst.Call)]
    named = [(owner(call), call.func.value) for call in calls if isinstance(call.func, cst.Name)]
    while True:
        names = {node.name.value for node in found if isinstance(node, cst.FunctionDef) and not owner(node)}
        names -= {kernel.name.value for kernel in kernels}
        callers = {caller for caller, name in named if caller and name in names} - found
        if not callers:
            break
        found |= callers
    found -= {holder for kernel in kernels for holder in (kernel, *source.ancestors(kernel))}
    outermost = (node for node in found if node and not {*found, *kernels} & set(source.ancestors(node)))
    return sorted((cst.ensure_type(node, cst.FunctionDef) for node in outermost), key=source.span)


def reference(resolver: Resolver, node: cst.BaseExpression, name: str) -> Reference | Diagnostic:
    """The role of a toolkit name in host code, or why it cannot be translated there."""
    source = resolver.main
    where, parent = source.location(node), source.parents[node]
    if name in rules("cutile")["queries"].values():
        return Reference(source.span(node), "text", where, use(name))
    role = rules("cutile")["host"].get(name) if name else "module"
    if role in ("constant_type", "any_type") and isinstance(parent, cst.Subscript) and parent.value is node:
        node = parent
    elif role == "launch" and isinstance(node, cst.Attribute) and isinstance(parent, cst.AssignTarget):
        role = "assign_launch"
    elif isinstance(parent, cst.AssignTarget):
        return Diagnostic("T106", f"cuda.tile's `{name}` is assigned to", where)
    elif role == "rehint" and not (isinstance(parent, cst.Call) and parent.func is node):
        role = "kernel_type"
    elif role == "rehint" and isinstance(parent, cst.Call) and parent.args and not parent.args[0].keyword:
        meaning = resolver.meaning(source, parent.args[0].value)
        if (
            isinstance(meaning, Definition)
            and meaning.source is not source
            and not getattr(meaning.node, "decorators", ())
        ):
            advice = "Make it a kernel in the file that defines it."
            return Diagnostic("T106", "a kernel is made here of another file's function", where, advice)
    elif role == "module" and isinstance(parent, cst.Arg):
        return Diagnostic("T106", "the cuda.tile module itself is passed to a function", where)
    elif role == "cdiv" and not _divides_by_positive(parent):  # the targets' own are wrong for other divisors
        return Reference(source.span(node), "text", where, use("cdiv"))
    elif role == "version":  # code that asks gets the release whose behaviour the translation has
        return Reference(
            source.span(node), "text", where, f'"{rules("toolkits")["packages"]["cuda-tile"]["tested"][0]}.0"'
        )
    if role:
        return Reference(source.span(node), role, where)
    return _value_reference(resolver, node, name, where)


def _divides_by_positive(call: cst.CSTNode) -> bool:
    return isinstance(call, cst.Call) and len(call.args) == 2 and isinstance(call.args[1].value, cst.Integer)


def _value_reference(
    resolver: Resolver, node: cst.BaseExpression, name: str, where: Location
) -> Reference | Diagnostic:
    """For an enumeration, one of its members, or a dtype."""
    source = resolver.main
    if name in (*rules("cutile")["enums"], "DType"):
        return Reference(source.span(node), "text", where, use(name))
    try:
        value = from_symbol(Symbol(f"{TOOLKIT}.{name}"))
    except Unsupported as error:
        return Diagnostic(error.code, error.message, where)
    if isinstance(value, ir.Const) and value.value != "tfloat32":
        text = use(f"DType.{name}" if isinstance(value.type, ir.DType) else name)
        return Reference(source.span(node), "text", where, text)
    return Diagnostic("T106", f"`{name}` has no counterpart in host code", where)


def reexports(resolver: Resolver) -> Iterator[Span]:
    """The module's lines such as `ct.NAME = NAME`, which make public what an older cuTile kept private."""
    source = resolver.main
    for line in source.module.body:
        match line:
            case cst.SimpleStatementLine(body=[cst.Assign(targets=[target], value=value)]):
                names = {toolkit_name(resolver.symbol(source, each)) for each in (target.target, value)}
                if isinstance(target.target, cst.Attribute) and len(names) == 1 and is_device_only(names.pop() or ""):
                    yield source.lines(line)


def identity_tests(resolver: Resolver) -> Iterator[Reference]:
    """`is` beside a member or a dtype becomes `==`, which also holds for cuTile's own, and for another file's."""
    source = resolver.main
    for comparison in (cst.ensure_type(each, cst.Comparison) for each in source.find(cst.Comparison)):
        operands = [comparison.left, *(target.comparator for target in comparison.comparisons)]
        for left, target in zip(operands, comparison.comparisons, strict=False):
            if isinstance(target.operator, cst.Is | cst.IsNot) and _is_value(resolver, left, target.comparator):
                text = "==" if isinstance(target.operator, cst.Is) else "!="
                yield Reference(source.span(target.operator), "text", source.location(target.operator), text)


def _is_value(resolver: Resolver, *nodes: cst.BaseExpression) -> bool:
    """Whether any of these is a member or a dtype, and none is None."""
    table = rules("cutile")
    if any(isinstance(node, cst.Name) and node.value == "None" for node in nodes):
        return False
    names = [toolkit_name(resolver.symbol(resolver.main, node)) or "" for node in nodes]
    return any(name in table["dtypes"] or name.rpartition(".")[0] in table["enums"] for name in names)
