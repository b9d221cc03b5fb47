"""Gives types to a kernel's parameters, and adds those that the launch function works out from them."""

from dataclasses import replace
from typing import NamedTuple

import libcst as cst

from translate.compiler.frontends.python import arguments
from translate.compiler.frontends.python.evaluator import absence, records
from translate.compiler.frontends.python.evaluator.parameters import array_type
from translate.compiler.frontends.python.evaluator.values import Value
from translate.compiler.frontends.python.names import Resolver, Symbol
from translate.compiler.frontends.triton import usage
from translate.compiler.frontends.triton.values import Boxes, Descriptor, Items, Pointer, language_name
from translate.compiler.ir import dtypes, static
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use
from translate.core.resources import rules

_FLAG = ir.Number("bool")
_POSITIONS = range(-6, 6)  # of a tuple's items. Those that the kernel does not read are dropped.


class NumberInstead(NamedTuple):
    """A parameter that is a pointer in one of a kernel's modes, and a number in another."""

    pointer: Pointer
    number: ir.Name
    is_number: ir.Name


class Parameters:
    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self.numbers: dict[cst.Name, NumberInstead] = {}  # by the place where it is read as one
        self.tests: dict[cst.Name, tuple[Pointer, ir.Name]] = {}  # for `if pointer:`, each with what that gives
        self._usages: dict[cst.FunctionDef, usage.Usage] = {}

    def _usage(self, kernel: cst.FunctionDef) -> usage.Usage:
        if kernel not in self._usages:
            declared = arguments.named_parameters(kernel.params)
            constants = [each.name.value for each in declared if self._annotation(each) == "constexpr"]
            self._usages[kernel] = usage.survey(self._resolver, kernel, constants)
        return self._usages[kernel]

    def _annotation(self, parameter: cst.Param) -> str:
        """`constexpr`, a dtype of the IR, or nothing. Triton goes by its text."""
        if parameter.annotation is None:
            return ""
        source, node = self._resolver.main, parameter.annotation.annotation
        if "constexpr" in source.code(node):
            return "constexpr"
        meaning = self._resolver.meaning(source, node)
        name = language_name(meaning.path) if isinstance(meaning, Symbol) else None
        return str(rules("triton")["dtypes"].get(name, ""))

    def _is_test(self, node: cst.Name) -> bool:
        return isinstance(self._resolver.main.parents[node], cst.If)

    def type_of(self, kernel: cst.FunctionDef, parameter: cst.Param, used_as: str) -> ir.Type:
        name, annotation, found = parameter.name.value, self._annotation(parameter), self._usage(kernel)
        if used_as == "dtype":
            return ir.DType()
        if annotation == "constexpr":
            return ir.Number("int" if name in found.integers else "any")
        if name in found.pointers or name in found.descriptors:
            return array_type(name, dtypes.INTEGERS if name in found.indexing else dtypes.OF_ARRAYS, "int32")
        if annotation:
            return ir.Tile(dtypes.named(annotation))
        if name in found.wide and name not in found.uncast:
            return ir.Tile(dtypes.INT64)
        if name in found.integers:
            return ir.Tile(dtypes.INT32)
        return ir.Tile(dtypes.symbol(ir.Name(name, ir.Tile(dtypes.INT32)), dtypes.OF_SCALARS))

    def declare(self, kernel: cst.FunctionDef, parameter: ir.Parameter) -> tuple[dict[str, Value], list[ir.Parameter]]:
        name, kind, found = parameter.name.id, parameter.name.type, self._usage(kernel)
        computed: list[ir.Parameter] = []

        def compute(word: str, kind: ir.Type, code: str) -> ir.Name:
            computed.append(ir.Parameter(ir.Name(records.part_name(kernel, name, word), kind), computed=code))
            return computed[-1].name

        values: dict[str, Value] = {name: parameter.name}
        if name in found.optional:
            values[absence.key(name)] = compute("is_none", _FLAG, f"{name} is None")
        if isinstance(kind, ir.Tile) and name in found.tuples:
            dtype = "int64" if kind.dtype == dtypes.INT64 else "int32"
            codes = {Items.word(n): f'{use("tuple_item")}("{dtype}", "{name}", {name}, {n})' for n in _POSITIONS}
            item = ir.Tile(dtypes.named(dtype))
            values[name] = Items(tuple((word, compute(word, item, code)) for word, code in codes.items()))
        if isinstance(kind, ir.Array):  # the source may give the name to something else, and still use the memory
            own = records.part_name(kernel, name, "memory")
            choices = tuple(each for each in dtypes.ALL if dtypes.may_be(kind.dtype, each))
            parameter = replace(parameter, name=ir.Name(own, array_type(own, choices, kind.index_dtype)))
            values[name] = pointer = Pointer.into(parameter.name)
            places = [node for node, each in found.as_numbers.items() if each == name]
            if tests := [node for node in places if self._is_test(node)]:
                is_given = compute("is_given", _FLAG, f"{use('is_true')}({name})")
                self.tests |= dict.fromkeys(tests, (pointer, is_given))
            if places := [node for node in places if node not in tests]:
                dtype = "int32" if name in found.integers else "float32"
                code = f'{use("number_or_zero")}("{dtype}", "{name}", {name})'
                number = compute("number", ir.Tile(dtypes.named(dtype)), code)
                is_number = compute("is_number", _FLAG, f"isinstance({name}, int | float)")
                self.numbers |= dict.fromkeys(places, NumberInstead(pointer, number, is_number))
        if isinstance(kind, ir.Array) and name in found.descriptors:
            field, rank = use("descriptor_field"), found.descriptors[name]

            def along_axes(word: str, attribute: str, kind: ir.Type, count: int = rank) -> list[ir.Expr]:
                return [
                    compute(f"{word}{n}", kind, f'{field}({name}, "{attribute}", {n}, {rank})') for n in range(count)
                ]

            layout = Boxes.numbered(
                size=along_axes("size", "shape", ir.Tile(dtypes.INT32)),
                stride=[*along_axes("stride", "strides", ir.Tile(dtypes.INT32), rank - 1), static.ONE],
                block=along_axes("block", "block_shape", ir.Number("int")),
            )
            is_descriptor: ir.Expr = static.TRUE
            if name in found.either:
                is_descriptor = compute("is_descriptor", _FLAG, f'hasattr({name}, "block_shape")')
            rest = ("padding", static.ZERO), ("is_descriptor", is_descriptor), ("is_dense", static.TRUE)
            values[name] = Descriptor((*pointer.items, *layout, *rest))
        return values, [replace(parameter, known_as=name), *computed]
