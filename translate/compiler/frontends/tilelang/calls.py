"""Calls: of the toolkit's functions, of the user's own, and of those that only the host can run."""

import re
from collections.abc import Callable
from typing import Any

import libcst as cst

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python import arguments, constants
from translate.compiler.frontends.python.names import Symbol
from translate.compiler.frontends.tilelang import (
    allocation,
    api,
    arithmetic,
    ascend,
    block_scaling,
    grid_barriers,
    host_text,
    iterables,
    mbarriers,
    public_macros,
    schedulers,
    support_code,
    syntax,
    threads,
    warps,
)
from translate.compiler.frontends.tilelang.frame import Frame, NeedsFlag
from translate.compiler.frontends.tilelang.sizes import ROUNDED
from translate.compiler.frontends.tilelang.values import (
    Function,
    Host,
    Layout,
    Method,
    Shape,
    Tensor,
    Value,
    as_literal,
    as_number,
    as_sequence,
    describe,
    dtype_named,
    is_dtype,
    is_number,
    meaning_of,
    toolkit_name,
)
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.module import MARK
from translate.core.resources import rules

WITH_WRITER = (
    api.API
    | allocation.API
    | iterables.API
    | threads.API
    | warps.API
    | mbarriers.API
    | schedulers.API
    | {"sync_grid": grid_barriers.sync_grid}
)
WITH_WRITER |= block_scaling.API
_KINDS = {
    **dict.fromkeys(("builtins.int", "builtins.len", "math.ceil", "math.floor", "math.gcd", "math.lcm"), "int"),
    **dict.fromkeys(("builtins.float", "math.sqrt", "math.log", "math.log2", "math.exp", "math.pow"), "float"),
    **dict.fromkeys(("builtins.bool", "builtins.isinstance"), "bool"),
}
_BLOCK_INDICES = ("get_block_binding", "get_block_bindings")
_GRID_SIZES = ("get_block_extent", "get_block_extents")
_WORDS = {"==": " is ", "!=": " not "}
_LONGEST_NAME = 4  # in words


def call(frame: Frame, node: cst.Call) -> Value:
    callee, table = frame.evaluate(node.func), rules("tilelang")
    name = (toolkit_name(callee.path) or "") if isinstance(callee, Symbol) else ""
    if syntax.is_hint(name) or callee == Symbol("builtins.print"):
        return static.NONE
    if name == "T.Fragment":  # where a fragment's elements lie changes no result
        return static.NONE
    if name == "T.annotate_layout":
        return _annotate_layout(frame, node)
    hints = table["hint_keywords"] if name else ()
    given = [arg for arg in node.args if not (arg.keyword and arg.keyword.value in hints)]
    args, keywords = arguments.evaluate(given, frame.evaluate, frame.evaluate_items)
    return apply(frame, callee, args, keywords)


def apply(frame: Frame, callee: Value, args: list[Value], keywords: dict[str, Value]) -> Value:
    w, known = frame.w, meaning_of(callee)
    if isinstance(known, Function):
        known = public_macros.unwrapped(known)
        if helper := support_code.meaning(w, known):
            return _checked("this helper", helper, args, keywords)
        if known.text and not _is_inlined(frame, known) and all(map(_is_on_host, (*args, *keywords.values()))):
            return _by_host(frame, known, args, keywords)
        try:
            return frame.reading.inline(frame, known, args, keywords)
        except NeedsFlag:
            if frame.on_host and known.text and not _is_inlined(frame, known):  # the launch can pass its result
                raise Unsupported("what this function gives depends on the factory's arguments") from None
            raise
    if isinstance(known, Method):
        return _checked("this method", known.call, args, keywords)
    if len(args) == 1 and (is_dtype(known) or (isinstance(known, Host) and not _is_on_host(args[0]))):
        return api.cast(w, args[0], callee)
    if not isinstance(known, Symbol):
        return _by_host(frame, callee, args, keywords)
    return _library_call(frame, known, args, keywords)


def _library_call(frame: Frame, known: Symbol, args: list[Value], keywords: dict[str, Value]) -> Value:
    w, name = frame.w, toolkit_name(known.path) or known.path
    if problem := syntax.thread_level(name):
        raise Unsupported(problem, "T109")
    member = _member_of_language(name)
    if w.on_ascend and member in ascend.API:
        return _checked(f"`{name}`", ascend.API[member], [w, *args], keywords)
    if member in WITH_WRITER:
        return _checked(f"`{name}`", WITH_WRITER[member], [w, *args], keywords)
    args = [api.operand(w, arg) for arg in args]
    keywords = {key: api.operand(w, value) for key, value in keywords.items()}
    if member in (*_BLOCK_INDICES, *_GRID_SIZES):
        values = [block for block, _ in w.blocks] if member in _BLOCK_INDICES else frame.reading.grid
        axis = as_literal([*args, *keywords.values(), static.ZERO][0], "the axis")
        if member.endswith("s"):
            return tuple(values)
        if not isinstance(axis, int) or not -len(values) <= axis < len(values):
            raise Unsupported(f"this kernel's grid has no axis {axis!r}", "T104")
        return values[axis]
    if function := arithmetic.API.get(member) or _builtin(name, args):
        if function in arithmetic.PROMOTING:
            args = api.beside_large_numbers(w, args)
        return _checked(f"`{name}`", function, args, keywords)
    if syntax.short(name) in ("T.dtype", "DataType") and len(args) == 1:
        return args[0]
    if toolkit_name(known.path) is not None and not host_text.counterpart(name):
        raise Unsupported(f"`{name}` has no translation", "T102")
    return _by_host(frame, known, args, keywords)


def _member_of_language(name: str) -> str:
    """`copy` for `T.copy`, and likewise for the two names from elsewhere that mean one of `T`'s. Otherwise empty."""
    if syntax.short(name) == "cdiv":
        return "ceildiv"
    if name == "builtins.range":
        return "serial"
    return name.removeprefix("T.") if name.startswith("T.") else ""


def _builtin(name: str, args: list[Value]) -> Callable[..., Value] | None:
    name, first = name.removeprefix("builtins."), meaning_of(args[0]) if args else None
    if name in arithmetic.BUILTINS and all(map(is_number, args)) and (len(args) > 1 or name == "abs"):
        return arithmetic.BUILTINS[name]
    if name in ("int", "float") and isinstance(first, ir.Expr) and not static.is_static(first):
        return lambda value: build.cast(as_number(value), dtypes.named(f"{name}32"))
    if name == "str" and (isinstance(first, ir.Const) or dtype_named(first)):
        return lambda value: static.const(dtype_named(first) or str(first.value))  # type: ignore[union-attr]
    if isinstance(first, tuple):
        return {
            "len": lambda items: static.const(len(first)),
            "enumerate": lambda items: tuple((static.const(n), item) for n, item in enumerate(first)),
            "zip": lambda *several: tuple(zip(*map(as_sequence, several), strict=False)),
            **dict.fromkeys(("list", "tuple"), lambda items: first),
        }.get(name)
    return None


def _checked(name: str, function: Callable[..., Value], args: list[Any], keywords: dict[str, Value]) -> Value:
    if problem := arguments.mismatch(function, args, keywords):
        raise Unsupported(f"{name} has no translation with these arguments: {problem}", "T102")
    result = function(*args, **keywords)
    return static.NONE if result is None else result


def _is_on_host(value: Value) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_on_host, value))
    return isinstance(value, Host | Symbol) or (isinstance(value, ir.Expr) and static.is_static(value))


def _is_inlined(frame: Frame, function: Function) -> bool:
    """Device code has to be, and so has a function that makes some."""
    resolver, source, node = frame.reading.resolver, function.source, function.node
    if isinstance(node, cst.Lambda) or syntax.is_macro(resolver, source, node):
        return True
    inner = (each for each in syntax.own_nodes(node.body) if isinstance(each, cst.FunctionDef | cst.Lambda))
    has_inner = any(not isinstance(source.parents[each], cst.Arg) for each in inner)
    names = (name for _, name in syntax.uses(resolver, source, node.body))
    return has_inner or any(name.startswith("T.") and not host_text.counterpart(name) for name in names)


def _by_host(frame: Frame, callee: Value, args: list[Value], keywords: dict[str, Value]) -> Value:
    text, path = frame.w.parameters.text, callee.path if isinstance(callee, Symbol) else ""
    if not all(map(_is_on_host, (*args, *keywords.values()))):
        raise Unsupported(f"{describe(callee) if path else 'this function'} cannot run on the device", "T102")
    if args and not keywords and all(isinstance(each, ir.Const) for each in args):
        try:
            return static.const(constants.call(path, [each.value for each in args]))
        except constants.Unknown:
            pass
    listed = ", ".join([*map(text, args), *(f"{key}={text(value)}" for key, value in keywords.items())])
    is_power = (toolkit_name(path) or path) in rules("tilelang")["rounding"]
    is_power |= path == "math.gcd" and any(map(frame.w.sizes.is_power, args))
    kind = "int" if is_power else _KINDS.get(path, "any")
    return on_host(frame, f"{text(callee)}({listed})", kind=kind, candidates=(ROUNDED,) if is_power else ())


def on_host(frame: Frame, text: str, **known: Any) -> Host:
    """An argument that the launch computes, named after its words."""
    plain = re.sub(r"==|!=", lambda match: _WORDS[match[0]], text.replace(MARK, ""))
    words = [word for word in dict.fromkeys(re.findall(r"\w+", plain)) if word not in ("self", "math")]
    wish = "_".join(words[:_LONGEST_NAME])
    if len(words) < 2:
        wish += "_value"
    return frame.w.parameters.host(text, wish if wish.isidentifier() else f"value_{wish}", **known)


def _annotate_layout(frame: Frame, node: cst.Call) -> Value:
    """On the chip a layout changes no result."""
    table = node.args[0].value if node.args else None
    if not isinstance(table, cst.Dict) or not all(isinstance(each, cst.DictElement) for each in table.elements):
        raise Unsupported("the argument of `T.annotate_layout` has to be a dictionary that is written out")
    for entry in (cst.ensure_type(each, cst.DictElement) for each in table.elements):
        if not isinstance(target := frame.evaluate(entry.key), Tensor) or target.on_chip:
            continue
        if not isinstance(layout := meaning_of(frame.evaluate(entry.value)), Layout):
            raise Unsupported("a tensor's layout has to be a `T.Layout`")

        def mapped(indices: Shape, layout: Layout = layout) -> Shape:
            result = apply(frame, layout.function, list(indices), {})
            return tuple(map(as_number, result if isinstance(result, tuple) else (result,)))

        allocation.lay_out(frame.w, target, tuple(map(as_number, as_sequence(layout.shape))), mapped)
    return static.NONE
