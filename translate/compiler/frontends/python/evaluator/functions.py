"""Reads kernels, and the helpers that they call, into IR functions."""

import contextlib
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, replace

import libcst as cst

from translate.compiler.frontends.cutile import parameters
from translate.compiler.frontends.errors import EndlessRecursion, TooManyLevels, Unsupported
from translate.compiler.frontends.python import comments
from translate.compiler.frontends.python.evaluator import expressions, lookup, merging, statements
from translate.compiler.frontends.python.evaluator.frame import Frame, Lessons, Located, Restart, Uses
from translate.compiler.frontends.python.evaluator.operands import (
    Misread,
    NeedsLiteral,
    as_expression,
    as_tile,
    misread,
)
from translate.compiler.frontends.python.evaluator.signature import Signature, initial_value
from translate.compiler.frontends.python.evaluator.values import Closure, HostValue, Value
from translate.compiler.frontends.python.function_flow import possible_functions
from translate.compiler.frontends.python.names import Definition, Resolver, Symbol
from translate.compiler.frontends.python.variables import assignment_counts
from translate.compiler.ir import dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.core import limits
from translate.core.diagnostics import Refusal

_MAX_CALL_DEPTH = 24


@dataclass(frozen=True)
class _Variant:
    function: ir.Function
    returns: list[tuple[ir.Expr | None, ir.Expr | None]]
    uses: Uses


class Reader:
    def __init__(self, resolver: Resolver, hidden: Set[str], imports_relatively: bool) -> None:
        """`hidden` are the names that the functions around kernels bind."""
        self.resolver, self.source = resolver, resolver.main
        self.hidden, self.imports_relatively = hidden, imports_relatively
        self.uses: dict[str, Uses] = {}  # by the origin of each kernel
        self.assumed: set[str] = set()  # the module-level values that decide the form of a translation
        self.left_open: set[str] = set()  # and those that have become parameters
        self.met: set[str] = set()  # all of either kind that were read
        self.helpers: set[cst.CSTNode] = set()
        self.functions: list[ir.Function] = []
        self.definitions: dict[str, Definition] = {}  # by origin
        self.chosen_by_host: set[str] = set()
        self.folded: set[cst.CSTNode] = set()  # helpers whose result was worked out in place
        self.may_retry = False  # a helper is being read, and can be read again for its literal arguments
        self._variants: dict[tuple[cst.CSTNode, str], _Variant] = {}
        self._open: list[tuple[cst.CSTNode, str]] = []  # the helpers that are being read, each with its signature

    @property
    def is_recursing(self) -> bool:
        return len({node for node, _ in self._open}) < len(self._open)

    def kernel(self, node: cst.FunctionDef) -> None:
        """Leaves open each module-level value that it can. The launcher checks the others."""
        try:
            self._kernel(node)
        except Refusal as refusal:
            needed = self.left_open - self.assumed
            if not needed or any(each.code == "T114" for each in refusal.diagnostics):
                raise
            trial = self._assuming(needed)
            trial._kernel(node)
            for key in sorted(needed := needed & trial.met):
                with contextlib.suppress(Refusal):
                    self._assuming(needed - {key})._kernel(node)
                    needed.remove(key)
            self.assumed |= needed
            self._variants.clear()
            self._kernel(node)

    def _assuming(self, keys: set[str]) -> "Reader":
        trial = Reader(self.resolver, self.hidden, self.imports_relatively)
        trial.assumed = self.assumed | keys
        return trial

    def _kernel(self, node: cst.FunctionDef) -> None:
        def enter(frame: Frame) -> list[ir.Parameter]:
            declared = parameters.declared(node)
            frame.is_kernel = True
            names = [parameters.kernel_parameter(frame, parameter) for parameter in declared]
            frame.env = {name.id: initial_value(name) for name in names}
            return [ir.Parameter(name, "  ".join(comments.within(p))) for name, p in zip(names, declared, strict=True)]

        definition, lessons = Definition(self.source, node), Lessons()
        while True:
            try:
                variant = self._read(definition, node.name.value, enter, lessons)
            except Misread as error:
                self._learn(node, lessons, error)
                continue
            self.functions.append(replace(variant.function, launch=ir.Launch()))
            is_nested = self.source.top_statement(node) is not node
            self.uses[variant.function.origin] = replace(variant.uses, is_nested=is_nested)
            return

    def _learn(self, node: cst.FunctionDef, lessons: Lessons, error: Misread) -> None:
        before = lessons.kinds.get(error.parameter)
        kind = "tuple" if (before, error.kind) == ("list", "scalar") else error.kind
        if before in (kind, "tuple"):
            problem = Unsupported(f"`{error.parameter}` is used both as an array and as something else", "T104")
            raise Located(problem, self.source.location(node))
        lessons.kinds[error.parameter] = kind

    def _read(
        self, definition: Definition, name: str, enter: Callable[[Frame], list[ir.Parameter]], lessons: Lessons
    ) -> _Variant:
        node = definition.node
        while True:
            frame = Frame(self, definition, name, lessons)
            try:
                with frame.at(node):
                    declared = enter(frame)
                    frame.parameters = set(frame.env)
                    if isinstance(node, cst.Lambda):
                        statements.read_return(frame, node.body)
                    else:
                        statements.read_suite(frame, node.body)
                break
            except Restart:
                continue
        if frame.problems:
            raise Refusal(*dict.fromkeys(frame.problems))
        origin = origin_of(definition)
        self.definitions[origin] = definition
        captures = sorted(frame.captures.values(), key=lambda parameter: parameter.default is not None)
        function = ir.Function(
            f"{name}#{len(self.functions)}",
            (*declared, *(replace(p, captured="") if p.default else p for p in captures)),
            tuple(frame.output),
            definition.source.location(node),
            origin,
            comments.docstring(node),
            comments.after_colon(node.body) if isinstance(node, cst.FunctionDef) else "",
        )
        return _Variant(function, frame.returns, frame.uses)

    def call(self, frame: Frame, callee: Definition | Closure, args: Sequence[Value], named: dict[str, Value]) -> Value:
        values = _bind(frame, callee, args, named)
        signature, variant = self._variant(frame, callee, values)
        captured = []
        for parameter in (each for each in variant.function.parameters if each.captured):
            captured.append(frame.thread(parameter))
            signature.stands_for(parameter.name, captured[-1])
        results = [value for _, value in variant.returns if value]
        if results and all(map(static.is_static, results)) and _is_compile_time(variant.function):
            self.folded.add(_definition(callee).node)
            return _fold_result(signature, variant)
        kind = signature.type_for_caller(_result_type(variant))
        return ir.Call(ir.FunctionRef(variant.function.name), (*signature.arguments, *captured), kind)

    def call_chosen_by_host(
        self, frame: Frame, callee: HostValue, args: Sequence[Value], named: dict[str, Value]
    ) -> Value:
        candidates = possible_functions(frame.source, callee.node)
        if not candidates or named:
            raise Unsupported(f"this file does not show which functions `{callee.path}` can be, called by position")
        kinds, targets = [], []
        for candidate in candidates:
            values = _bind(frame, candidate, args, {})
            signature, variant = self._variant(frame, candidate, values, given=len(args))
            if any(p.captured for p in variant.function.parameters) or len(signature.arguments) < len(values):
                raise Unsupported(f"`{callee.path}` is chosen by the host, so it can take tiles and numbers alone")
            self.chosen_by_host.add(variant.function.origin)
            targets.append(ir.FunctionRef(variant.function.name))
            kinds.append(signature.type_for_caller(_result_type(variant)))
        result = ir.Call(
            callee.home.capture(callee, ir.Static()), tuple(map(as_expression, args)), kinds[0], tuple(targets)
        )
        if all(kind == kinds[0] for kind in kinds):
            return result
        tiles = [kind for kind in kinds if isinstance(kind, ir.Tile)]
        if len(tiles) < len(kinds) or not all(static.same_shape(tile.shape, tiles[0].shape) for tile in tiles):
            raise Unsupported(f"the functions that `{callee.path}` can be return different shapes")
        choices = tuple(name for name in dtypes.ALL if any(dtypes.may_be(tile.dtype, name) for tile in tiles))
        name = frame.hoist("result", result)
        return replace(name, type=ir.Tile(dtypes.symbol(name, choices), tiles[0].shape))

    def combiner(self, frame: Frame, function: Value, kinds: list[ir.Expr]) -> ir.Expr:
        """The function of a custom reduction or scan, which gets scalars and nothing else."""
        args = [ir.Name(f"{side}{position}", ir.Tile(dtype)) for side in "ab" for position, dtype in enumerate(kinds)]
        if isinstance(function, Symbol):
            return self._library_combiner(frame, function, ir.Tile(kinds[0]))
        if not isinstance(function, Definition | Closure):
            raise Unsupported("the combining function must be a lambda, a function or an operator")
        if isinstance(function, Closure) and not function.name:
            function = replace(function, name=f"{frame.name}_combine")
        _, variant = self._variant(frame, function, _bind(frame, function, args, {}), given=len(args))
        if sum(parameter.default is None for parameter in variant.function.parameters) != len(args):
            raise Unsupported("a combining function cannot use the kernel's variables")
        return ir.FunctionRef(variant.function.name)

    def _library_combiner(self, frame: Frame, function: Symbol, kind: ir.Tile) -> ir.Expr:
        signature = Signature({name: ir.Name(name, kind) for name in "ab"}, set(), literals=False)
        result = as_tile(expressions.call(frame, function, signature.parameters, {}))
        name = f"combine_{function.path.rpartition('.')[2].strip('_')}"
        declared = tuple(map(ir.Parameter, signature.parameters))
        self.functions.append(
            ir.Function(f"{name}#{len(self.functions)}", declared, (ir.Return(result),), frame.location, name)
        )
        return ir.FunctionRef(self.functions[-1].name)

    def _variant(
        self, frame: Frame, callee: Definition | Closure, values: dict[str, Value], given: int | None = None
    ) -> tuple[Signature, _Variant]:
        """Parameters past the first `given` keep their values as defaults, for a caller that cannot pass them."""
        if len(self._open) >= _MAX_CALL_DEPTH:
            raise EndlessRecursion(f"helpers call each other more than {_MAX_CALL_DEPTH} deep")
        may_retry = self.may_retry
        is_recursive = any(node is _definition(callee).node for node, _ in self._open)
        if is_recursive and may_retry:
            raise NeedsLiteral("literal arguments may end this recursion")
        try:
            if is_recursive:
                return self._specialise(frame, callee, values, given, literals=True)
            self.may_retry = True
            try:
                return self._specialise(frame, callee, values, given, literals=False)
            except Located as error:
                if not isinstance(error.cause, NeedsLiteral):
                    raise
            self.may_retry = may_retry
            return self._specialise(frame, callee, values, given, literals=True)
        except Misread as error:
            if error.parameter not in values:
                raise Unsupported(f"`{error.parameter}` is not a dtype", "T104") from None
            value = values[error.parameter]
            if isinstance(value, ir.Name) and isinstance(value.type, ir.Number | ir.ArrayList):
                raise Misread(value.id, error.kind) from None
            raise misread(value, error.kind, f"a {error.kind} for `{error.parameter}`") from None
        finally:
            self.may_retry = may_retry

    def _specialise(
        self, frame: Frame, callee: Definition | Closure, values: dict[str, Value], given: int | None, literals: bool
    ) -> tuple[Signature, _Variant]:
        definition = _definition(callee)
        signature = Signature(values, set(assignment_counts(definition.node.body)), literals)
        notes = {p.name.value: "  ".join(comments.within(p)) for p in parameters.declared(definition.node)}

        def enter(inner: Frame) -> list[ir.Parameter]:
            inner.env, inner.output = dict(signature.env), list(signature.prologue)
            declared = [ir.Parameter(name, notes.get(name.id, "")) for name in signature.parameters]
            for position in range(len(declared) if given is None else given, len(declared)):
                if static.literal(value := signature.arguments[position]) is not None:
                    declared[position] = replace(declared[position], default=static.resolve(value))
            return declared

        # A recursion that no literal ends gets a copy of the helper for each level.
        calls = [*self._open, (definition.node, f"{given} {signature.key}")]
        level = len(calls) - len(set(calls))
        if level > limits.RECURSION_COPIES:
            raise TooManyLevels(_name_of(frame, callee))
        key = definition.node, f"{level} {calls[-1][1]}"
        self.helpers.add(definition.node)
        if key not in self._variants:
            self._open.append(calls[-1])
            try:
                self._variants[key] = self._read(definition, _name_of(frame, callee), enter, Lessons())
            finally:
                self._open.pop()
            self.functions.append(self._variants[key].function)
        frame.uses.add(self._variants[key].uses)
        return signature, self._variants[key]


def origin_of(definition: Definition) -> str:
    """The same from whichever file the function is reached."""
    return f"{definition.source.path.resolve()}:{definition.source.span(definition.node).start}"


def _definition(callee: Definition | Closure) -> Definition:
    return callee.definition if isinstance(callee, Closure) else callee


def _name_of(frame: Frame, callee: Definition | Closure) -> str:
    definition = _definition(callee)
    if isinstance(definition.node, cst.FunctionDef):
        return definition.node.name.value
    return getattr(callee, "name", "") or f"{frame.name}_function"


def _bind(
    frame: Frame, callee: Definition | Closure, args: Sequence[Value], named: dict[str, Value]
) -> dict[str, Value]:
    """The callee's parameters with their values, then the variables that it sees of an enclosing function."""
    definition = _definition(callee)
    declared = parameters.declared(definition.node)
    names = [parameter.name.value for parameter in declared]
    given = dict(zip(names, args, strict=False))
    if len(args) > len(names) or given.keys() & named.keys() or named.keys() - set(names):
        raise Unsupported("the arguments do not fit the function's parameters", "T104")
    given |= named
    for name, parameter in zip(names, declared, strict=True):
        if name not in given:
            if parameter.default is None:
                raise Unsupported(f"the argument `{name}` is missing", "T104")
            given[name] = _default(frame, callee, parameter.default)
    values = {name: given[name] for name in names}
    if isinstance(callee, Closure):
        local = {*names, *assignment_counts(definition.node.body)}
        seen = [name for name in _read_names(definition) if name not in local and name in callee.home.env]
        if seen and callee.home is not frame:
            raise Unsupported(f"a function that uses `{seen[0]}` from around it cannot be passed to a helper")
        values |= {name: lookup.local(callee.home, name) for name in seen}
    return values


def _read_names(definition: Definition) -> list[str]:
    """The variables that a function mentions, in order, without its own name."""
    source, names = definition.source, []
    for node in source.find(cst.Name):
        if definition.node not in source.ancestors(node):
            continue
        parent = source.parents[node]
        is_variable = getattr(parent, "attr", None) is not node and getattr(parent, "keyword", None) is not node
        if is_variable and (parent is not definition.node or isinstance(parent, cst.Lambda)):
            names.append(cst.ensure_type(node, cst.Name).value)
    return list(dict.fromkeys(names))


def _default(frame: Frame, callee: Definition | Closure, node: cst.BaseExpression) -> Value:
    if isinstance(callee, Closure):
        return expressions.evaluate(callee.home, node)
    scratch = Frame(frame.reader, callee, "", Lessons())
    scratch.assignments.clear()
    scratch.is_default = True
    value = expressions.evaluate(scratch, node)
    if isinstance(value, HostValue):
        raise Unsupported(f"the default `{value.path}` is known only when the program runs; pass it")
    frame.uses.add(scratch.uses)
    value = walk.substitute(value, {each.name.id: frame.thread(each) for each in scratch.captures.values()})
    return static.resolve(value) if isinstance(value, ir.Expr) else value


def _is_compile_time(function: ir.Function) -> bool:
    tests = [statement.condition for statement in walk.find(function.body, ir.If)]
    return not walk.has_effects(function.body) and all(map(static.is_static, tests))


def _fold_result(signature: Signature, variant: _Variant) -> Value:
    result: Value | None = None
    for test, value in reversed(variant.returns):
        assert value is not None
        here = _unpacked(signature.for_caller(value))
        result = here if result is None or test is None else merging.select(signature.for_caller(test), here, result)
    assert result is not None
    return result


def _unpacked(value: ir.Expr) -> Value:
    return tuple(map(_unpacked, value.args)) if isinstance(value, ir.Op) and value.name == "tuple" else value


def _result_type(variant: _Variant) -> ir.Type:
    result: ir.Type | None = None
    for test, value in reversed(variant.returns):
        if value is not None:
            kind = merging.run_time_type(value)
            result = kind if result is None else merging.join_types(test, kind, result)
            if result is None:
                raise Unsupported("the helper returns values of different types", "T104")
    return result or ir.Static()
