"""Gives types to parameters: a kernel's from its annotations, a helper's from its call."""

from dataclasses import dataclass, field, replace

import libcst as cst

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.evaluator.frame import Frame
from translate.compiler.frontends.python.evaluator.signature import _OPEN_TUPLE, _array
from translate.compiler.frontends.python.evaluator.values import toolkit_name
from translate.compiler.frontends.python.names import Computed, Resolver, Symbol
from translate.compiler.frontends.python.source import SourceFile
from translate.compiler.ir import dtypes
from translate.compiler.ir import nodes as ir

_MAX_ANNOTATION_DEPTH = 32
_SCALARS = {"int": dtypes.INT32, "float": dtypes.FLOAT32, "bool": dtypes.BOOL}


@dataclass
class Annotation:
    words: list[str] = field(default_factory=list)  # every type and marker that it mentions
    items: list["Annotation"] = field(default_factory=list)  # of a tuple of fixed length


def declared(node: cst.FunctionDef | cst.Lambda) -> list[cst.Param]:
    if isinstance(node.params.star_arg, cst.Param) or node.params.star_kwarg:
        raise Unsupported("`*args` and `**kwargs` are not supported in device functions")
    return [*node.params.posonly_params, *node.params.params, *node.params.kwonly_params]


def _read(resolver: Resolver, source: SourceFile, node: cst.CSTNode, anchor: cst.CSTNode, depth: int = 0) -> Annotation:
    """`anchor` gives the scope, since an annotation in quotes has none of its own."""

    def inner(child: cst.CSTNode) -> Annotation:
        return _read(resolver, source, child, anchor, depth + 1)

    if depth > _MAX_ANNOTATION_DEPTH:
        return Annotation()
    if isinstance(node, cst.SimpleString):
        try:
            return inner(cst.parse_expression(str(node.evaluated_value)))
        except cst.ParserSyntaxError:
            return Annotation()
    if isinstance(node, cst.Name | cst.Attribute):
        meaning = resolver.meaning(source, node, source.scope(anchor))
        if isinstance(meaning, Computed):
            return _read(resolver, meaning.source, meaning.node, meaning.node, depth + 1)
        return Annotation([toolkit_name(meaning.path) or meaning.path] if isinstance(meaning, Symbol) else [])
    parts = [inner(child) for child in node.children]
    words = [word for part in parts for word in part.words]
    if isinstance(node, cst.Subscript) and inner(node.value).words in (["builtins.tuple"], ["typing.Tuple"]):
        items = [inner(element) for element in node.slice]
        return Annotation(["tuple"], items if all(item.words for item in items) else [])
    return Annotation(words, next((part.items for part in parts if part.items), []))


def kernel_parameter(frame: Frame, node: cst.Param) -> ir.Name:
    note = Annotation()
    if node.annotation:
        note = _read(frame.reader.resolver, frame.source, node.annotation.annotation, frame.node)
    holder = ir.Name(node.name.value, ir.Static())
    kind = _kernel_type(holder, note, frame.lessons.kinds.get(holder.id, ""))
    if holder.id in frame.lessons.integers and isinstance(kind, ir.Array | ir.Tile):
        kind = (
            _array(holder.id, dtypes.INTEGERS, kind.index_dtype)
            if isinstance(kind, ir.Array)
            else ir.Tile(dtypes.INT32)
        )
    return replace(holder, type=kind)


def _kernel_type(holder: ir.Name, note: Annotation, use: str, constant: bool = False) -> ir.Type:
    words = note.words
    number = next((name for name in _SCALARS if f"builtins.{name}" in words), "any")
    constant = constant or "Constant" in words or "ConstantAnnotation" in words
    if note.items and use != "list":
        kinds = tuple(_kernel_type(holder, item, "", constant) for item in note.items)
        if all(isinstance(kind, ir.Tile) for kind in kinds) or all(isinstance(kind, ir.Number) for kind in kinds):
            return ir.Tuple(kinds)
    if use == "dtype" or "DType" in words:
        return ir.DType()
    if constant:
        return ir.Number(number)
    if "ScalarInt64" in words:
        return ir.Tile(dtypes.INT64)
    if number != "any":
        return ir.Tile(_SCALARS[number])
    if use == "scalar":
        return ir.Tile(dtypes.symbol(replace(holder, type=ir.Tile(dtypes.INT32)), dtypes.OF_SCALARS))
    if use == "tuple":
        return _OPEN_TUPLE
    wide = "IndexedWithInt64" in words or ("ArrayAnnotation" in words and "int64" in words)
    array = _array(holder.id, dtypes.OF_ARRAYS, "int64" if wide else "int32")
    return ir.ArrayList(array) if use == "list" or "ListAnnotation" in words else array
