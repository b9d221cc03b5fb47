"""Reads off a kernel what the gate needs in order to make inputs for it."""

import copy
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.describe_conditions import conditions_of
from translate.compiler.ir.describe_offsets import note_offsets
from translate.compiler.ir.module import HostReads, Setting
from translate.core.facts import KernelFacts, ParameterFacts, SettingFacts

Sources = dict[str, set[str]]  # for each variable, the kernel parameters that its value comes from
Given = dict[str, ParameterFacts]  # by the parameter's name in the IR
_INTEGER_OPS = ("and", "or", "xor", "lshift", "rshift", "invert", "cdiv", "floordiv", "mod", "trunc_div", "trunc_mod")
# The results of these carry none of their operands' values; and of these, only those of the first operand.
_MEASURES = ("shape", "stride", "rank", "list_length", "dtype_of", "arange", "argmax", "argmin")
_MOVES = ("slice", "list_item", "cast", "reshape", "broadcast", "extract", "item", "from_bytes", "strided")


def describe(program: ir.Program, kernel: ir.Function, reads: HostReads, takes_pointers: bool = False) -> KernelFacts:
    given = {p.name.id: _declared(p.name) for p in kernel.parameters if not p.captured and p.default is None}
    if takes_pointers:
        program, kernel, given = _as_callers_know_it(program, kernel)
    with_captured = _with_captured(program, kernel, copy.deepcopy(given), reads, takes_pointers)
    facts = _survey(program, kernel, given, reads.settings, takes_pointers)
    for parameter in kernel.parameters:
        setting = reads.settings.get(parameter.captured)
        if setting and setting.names:
            others = {text: each for text, each in reads.settings.items() if text != parameter.captured}
            survey = _survey(program, kernel, {parameter.name.id: _declared(parameter.name)}, others)
            if values := _worth_trying(survey.parameters[0]):
                is_dtype = isinstance(parameter.name.type, ir.DType)
                facts.settings.append(SettingFacts(setting.module, setting.names, values, is_dtype))
    facts.with_captured = with_captured
    return facts


def _as_callers_know_it(program: ir.Program, kernel: ir.Function) -> tuple[ir.Program, ir.Function, Given]:
    """Of the parameters that the host computes, only those that describe a descriptor count as the caller's."""
    known = {p.known_as: p.name for p in kernel.parameters if p.known_as and not p.computed}
    given = {each.id: replace(_declared(each), name=name) for name, each in known.items()}
    tests: dict[str, ir.Expr] = {}
    for parameter in kernel.parameters:
        own = parameter.name
        if parameter.computed and parameter.may_alias:  # another's memory, with another dtype
            tests[own.id] = known[re.findall(r"\((\w+),", parameter.computed)[0]]
        elif isinstance(own.type, ir.Array) and dtypes.always(own.type.dtype, *dtypes.INTEGERS):
            given[own.id].integer = True
        elif test := re.fullmatch(r"(\w+) is None", parameter.computed):
            tests[own.id] = ir.Op("is_none", (known[test[1]],), own.type)
        elif test := re.fullmatch(r"\W*is_true\W*\((\w+)\)", parameter.computed):
            tests[own.id] = build.negate(ir.Op("is_none", (known[test[1]],), own.type))
        elif field := re.search(r'\((\w+), "block_shape"(?:, (\d))?', parameter.computed):
            name = f"{field[1]}.block_shape[{field[2]}]" if field[2] else f"{field[1]}.is_descriptor"
            given[own.id] = replace(_declared(own), name=name, tile_size=bool(field[2]), is_tile_side=bool(field[2]))
            given[known[field[1]].id].block += [name] if field[2] else []
    kernel = replace(kernel, body=walk.substitute(kernel.body, tests))
    return walk.map_kernels(program, lambda each: kernel if each.name == kernel.name else each), kernel, given


def _with_captured(
    program: ir.Program, kernel: ir.Function, given: Given, reads: HostReads, takes_pointers: bool
) -> KernelFacts | None:
    """For a kernel that may take values from a function around it. A module's own values do not count."""
    own = {text: each for text, each in reads.settings.items() if each.names}
    parameters = {}
    for parameter in kernel.parameters:
        if parameter.name.id in given:
            parameters[parameter.name.id] = given[parameter.name.id]
        elif all(map(str.isidentifier, parameter.captured.split("."))) and parameter.captured not in own:
            parameters[parameter.name.id] = replace(_declared(parameter.name), captured=parameter.captured)
    return _survey(program, kernel, parameters, own, takes_pointers) if len(parameters) > len(given) else None


def _survey(
    program: ir.Program,
    kernel: ir.Function,
    given: Given,
    settings: Mapping[str, Setting],
    takes_pointers: bool = False,
) -> KernelFacts:
    """Takes these settings to have their usual values."""

    def body(function: ir.Function) -> ir.Block:
        known = {p.name.id: settings[p.captured].usual for p in function.parameters if p.captured in settings}
        usual = {name: value for name, value in known.items() if value is not None}
        return walk.substitute(function.body, usual) if usual else function.body

    program = walk.map_bodies(program, body)
    facts = KernelFacts(kernel.name.partition("#")[0], kernel.location, list(given.values()))
    _Survey(program, facts, takes_pointers).function(
        program.function(kernel.name), {own: {each.name} for own, each in given.items()}
    )
    if takes_pointers:
        names = {own: each.name for own, each in given.items()}
        note_offsets(program, program.function(kernel.name), facts, names)
        blocks = [each.block for each in given.values() if each.block]
        facts.conditions = conditions_of(program, program.function(kernel.name), names, blocks)
    return facts


def _worth_trying(setting: ParameterFacts) -> list[Any]:
    """What a setting is compared with, and something else."""
    if setting.number == "bool":
        return [True, False]
    values: list[Any] = [*setting.landmarks, *(each + step for each in setting.landmarks for step in (1, -1))]
    if setting.dtypes:
        values += [*setting.dtypes, "float32", "float16"]
    if words := setting.words:
        values += [*words, "PaddingMode.UNDETERMINED" if words[0].startswith("PaddingMode.") else "other"]
    return list(dict.fromkeys([*values, None, 1] if setting.optional else values))


def _declared(name: ir.Name) -> ParameterFacts:
    kind: ir.Type = name.type
    if isinstance(kind, ir.Array | ir.ArrayList):
        return ParameterFacts(name.id, "array" if isinstance(kind, ir.Array) else "list")
    length = len(kind.items) if isinstance(kind, ir.Tuple) else 0
    kind = kind.items[0] if isinstance(kind, ir.Tuple) else kind
    role: Literal["constant", "scalar"] = "constant" if static.is_static(kind) else "scalar"
    return ParameterFacts(name.id, role, _number_kind(kind), length)


def _number_kind(kind: ir.Type) -> str:
    if isinstance(kind, ir.Number):
        return kind.kind
    if isinstance(kind, ir.Tile) and isinstance(dtype := static.literal(kind.dtype), str):
        return ("bool", "int", "float")[dtypes.category(dtype)]
    return "dtype" if isinstance(kind, ir.DType) else "any"


def _assigned_pairs(statement: ir.Assign) -> list[tuple[ir.Expr, ir.Expr]]:
    """Each target with its own value, where a tuple is assigned to a tuple."""
    match statement.target, statement.value:
        case ir.Op(name="tuple", args=targets), ir.Op(name="tuple", args=values):
            return list(zip(targets, values, strict=True))
    return [(statement.target, statement.value)]


def _is_added(statement: ir.Stmt) -> bool:
    """Whether it is an assertion of the translation's own, which says nothing of the calls that the source gets."""
    match statement:
        case ir.Evaluate(value=ir.Op(name="static_assert") as op):
            return bool(op.option("implicit"))
    return False


def _add_once(items: list[Any], item: Any) -> None:
    if item not in items:
        items.append(item)


class _Survey:
    """Follows the parameters' values through a kernel, and notes in `facts` how each is used."""

    def __init__(self, program: ir.Program, facts: KernelFacts, takes_pointers: bool) -> None:
        self.program = program
        self._takes_pointers = takes_pointers
        self.facts = facts
        self.parameters = {each.name: each for each in facts.parameters}

    def function(self, function: ir.Function, sources: Sources) -> set[str]:
        """Returns where the function's result comes from."""
        return self._block(function.body, sources)

    def _block(self, block: ir.Block, sources: Sources) -> set[str]:
        result: set[str] = set()
        for statement in block:
            head = walk.header(statement)
            for node in () if self._takes_pointers and _is_added(statement) else walk.walk(head):
                self._note(node, sources)
            if isinstance(statement, ir.While):
                self._polls(statement, sources)
            elif isinstance(statement, ir.Assign):
                for target, value in _assigned_pairs(statement):
                    sources.update(dict.fromkeys(walk.names(target), self._from(value, sources)))
            elif isinstance(statement, ir.Return):
                result |= self._from(statement.value, sources)
            if statement.location and statement.location.file == self.facts.location.file:
                involved = {name for variable in walk.names(head) for name in sources.get(variable, ())}
                line = statement.location.line
                self.facts.lines[line] = sorted(involved | set(self.facts.lines.get(line, ())))
            ends = [dict(sources) for _ in walk.blocks(statement)]
            for inner, end in zip(walk.blocks(statement), ends, strict=True):
                result |= self._block(inner, end)
            if len(ends) == 1:  # a loop may not run
                ends.append(sources)
            assigned = [name for end in ends for name in end]
            for name in assigned:
                sources[name] = set().union(*(end.get(name, ()) for end in ends))
        return result

    def _from(self, tree: Any, sources: Sources) -> set[str]:
        """The parameters whose values flow into an expression. Sizes, indices and conditions do not count."""
        if isinstance(tree, tuple):
            return {name for item in tree for name in self._from(item, sources)}
        if isinstance(tree, ir.Name):
            return set(sources.get(tree.id, ()))
        if isinstance(tree, ir.Load | ir.Atomic):
            return self._from(tree.access.array, sources)
        if isinstance(tree, ir.Call):
            return self._from(tree.args, sources)
        if not isinstance(tree, ir.Op) or tree.name in _MEASURES:
            return set()
        is_tile_size = tree.name == "attribute" and isinstance(tree.args[0].type, ir.Tile)
        if is_tile_size or (tree.name in static.COMPARISONS and not static.is_static(tree)):
            return set()
        if tree.name in _MOVES:
            is_from_float = tree.name == "cast" and dtypes.always(dtypes.of(tree.args[0]), *dtypes.FLOATS)
            if is_from_float and dtypes.always(tree.args[1], *dtypes.INTEGERS):
                return set()
            return self._from(tree.args[0], sources)
        return self._from(tree.args[1:] if tree.name in ("where", "select", "full") else tree.args, sources)

    def _of(self, tree: Any, sources: Sources) -> list[ParameterFacts]:
        return [self.parameters[name] for name in sorted(self._from(tree, sources))]

    def _integers(self, tree: Any, sources: Sources) -> None:
        for each in self._of(tree, sources):
            each.integer = True

    def _note(self, node: ir.Node, sources: Sources) -> None:
        if isinstance(node, ir.Expr) and not isinstance(node, ir.Name):
            for each in self._of(build.shape_of(node), sources):
                each.tile_size = each.integer = True
            plain = tuple(size for size in build.shape_of(node) if isinstance(size, ir.Name) and not size.definition)
            for each in self._of(plain, sources):
                each.is_tile_side = True
        match node:
            case ir.View() | ir.Gather():
                indices = node.offsets if isinstance(node, ir.View) else node.indices
                self._integers(indices, sources)
                for each in self._of(node.array, sources):
                    if len(indices) not in each.ranks and not getattr(node, "flat", False):
                        each.ranks.append(len(indices))
            case ir.Store() if isinstance(node.value, ir.Op) and node.value.option("implicit"):
                stored = static.literal(dtypes.of(node.value.args[0]))
                for each in self._of(node.access.array, sources):
                    if stored:
                        _add_once(each.dtypes, stored)
                    each.integer |= stored in dtypes.INTEGERS
            case ir.Assign(ir.Name(offset_in=ir.Expr())):  # even a pointer that nothing reads is moved by integers
                self._integers(node.value, sources)
            case ir.Atomic("and" | "or" | "xor"):
                self._integers(node.access.array, sources)
            case ir.For():
                self._integers((node.start, node.stop, node.step), sources)
                if static.is_static(node.counter) and node.step == static.ONE:
                    for each in self._of((node.start, node.stop), sources):
                        each.unrolls = True
            case ir.If():
                self._flags(node.condition, sources)
            case ir.Call():
                for callee in map(self.program.function, walk.callees(node)):
                    self.function(callee, {n: self._from(v, sources) for n, v in walk.arguments(node, callee).items()})
            case ir.Op():
                self._note_op(node, sources)

    def _polls(self, loop: ir.While, sources: Sources) -> None:
        """Notes the arrays through which a loop hears from other blocks."""
        unused = [each.value for each in walk.find(loop, ir.Evaluate)]
        for atomic in walk.find(loop, ir.Atomic):
            if atomic not in unused and atomic.name != "store":
                for each in self._of(atomic.access.array, sources):
                    is_update = each.name in self._from(atomic.values, sources)  # it swaps in what it made of a load
                    each.polled = True
                    each.signal |= not is_update
                    each.integer |= not is_update

    def _flags(self, test: ir.Expr, sources: Sources) -> None:
        """Notes the constants whose truth is tested."""
        if isinstance(test, ir.Op) and test.name in ("not", "logical_and", "logical_or"):
            for arg in test.args:
                self._flags(arg, sources)
        elif isinstance(test, ir.Name):
            parameters = self._of(test, sources)
            if len(parameters) == 1 and parameters[0].kind == "constant":
                (flag,) = parameters
                if flag.number == "any" and not test.definition:
                    flag.number = "bool"
                _add_once(flag.landmarks, 0)

    def _note_op(self, op: ir.Op, sources: Sources) -> None:
        if op.name in _INTEGER_OPS and not dtypes.always(dtypes.of(op), *dtypes.FLOATS):
            self._integers(op.args, sources)
        if op.name in ("floordiv", "mod", "cdiv", "trunc_div", "trunc_mod"):
            for each in self._of(op.args[1], sources):
                each.divisor = True
        if op.name in ("trunc_div", "trunc_mod"):
            for each in self._of(op.args[0], sources):
                each.is_divided = True
        if op.name == "next_power_of_2":
            for each in self._of(op.args, sources):
                each.is_padded = True
        if op.name in ("slice", "strided", "list_item", "extract", "insert"):
            self._integers(op.args[1:] if op.name in ("slice", "strided") else op.args[1], sources)
        elif op.name == "shape" and isinstance(axis := static.literal(op.args[1]), int):
            for each in self._of(op.args[0], sources):
                _add_once(each.measured, axis)
        elif op.name == "select":
            self._flags(op.args[0], sources)
        elif op.name == "is_none":
            for each in self._of(op.args, sources):
                each.optional = True
        elif op.name == "dot":
            self.facts.has_dot = True
            for each in self._of(op.args[:2], sources):
                each.dot_operand = True
        elif op.name == "packed_dot":
            self.facts.has_dot = True
            for at, part in (0, "bytes"), (1, "exponents"), (3, "bytes"), (4, "exponents"):
                is_float = part == "bytes" and static.literal(op.args[at + 2]) in ("fp16", "bf16")
                for each in self._of(op.args[at], sources) if not is_float else ():
                    each.holds = part if each.kind == "array" and not each.integer else each.holds
        elif op.name == "scaled":
            self.facts.has_scaled_dot = True
            for value, part in zip(op.args, ("values", "scales"), strict=True):
                for each in self._of(value, sources):
                    each.scaled = each.scaled or part
        elif op.name == "from_bytes":
            for each in self._of(op.args[0], sources):
                if each.kind in ("array", "list") and dtypes.may_be(op.args[1], *dtypes.NIBBLES):
                    each.scaled = "packed"
        elif op.name == "cast" and op.option("rounding") == "up" and dtypes.may_be(op.args[1], dtypes.SCALE):
            for each in self._of(tuple(walk.find(static.resolve(op.args[1]), ir.Name)), sources):
                _add_once(each.dtypes, dtypes.SCALE)
        elif op.name in static.COMPARISONS:
            for subject, other in (op.args, op.args[::-1]):
                self._compared(subject, other, sources)

    def _compared(self, subject: ir.Expr, other: ir.Expr, sources: Sources) -> None:
        value = static.literal(other)
        if isinstance(subject.type, ir.DType) and isinstance(value, str):
            for each in self._of(tuple(walk.find(static.resolve(subject), ir.Name)), sources):
                _add_once(each.dtypes, value)
        elif isinstance(value, str):
            for each in self._of(subject, sources):
                _add_once(each.words, value)
        elif isinstance(value, int | float):
            for each in self._of(subject, sources):
                _add_once(each.landmarks, value)
        elif isinstance(other.type, ir.Tile) and dtypes.always(other.type.dtype, *dtypes.INTEGERS):
            self._integers(subject, sources)
