"""Reads attributes: of modules, buffers, dtypes and the host's values."""

import libcst as cst

from translate.compiler.frontends.python import constants
from translate.compiler.frontends.python.names import Symbol
from translate.compiler.frontends.tilelang import (
    api,
    calls,
    host_text,
    lookup,
    settings,
)
from translate.compiler.frontends.tilelang.frame import Frame
from translate.compiler.frontends.tilelang.values import (
    Buffer,
    Instance,
    Memory,
    Method,
    Region,
    Tensor,
    Value,
    as_dtype,
    dtype_named,
    is_dtype,
    meaning_of,
)
from translate.compiler.ir import dtypes, static
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use


def attribute(frame: Frame, node: cst.Attribute) -> Value:
    owner = frame.evaluate(node.value)
    known, name = meaning_of(owner), node.attr.value
    if isinstance(known, Symbol) and not dtype_named(known):
        return _of_module(frame, node, known, getattr(owner, "text", ""))
    if isinstance(known, Instance):
        return known.member(name)
    whole = owner.buffer if isinstance(owner, Region) else owner
    if name == "dtype" and isinstance(whole, Buffer):
        return whole.dtype
    if name == "dtype" and isinstance(whole, Tensor | ir.Expr):
        return dtypes.of(whole.array if isinstance(whole, Tensor) else whole)
    if name == "data" and isinstance(owner, Tensor | Buffer):
        return Memory(owner)
    if name == "shape" and isinstance(owner, Tensor | Buffer) and owner.shape is not None:
        return owner.shape
    if name == "astype":
        return Method(lambda dtype: api.cast(frame.w, owner, dtype))
    if name in ("bits", "bytes") and is_dtype(known) and isinstance(dtype := as_dtype(known), ir.Const):
        bits = dtypes.bits(dtype.value)
        return static.const(bits if name == "bits" else bits // 8)
    return _read_by_host(frame, owner, name)


def _of_module(frame: Frame, node: cst.Attribute, module: Symbol, spelled: str) -> Value:
    """`spelled` is the file's own name for the module, if it has one."""
    name = node.attr.value
    path = f"{module.path}.{name}"
    meaning = frame.reading.resolver.member(path)
    if meaning == Symbol(path) and path not in constants.LIBRARY_NUMBERS:
        return Symbol(path, spelled and f"{spelled}.{name}")
    member = lookup.of_member(frame, module.path, name, meaning, spelled)
    return settings.as_defined(frame, node, member)


def _read_by_host(frame: Frame, owner: Value, name: str) -> Value:
    text = frame.w.parameters.text(owner)
    text = f"{use('DTypeName')}({text})" if name in ("bits", "bytes") else host_text.operand(text)
    if text.isdigit():  # Python would read the dot as the number's
        text = f"({text})"
    return calls.on_host(frame, f"{text}.{name}", is_given=getattr(owner, "is_given", False))
