"""Decides what becomes of each use of Triton in host code.

A use gets a plain counterpart where that frees the file of Triton. If the file needs Triton anyway, its uses stay.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import libcst as cst

from translate.compiler.frontends.python.names import Resolver
from translate.compiler.frontends.python.source import SourceFile
from translate.compiler.frontends.python.toolkit import is_read
from translate.compiler.frontends.triton import finding
from translate.compiler.ir.host_code import use
from translate.compiler.ir.module import Reference, Span, Surroundings

TOOLKIT = "triton"

# By the last name of each. Tuners of ours are worth having even where Triton stays: they time on copies, and less.
_TUNING = ("autotune", "heuristics", "Config")
_PLAIN = ("cdiv", "next_power_of_2", "set_allocator", "TensorDescriptor")
_MODULES = ("", "runtime", "runtime.autotuner", "language", "language.core", "tools", "tools.tensor_descriptor")
_DTYPES = {
    **{name: name for name in ("float16", "bfloat16", "float32", "float64")},
    **{f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "int1": "bool",
    "float8e4nv": "float8_e4m3fn",
    "float8e5": "float8_e5m2",
}
# What Triton's dtypes and constants have, and their counterparts lack.
_OWN_ATTRIBUTES = re.compile(r"value|name|scalar|\w+_(bit)?width|int_signedness|is_(u?int|fp|bf|bool|floating$)\w*")
_KERNEL_MEMBERS = ("run", "warmup", "fn", "arg_names", "best_config", "configs", "cache")  # that ours have too
_TUNER_CLASSES = ("Autotuner", "Heuristics", "JITFunction", "KernelInterface")


def toolkit_name(path: str) -> str | None:
    """A dotted path without its `triton.`. None outside Triton."""
    return path[len(TOOLKIT) + 1 :] if path.partition(".")[0] == TOOLKIT else None


@dataclass(frozen=True)
class Use:
    root: cst.Name
    node: cst.BaseExpression  # the dotted name, as far as it names modules, and one more
    name: str  # the last of those. It is empty for a module itself


@dataclass
class HostCode:
    references: list[Reference] = field(default_factory=list)
    imported: set[str] = field(default_factory=set)  # the names for Triton that the file still uses
    has_wrappers: bool = False  # Triton's own tuner, or a library's decorator, may stand over its kernels


def uses(resolver: Resolver) -> Iterator[Use]:
    source = resolver.main
    for node in (cst.ensure_type(each, cst.Name) for each in source.find(cst.Name)):
        path = toolkit_name(resolver.imported(source, node.value, source.scope(node)))
        if path is None or not is_read(source, node):
            continue
        whole: cst.BaseExpression = node
        while isinstance(parent := source.parents[whole], cst.Attribute) and path in _MODULES:
            whole, path = parent, f"{path}.{parent.attr.value}".lstrip(".")
        module, _, name = path.rpartition(".")
        yield Use(node, whole, name if module in _MODULES and path not in _MODULES else "")


def read(
    resolver: Resolver,
    kernels: Collection[cst.FunctionDef],
    replaced: Collection[Span],
    staying: Collection[Span],
    around: Surroundings,
) -> HostCode:
    """`replaced` is code that goes. `staying` is code that Triton, or another file, needs as it is."""
    source = resolver.main

    def lies_in(spans: Collection[Span], node: cst.CSTNode) -> bool:
        span = source.span(node)
        return any(each.contains(span) for each in spans)

    calls = [call for call, function in finding.jit_calls(resolver) if function in kernels]
    host = HostCode([_text(source, call, source.code(call.args[0].value)) for call in calls])
    gone = [*replaced, *map(source.span, calls)]
    found = [each for each in uses(resolver) if not lies_in(gone, each.node)]
    host.has_wrappers = around.keeps_language or around.keeps_kernels or _has_wrappers(resolver, kernels, found)
    attributes = (cst.ensure_type(each, cst.Attribute) for each in source.find(cst.Attribute))
    inspects = any(_OWN_ATTRIBUTES.fullmatch(each.attr.value) and not lies_in(gone, each) for each in attributes)
    takes_values = bool(around.wanted) or inspects or _launches_others(resolver)
    counterparts = {
        each: None if lies_in(staying, each.node) else _counterpart(source, each, found, takes_values) for each in found
    }
    needs_triton = host.has_wrappers or None in counterparts.values()
    for each, counterpart in counterparts.items():
        if counterpart and (not needs_triton or (each.name in _TUNING and not host.has_wrappers)):
            host.references.append(counterpart)
        else:
            host.imported.add(each.root.value)
    return host


def _text(source: SourceFile, node: cst.CSTNode, text: str) -> Reference:
    return Reference(source.span(node), "text", source.location(node), text)


def _counterpart(source: SourceFile, found: Use, others: list[Use], takes_values: bool) -> Reference | None:
    """`takes_values` says that something may need Triton's own dtypes, constants and descriptors."""
    node, name = found.node, found.name
    parent = source.parents[node]
    if isinstance(parent, cst.AssignTarget) or _is_tested(source, node):
        return None
    if name == "constexpr" and isinstance(parent, cst.Annotation):
        return _unannotated(source, node)
    if takes_values and name in (*_DTYPES, "constexpr", "TensorDescriptor"):
        return None
    if name in (*_TUNING, *_PLAIN):
        return _text(source, node, use(name))
    if name in _DTYPES:
        return _text(source, node, use(f"torch.{_DTYPES[name]}"))
    if name == "constexpr" and isinstance(parent, cst.Call) and parent.func is node and len(parent.args) == 1:
        return _unwrapped(source, parent, others)
    return None


def _is_tested(source: SourceFile, node: cst.CSTNode) -> bool:
    """Whether other values may be held against it. Callers may still pass Triton's own for those."""
    parent = source.parents[node]
    if isinstance(parent, cst.Arg):
        return getattr(getattr(source.parents[parent], "func", None), "value", "") == "isinstance"
    is_key = isinstance(parent, cst.DictElement) and parent.key is node
    return is_key or isinstance(parent, cst.Element | cst.Comparison | cst.ComparisonTarget | cst.MatchValue)


def _unannotated(source: SourceFile, annotation: cst.BaseExpression) -> Reference:
    """`NAME: tl.constexpr = value` loses its annotation. A field or a parameter may need one."""
    holder = source.parents[source.parents[annotation]]
    is_global = source.scope(holder) is source.scope(source.module)
    if not (isinstance(holder, cst.AnnAssign) and holder.value and is_global):
        return _text(source, annotation, "object")
    span = Span(source.span(holder.target).end, source.span(annotation).end)
    return Reference(span, "text", source.location(annotation), "")


def _unwrapped(source: SourceFile, call: cst.Call, others: list[Use]) -> Reference | None:
    """`tl.constexpr(value)` becomes the value."""
    value = call.args[0].value
    if call.args[0].keyword or call.args[0].star or isinstance(call.args[0].comma, cst.Comma):
        return None
    is_whole = isinstance(source.parents[call], cst.Assign | cst.AnnAssign) and "\n" not in source.code(call)
    is_atom = isinstance(value, cst.Integer | cst.Float | cst.SimpleString | cst.Name)
    if (is_whole or is_atom) and not any(source.span(call.args[0]).contains(source.span(each.node)) for each in others):
        return _text(source, call, source.code(value))
    return _text(source, call.func, "")  # the brackets stay, as may other uses inside them


def _has_wrappers(resolver: Resolver, kernels: Collection[cst.FunctionDef], found: list[Use]) -> bool:
    """Whether any code but Triton's own tuner and heuristics may be handed a kernel, or looks inside one."""
    source = resolver.main
    tuning = {each.node for each in found if each.name in _TUNING}

    def is_known(wrapper: cst.BaseExpression) -> bool:
        if finding.is_jit(resolver, source, wrapper) or resolver.symbol(source, wrapper) == "builtins.staticmethod":
            return True
        return isinstance(wrapper, cst.Call) and wrapper.func in tuning

    wrappers = [each.decorator for kernel in kernels for each in kernel.decorators]
    for name in (name for kernel in kernels for name in finding.mentions(source, kernel)):
        if isinstance(member := source.parents[name], cst.Attribute) and member.attr.value not in _KERNEL_MEMBERS:
            return True
        while isinstance(argument := source.parents[name], cst.Arg):
            name = source.parents[argument]
            wrappers += [name.func] if isinstance(name, cst.Call) else []
    return any(each.name in _TUNER_CLASSES for each in found) or not all(map(is_known, wrappers))


def _launches_others(resolver: Resolver) -> bool:
    """Whether the file launches a kernel that it imports, which may still be Triton's."""
    source = resolver.main
    for call in (cst.ensure_type(each, cst.Call) for each in source.find(cst.Call)):
        if isinstance(call.func, cst.Subscript) and resolver.symbol(source, call.func.value):
            return True
    return False


def default_text(resolver: Resolver, node: cst.BaseExpression) -> str:
    """A parameter's default as host code. A launch function takes torch's dtypes, and bare constants."""
    source = resolver.main
    if isinstance(node, cst.Call) and resolver.symbol(source, node.func).endswith(".constexpr") and node.args:
        return default_text(resolver, node.args[0].value)
    name = (toolkit_name(resolver.symbol(source, node)) or "").rpartition(".")[2]
    return use(f"torch.{_DTYPES[name]}") if name in _DTYPES else source.code(node)
