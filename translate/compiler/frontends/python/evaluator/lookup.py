"""Reads names and attributes."""

import libcst as cst

from translate.compiler.frontends.errors import NeverCompiles, Unsupported
from translate.compiler.frontends.python import constants, places
from translate.compiler.frontends.python.evaluator import settings
from translate.compiler.frontends.python.evaluator.dialect import Dialect
from translate.compiler.frontends.python.evaluator.frame import AlreadyReported, Frame, Restart
from translate.compiler.frontends.python.evaluator.values import HostValue, Method, Unusable, Value, describe
from translate.compiler.frontends.python.names import Symbol
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static


def look_up(frame: Frame, node: cst.Name) -> Value:
    return (
        frame.dialect.as_read(node, local(frame, node.value), frame.require)
        if is_local(frame, node)
        else outer(frame, node)
    )


def local(frame: Frame, name: str) -> Value:
    if name not in frame.env:
        raise Unsupported(f"`{name}` may have no value here", "T104")
    value = frame.env[name]
    if name in frame.variables and isinstance(value, ir.Expr) and isinstance(value.type, ir.Number):
        return frame.dialect.as_variable(value)
    if not isinstance(value, Unusable):
        return value
    if not value.parts <= frame.inferred.parts:
        frame.inferred.parts |= value.parts
        raise Restart
    if value.split and value.split not in frame.inferred.splits:
        frame.inferred.splits.add(value.split)
        raise Restart
    if value.reason:
        raise Unsupported(value.reason, "T104")
    raise AlreadyReported


def is_local(frame: Frame, node: cst.BaseExpression) -> bool:
    """Whether a name, or the first name of a dotted one, belongs to the function."""
    while isinstance(node, cst.Attribute):
        node = node.value
    return not isinstance(node, cst.Name) or node.value in frame.env or node.value in frame.assignments


def outer(frame: Frame, node: cst.Name | cst.Attribute) -> Value:
    """A name or dotted name from outside the function."""
    resolver, source = frame.context.resolver, frame.source
    meaning = resolver.meaning(source, node)
    if places.is_library(resolver, source, node) and isinstance(meaning, Symbol):
        return constants.from_python(constants.value_of(resolver, meaning), frame.dialect.library_value)
    first = places.dotted(node)[0]
    if meaning is None and not source.scope(node)[first]:
        raise Unsupported(f"`{first}` is not defined", "T104")
    if meaning is None and isinstance(node, cst.Attribute) and resolver.meaning(source, node.value) is not None:
        assert isinstance(node.value, cst.Name | cst.Attribute)
        owner = outer(frame, node.value)
        if not isinstance(owner, HostValue | Symbol):
            return attribute_of(frame.dialect, owner, node.attr.value)
    return settings.read(frame, node, meaning)


def attribute_of(dialect: Dialect, owner: Value, name: str) -> Value:
    if isinstance(owner, HostValue):
        return owner.extended(f".{name}")
    if isinstance(owner, Symbol):
        return dialect.library_value(Symbol(f"{owner.path}.{name}"))
    if name in dialect.methods(owner):
        return Method(owner, name)
    found = dialect.attribute(owner, name)
    if found is None and owner == static.NONE:
        raise NeverCompiles(f"None has no attribute `{name}`", "T104")
    if found is None:
        raise Unsupported(f"{describe(owner)} has no attribute `{name}` that can be translated")
    return found
