"""Gives types to a kernel's parameters, from their annotations and from how the kernel uses them."""

import re
from dataclasses import dataclass, field

import libcst as cst

from translate.compiler.frontends.cutile.values import toolkit_name
from translate.compiler.frontends.python.evaluator.parameters import OPEN_TUPLE, array_type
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


def parameter_type(resolver: Resolver, kernel: cst.FunctionDef, parameter: cst.Param, use: str) -> ir.Type:
    annotation = Annotation()
    if parameter.annotation:
        annotation = _read(resolver, resolver.main, parameter.annotation.annotation, kernel)
    # Triton has no dtype for scales, so arrays of them are looked for only in a file that speaks of them.
    has_scales = re.search(r"e8m0|mma_scaled", resolver.main.text, re.IGNORECASE)
    choices = (*dtypes.OF_ARRAYS, dtypes.SCALE) if has_scales else dtypes.OF_ARRAYS
    return _type(parameter.name.value, annotation, use, choices)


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
        if isinstance(meaning, Symbol):
            return Annotation([toolkit_name(meaning.path) or meaning.path])
        return Annotation()
    parts = [inner(child) for child in node.children]
    if isinstance(node, cst.Subscript) and inner(node.value).words in (["builtins.tuple"], ["typing.Tuple"]):
        items = [inner(element) for element in node.slice]
        return Annotation(["tuple"], items if all(item.words for item in items) else [])
    words = [word for part in parts for word in part.words]
    return Annotation(words, next((part.items for part in parts if part.items), []))


def _type(name: str, annotation: Annotation, use: str, choices: tuple[str, ...], is_constant: bool = False) -> ir.Type:
    """With nothing to go by, a parameter is an array."""
    words = annotation.words
    number = next((kind for kind in _SCALARS if f"builtins.{kind}" in words), "any")
    is_constant = is_constant or "Constant" in words or "ConstantAnnotation" in words
    if annotation.items and use != "list":
        kinds = tuple(_type(name, item, "", choices, is_constant) for item in annotation.items)
        if all(isinstance(kind, ir.Tile) for kind in kinds) or all(isinstance(kind, ir.Number) for kind in kinds):
            return ir.Tuple(kinds)
    if use == "dtype" or "DType" in words:
        return ir.DType()
    if is_constant:
        return ir.Number(number)
    if "ScalarInt64" in words:
        return ir.Tile(dtypes.INT64)
    if number != "any":
        return ir.Tile(_SCALARS[number])
    if use == "scalar":
        return ir.Tile(dtypes.symbol(ir.Name(name, ir.Tile(dtypes.INT32)), dtypes.OF_SCALARS))
    if use == "tuple":
        return OPEN_TUPLE
    is_wide = "IndexedWithInt64" in words or ("ArrayAnnotation" in words and "int64" in words)
    array = array_type(name, choices, "int64" if is_wide else "int32")
    return ir.ArrayList(array) if use == "list" or "ListAnnotation" in words else array
