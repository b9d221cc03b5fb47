"""Finds what a name in a kernel stands for. Most that the kernel does not bind are the host's, and become arguments."""

from collections.abc import Iterator
from dataclasses import replace

import libcst as cst
from libcst.metadata import Assignment, GlobalScope, ImportAssignment

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python import constants, places
from translate.compiler.frontends.python.names import Computed, Definition, Meaning, Symbol, assigned_value
from translate.compiler.frontends.python.places import Place
from translate.compiler.frontends.python.source import SourceFile, descendants
from translate.compiler.frontends.tilelang import allocation, eager, settings, syntax
from translate.compiler.frontends.tilelang.frame import Frame, NeedsFlag, Reported
from translate.compiler.frontends.tilelang.values import (
    Declared,
    Function,
    Host,
    Reference,
    Tensor,
    Unusable,
    Value,
    as_dtype,
    dtype_named,
    meaning_of,
)
from translate.compiler.ir import dtypes, static
from translate.compiler.ir import nodes as ir

_PYTHON_TYPES = {"builtins.int": "int", "builtins.float": "float", "builtins.bool": "bool"}
_SCALAR_DTYPES = {"int": "int32", "float": "float32", "bool": "bool"}
_MAKING_TENSORS = (*eager.TENSORS, "T.empty", "T.alloc_global", "T.alloc_buffer")
_PENDING = Unusable(Unsupported("this value is defined in terms of itself"))


def look_up(frame: Frame, node: cst.Name) -> Value:
    holder: Frame | None = frame
    while holder and node.value not in holder.variables:
        holder = holder.outer
    value = holder.variables[node.value] if holder else settings.as_defined(frame, node, _of_host(frame, node))
    value = frame.reading.settled(value)
    if value is _PENDING and frame.is_loose:
        return static.ONE  # as in `size = min(size, 64)`, where the other values of `size` say the rest
    if isinstance(value, ir.Expr) and not frame.on_host:
        return frame.w.in_lanes(value)
    return usable(value.region if isinstance(value, Reference) else value)


def usable(value: Value) -> Value:
    if isinstance(value, Unusable):
        raise value.reason or Reported
    return value


def of_meaning(frame: Frame, meaning: Meaning, name: str) -> Value:
    """Something in a library, or in another of the user's files."""
    if isinstance(meaning, Definition):
        return Function(meaning.source, meaning.node, None)
    if isinstance(meaning, Computed):
        with frame.aside():
            return Frame(frame.reading, meaning.source, on_host=True, depth=frame.depth + 1).evaluate(meaning.node)
    if meaning is None:
        raise Unsupported(f"what `{name}` stands for cannot be told without running the file")
    return (
        static.const(constants.LIBRARY_NUMBERS[meaning.path]) if meaning.path in constants.LIBRARY_NUMBERS else meaning
    )


def of_member(frame: Frame, module: str, name: str, meaning: Meaning, spelled: str) -> Value:
    """An attribute of a module. `spelled` is the file's own name for the module, if it has one."""
    source = frame.reading.resolver.module(module)
    if source is None or isinstance(meaning, Definition):
        return of_meaning(frame, meaning, name)
    value = of_meaning(frame, meaning, name) if isinstance(meaning, Symbol) else _known(frame, meaning)
    return settings.of_module(frame, Place(source, (name,), True), spelled and f"{spelled}.{name}", value)


def _known(frame: Frame, meaning: Meaning) -> Value:
    """What another module's variable holds, or None."""
    if meaning is None:
        return None
    try:
        value = constants.value_of(frame.reading.resolver, meaning)
    except constants.Unknown:
        return _attempt(frame, cst.Name("_"), meaning)
    return constants.from_python(value)


def _in_kernel(frame: Frame, node: cst.CSTNode) -> bool:
    return any(syntax.is_launch(frame.reading.resolver, frame.source, each) for each in frame.source.ancestors(node))


def _of_host(frame: Frame, node: cst.Name) -> Value:
    source, reading, name = frame.source, frame.reading, node.value
    found = [each for each in source.scope(node)[name] if isinstance(each, Assignment)]
    is_main = source is reading.resolver.main
    if not (found and is_main) or all(isinstance(each, ImportAssignment) for each in found):
        return _imported(frame, node)
    scope = found[0].scope
    key = scope, name
    at_launch = source.scope(reading.launch)[name]
    is_visible = bool(at_launch) and all(getattr(binding, "scope", None) is scope for binding in at_launch)
    if key not in reading.known:
        reading.known[key] = _PENDING
        bindings = sorted((each.node for each in found if not _in_kernel(frame, each.node)), key=source.span)
        try:
            value = _bound(Frame(reading, source, on_host=True, depth=frame.depth + 1), name, bindings, is_visible)
        except Unsupported as error:
            value = Unusable(error)
        finally:
            del reading.known[key]
        if isinstance(scope, GlobalScope) and isinstance(value, Host) and value.meaning is not None:
            value = settings.of_global(frame, name, node, value)
        reading.known[key] = value
    if frame.on_host and not frame.is_loose and _changes_after(frame, node, [each.node for each in found]):
        raise Unsupported(f"`{name}` changes before the launch")
    return reading.known[key]


def _imported(frame: Frame, node: cst.Name) -> Value:
    reading, source = frame.reading, frame.source
    meaning = reading.resolver.meaning(source, node)
    is_named = source is reading.resolver.main and bool(source.scope(node)[node.value])
    is_own = bool(source.scope(node)[node.value]) and not places.is_library(reading.resolver, source, node)
    is_variable = is_own and not isinstance(meaning, Definition) and places.is_global(source, node)
    if is_variable and (place := places.place_of(reading.resolver, source, node)):
        value = meaning if isinstance(meaning, Symbol) else _known(frame, meaning)
        if not is_named:
            return settings.of_module(frame, place, "", value)
        if not isinstance(value, Symbol) or dtype_named(value):
            return settings.opened(frame, node.value, node.value, value)
    if not is_named or isinstance(meaning, Symbol):
        value = of_meaning(frame, meaning, node.value)
        is_library = isinstance(value, Symbol) and is_named
        return replace(value, text=node.value) if is_library else value
    if isinstance(meaning, Definition):
        return Function(meaning.source, meaning.node, None, node.value)
    return frame.w.parameters.host(node.value, node.value, meaning=_attempt(frame, node, meaning))


def _changes_after(frame: Frame, use: cst.Name, bindings: list[cst.CSTNode]) -> bool:
    source = frame.source
    loops = {each for each in source.ancestors(use) if isinstance(each, cst.For | cst.While)}
    values = [each for each in bindings if not _declaration(source, each) and not _in_kernel(frame, each)]
    statement = next(each for each in source.ancestors(use) if isinstance(each, cst.BaseStatement))
    return len(values) > 1 and any(
        source.span(each).start >= source.span(statement).start or loops & set(source.ancestors(each))
        for each in values
    )


def _declaration(source: SourceFile, binding: cst.CSTNode) -> cst.BaseExpression | None:
    parent = source.parents[binding]
    return parent.annotation.annotation if isinstance(parent, cst.AnnAssign) and parent.value is None else None


def _attempt(frame: Frame, node: cst.BaseExpression, meaning: Meaning = None, is_loose: bool = False) -> Value:
    """What host code means, or None."""
    try:
        with frame.aside():
            if meaning:
                return of_meaning(frame, meaning, "")
            return replace(frame, on_host=True, is_loose=is_loose).evaluate(node)
    except (Unsupported, Reported) as error:
        if getattr(error, "code", "") == "T109" and not is_loose:
            raise
        return None
    except NeedsFlag:
        if is_loose:
            return None
        raise


def host_value(frame: Frame, node: cst.BaseExpression) -> Value:
    """An expression that stands in the launch, or None."""
    return _attempt(replace(frame, on_host=True), node, is_loose=True)


def _bound(frame: Frame, name: str, bindings: list[cst.CSTNode], is_visible: bool) -> Value:
    """What a host variable holds, from all that binds it. `is_visible` says that the launch can pass it by name."""
    source, parameters = frame.source, frame.w.parameters
    values = [each for each in bindings if not _declaration(source, each)]
    if not values:
        raise Unsupported(f"`{name}` has no value here", "T104")
    if len(values) == 1 and isinstance(values[0], cst.FunctionDef):
        return Function(source, values[0], None, name if is_visible else "")
    meaning: Value = _assigned(frame, values[0], is_loose=False) if len(values) == 1 else None
    is_new_tensor = isinstance(meaning, Declared) and meaning.is_allocated
    if isinstance(meaning, Function | Tensor) or (not is_visible and meaning is not None and not is_new_tensor):
        return meaning
    if not is_visible:
        raise Unsupported(f"the launch cannot name this `{name}`, as it is hidden there or out of scope")
    if is_new_tensor:
        return allocation.tensor(frame.w, name, name, meaning)
    if isinstance(meaning, Host) and meaning.text == "":  # T.const or T.dynamic
        return replace(meaning, text=name, wish=name)
    declared = _declared(frame, name, bindings)
    if not isinstance(declared, str):
        return declared
    if meaning is not None:
        return parameters.host(name, name, meaning=meaning, kind=declared)
    givens = [each for each in values if isinstance(each, cst.Param)]
    defaults = [_attempt(frame, each.default, is_loose=True) for each in givens if each.default]
    kinds = [each.type.kind for each in defaults if isinstance(each, ir.Const) and isinstance(each.type, ir.Number)]
    kind = next((each for each in (*kinds, declared) if each in ("float", "bool")), declared)
    others = [_assigned(frame, each, is_loose=True) for each in values if each not in givens]
    if others and all(isinstance(each, Declared) and each.is_allocated for each in others):
        return allocation.tensor(frame.w, name, name, _common(others))
    return parameters.host(name, name, kind=kind, candidates=tuple(others), is_given=bool(givens))


def _assigned(frame: Frame, target: cst.CSTNode, is_loose: bool) -> Value:
    source = frame.source
    if (node := assigned_value(source, target)) is not None:
        return _attempt(frame, node, is_loose=is_loose)
    element = source.parents[target]
    if not (isinstance(element, cst.Element) and isinstance(pattern := source.parents[element], cst.Tuple | cst.List)):
        return None
    node = assigned_value(source, pattern)
    items = node and meaning_of(_attempt(frame, node, is_loose=is_loose))
    if not isinstance(items, tuple) or len(items) != len(pattern.elements):
        return None
    item = items[pattern.elements.index(element)]
    return None if isinstance(item, Unusable) else item


def _declared(frame: Frame, name: str, bindings: list[cst.CSTNode]) -> Value:
    """A tensor or a run-time scalar, if an annotation says so. Otherwise the kind of number that it may be."""
    source, resolver = frame.source, frame.reading.resolver
    parameter = next((each for each in bindings if isinstance(each, cst.Param)), None)
    function = parameter and source.parents[source.parents[parameter]]
    notes = [_declaration(source, each) for each in bindings]
    if parameter and parameter.annotation:
        notes.append(parameter.annotation.annotation)
    found = [meaning_of(_attempt(frame, note)) for note in notes if note]
    is_bare = [isinstance(each, Symbol) and each.path.endswith(("Tensor", "Buffer")) for each in found]
    marks = syntax.decorators(resolver, source, function) if function else set()
    if tensors := [each for each in found if isinstance(each, Declared)]:
        return _with_aliases(frame, allocation.tensor(frame.w, name, name, _common(tensors)))
    if parameter and isinstance(function, cst.FunctionDef) and syntax.is_macro(resolver, source, function):
        return _passed(frame, function, parameter)
    if marks & {"T.prim_func", "jit"} and any(is_bare):
        return allocation.tensor(frame.w, name, name, Declared(None, None))
    kinds = [_PYTHON_TYPES[each.path] for each in found if isinstance(each, Symbol) and each.path in _PYTHON_TYPES]
    if "T.prim_func" in marks and kinds:
        return frame.w.parameters.scalar(name, dtypes.named(_SCALAR_DTYPES[kinds[0]]))
    if found and found[0] is not None and ("T.prim_func" in marks or ("jit" in marks and dtype_named(found[0]))):
        return frame.w.parameters.scalar(name, as_dtype(found[0]))
    if "T.prim_func" in marks:
        raise Unsupported(f"the annotation of `{name}` is neither a tensor nor a dtype")
    return kinds[0] if kinds else "any"


def _with_aliases(frame: Frame, tensor: Tensor) -> Tensor:
    """The tensors that `T.annotate_restrict_buffers` names may share their memory."""
    source, resolver = frame.source, frame.reading.resolver
    function = syntax.owner(source, frame.reading.launch)
    uses = syntax.uses(resolver, source, function) if function else ()
    calls = [source.parents[node] for node, name in uses if name == "T.annotate_restrict_buffers"]
    named = (each for each in descendants(function) if isinstance(each, cst.Call)) if function else ()
    calls += [call for call in named if source.code(call.func).strip("_") == "use_as_pointers"]  # in our own output
    marked = {source.code(arg.value) for call in calls for arg in getattr(call, "args", ())}
    if tensor.text in marked and isinstance(kind := tensor.array.type, ir.Array):
        tensor.array = replace(tensor.array, type=replace(kind, roots=kind.roots | marked))
    return tensor


def _common(tensors: list[Declared]) -> Declared:
    """What several declarations of one name agree on."""
    shapes = [meaning_of(each.shape) for each in tensors]
    ranks = {len(shape) if isinstance(shape, tuple) else None for shape in shapes}
    shape = None if len(ranks) > 1 or None in ranks else (None,) * len(shapes[0])
    return tensors[0] if len(tensors) == 1 else Declared(shape, None)


def _declarations_of(frame: Frame, node: cst.BaseExpression) -> Iterator[Declared]:
    """Of a tensor that the launch cannot name. Only its rank is taken, where that is written out."""
    source = frame.source
    bindings = source.scope(node)[node.value] if isinstance(node, cst.Name) else ()
    for binding in (each.node for each in bindings if isinstance(each, Assignment)):
        note = binding.annotation if isinstance(binding, cst.Param) else None
        made = note.annotation if note else _declaration(source, binding) or assigned_value(source, binding)
        if made and syntax.name_of(frame.reading.resolver, source, made) in _MAKING_TENSORS:
            shape = next(iter(eager.arguments(made)), None)
            sizes = shape.elements if isinstance(shape, cst.Tuple | cst.List) else ()
            is_listed = bool(sizes) and all(isinstance(each, cst.Element) for each in sizes)
            yield Declared((None,) * len(sizes) if is_listed else None, None)


def _passed(frame: Frame, macro: cst.FunctionDef, parameter: cst.Param) -> Value:
    """A macro that launches a kernel is host code. Its calls show which of its parameters are tensors."""
    source, name = frame.source, parameter.name.value
    position = macro.params.params.index(parameter) if parameter in macro.params.params else None
    nodes = [
        arg.value
        for use in syntax.users_of(source, macro)
        if isinstance(call := source.parents[use], cst.Call) and call.func is use
        for n, arg in enumerate(call.args)
        if (arg.keyword.value == name if arg.keyword else n == position)
    ]
    arguments = [_attempt(frame, node, is_loose=True) for node in nodes]
    shapes = [
        Declared(each.shape and (None,) * len(each.shape), None) for each in arguments if isinstance(each, Tensor)
    ]
    if shapes := shapes or [each for node in nodes for each in _declarations_of(frame, node)]:
        return allocation.tensor(frame.w, name, name, _common(shapes))
    scalars = [each for each in arguments if isinstance(each, ir.Expr) and not static.is_static(each)]
    return frame.w.parameters.scalar(name, dtypes.of(scalars[0])) if scalars else "any"
