"""Turns one `with T.Kernel` into a function of the IR, and the arguments that launch it."""

import contextlib
import copy
import json
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import libcst as cst

from translate.compiler.analysis.liveness import without_dead_stores
from translate.compiler.analysis.whole_boxes import Pair
from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python import comments
from translate.compiler.frontends.python.names import Resolver
from translate.compiler.frontends.tilelang import (
    ascend,
    expressions,
    grid_barriers,
    host_text,
    inlining,
    lookup,
    mbarriers,
    narrow_choices,
    statements,
    syntax,
    threads,
)
from translate.compiler.frontends.tilelang.fast_math import allow_fast_math
from translate.compiler.frontends.tilelang.frame import Frame, NeedsFlag, Reading
from translate.compiler.frontends.tilelang.generated_code import widen_operands
from translate.compiler.frontends.tilelang.parameters import Lessons, Settings
from translate.compiler.frontends.tilelang.values import Value, as_number, is_number, meaning_of
from translate.compiler.frontends.tilelang.wide_indices import Width, widen
from translate.compiler.frontends.tilelang.writer import Reread, Writer
from translate.compiler.frontends.tilelang.zero_factors import fold_zero_factors
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use
from translate.compiler.ir.module import MARK
from translate.compiler.ir.naming import Namer
from translate.core.diagnostics import Diagnostic, Refusal, refuse

_DEFAULT_THREADS = 128
_MAX_FLAGS = 4
_MAX_READINGS = 12
_MAX_REOPENED = 8  # module-level values that are tried one by one, when a kernel needs some to be known
_ORDER = (ir.Array, ir.Tile, ir.Number, ir.DType)  # of the parameters


@dataclass
class Translated:
    function: ir.Function
    arguments: list[str]
    checks: list[str]  # host statements that come before the launch
    inlined: set[cst.CSTNode] = field(default_factory=set)
    definitions: dict[str, str] = field(default_factory=dict)  # globals that the arguments need
    texts: dict[ir.Name, str] = field(default_factory=dict)  # the host code of each value that was read, passed or not
    launched: list[ir.Function] = field(default_factory=list)  # in order: the function, or its stretches
    equal: list[Pair] = field(default_factory=list)  # sizes that the host code makes equal
    warnings: list[Diagnostic] = field(default_factory=list)


def translate(
    resolver: Resolver, launch: cst.With, name: str, given: dict[str, set[int]], is_relative: bool
) -> Translated:
    """Leaves open each module-level value that it can. `is_relative` says how the file imports its neighbours."""

    def assuming(settings: Settings) -> Translated:
        return _translate(resolver, launch, name, Lessons(copy.deepcopy(given), settings, choices))

    choices = narrow_choices.choices_in(resolver.main)
    first = Settings(is_relative)
    try:
        return assuming(first)
    except Refusal as refusal:
        if not first.met or any(each.code in ("T109", "T114") for each in refusal.diagnostics):
            raise
    needed = frozenset(first.met)
    result = assuming(Settings(is_relative, needed))
    for text in sorted(needed)[:_MAX_REOPENED]:
        with contextlib.suppress(Refusal):
            result = assuming(Settings(is_relative, needed - {text}))
            needed -= {text}
    return result


def _translate(resolver: Resolver, launch: cst.With, name: str, lessons: Lessons) -> Translated:
    """A reading learns things, such as which sizes need padding, that change what came before. So it is repeated."""
    source = resolver.main
    _refuse_thread_level(resolver, launch)
    for _ in range(_MAX_READINGS):
        size = lessons.size()
        readings = _read_through(resolver, launch, lessons)
        _learn_signs(lessons, readings)
        if lessons.size() == size:
            break
    else:
        raise refuse("T103", "this kernel's types and sizes do not settle", source.location(launch))
    if problems := list(dict.fromkeys(problem for each in readings for problem in each.problems)):
        of_threads = {each.message: each for each in reversed(problems) if each.code == "T109"}  # the first of each
        raise Refusal(*(reversed(of_threads.values()) if of_threads else problems))
    definitions, flags = _widen(readings)
    body, hints = without_dead_stores(definitions + _joined(readings)), tuple(readings[0].w.hints.items())
    body = allow_fast_math(resolver, launch, fold_zero_factors(body))
    used = {each.id: each for reading in readings for each in reading.w.parameters.used_by((body, hints))}
    used |= {name.id: name for name in flags if name.id in walk.names(body)}
    names = sorted(used.values(), key=lambda each: _ORDER.index(type(each.type)))
    texts = _arguments(lessons, readings, used.keys()) | {name.id: text for name, text in flags.items()}
    parameters = tuple(ir.Parameter(each, is_count=each.id in lessons.counts) for each in names)
    where, remark = source.location(launch), comments.after_colon(launch.body)
    function = ir.Function(
        name,
        parameters,
        body,
        where,
        origin_of(resolver, launch),
        comment=remark,
        launch=ir.Launch(hints=hints),
        indices_fit=all(each.indices_fit for each in readings),
    )
    inlined = {node for each in readings for node in each.inlined}
    checks = [*lessons.settings.checks, *_checks(readings)]
    arguments = [texts[each.id] for each in names]
    read = {name: text for reading in readings for name, text in reading.w.parameters.read().items()}
    equal, warnings = _equal_sizes(readings), [warning for each in readings for warning in each.w.warnings]
    return Translated(
        function, arguments, checks, inlined, lessons.settings.definitions, read, equal=equal, warnings=warnings
    )


def with_stretches(kernel: Translated) -> Translated:
    """Splits it at its grid barriers. Scratch tensors and copies are made once, before the first part."""
    function = kernel.function
    launched, read_again = grid_barriers.stretches(function)
    if len(launched) == 1:
        return replace(kernel, launched=launched)
    texts = dict(zip((each.name for each in function.parameters), kernel.arguments, strict=True))
    checks, written = list(kernel.checks), grid_barriers.written_by(function)
    # What the kernel writes comes first, since the copies of the others depend on where that lies.
    for array in sorted(filter(walk.roots, texts), key=lambda each: not walk.roots(each) & written):
        if walk.roots(array) & read_again:
            others = (text for each, text in texts.items() if walk.roots(each) & written)
            texts[array] = f"{use('unshared')}({', '.join([texts[array], *others])})"
        if not texts[array].isidentifier():
            checks.append(f"{function.name}_{array.id} = {texts[array]}")
            texts[array] = f"{function.name}_{array.id}"
    return replace(kernel, launched=launched, arguments=list(texts.values()), checks=checks)


def _equal_sizes(readings: list[Reading]) -> list[Pair]:
    """Those that hold under every compile-time condition."""
    first, *others = (each.w.parameters.equal_sizes() for each in readings)
    return [pair for pair in first if all(pair in each for each in others)]


def _learn_signs(lessons: Lessons, readings: list[Reading]) -> None:
    """A parameter is a count if it is one under every compile-time condition."""
    found = set.intersection(*(each.w.parameters.factors for each in readings))
    is_settled = found <= lessons.counts
    lessons.counts |= found
    for w in (each.w for each in readings if is_settled):
        lessons.signed |= {divisor for divisor in w.parameters.divisors if not w.algebra.non_negative(divisor)}


def _widen(readings: list[Reading]) -> tuple[ir.Block, dict[ir.Name, str]]:
    """Widens each reading's indices. Returns what defines their dtypes, and the parameters that choose those."""
    namer = Namer(name for reading in readings for name in reading.w.namer.taken)
    index = Width.named(namer.fresh("wide_indices"), namer.fresh("index_dtype"))
    counter = Width.named(namer.fresh("wide_counters"), namer.fresh("counter_dtype"))
    for reading in readings:
        reading.w.block = list(widen_operands(without_dead_stores(tuple(reading.w.block))))
        reading.indices_fit = widen(
            reading.w, [extent for _, extent in reading.w.blocks], bool(reading.assumed), index, counter
        )
    return (index.definition(), counter.definition()), {
        index.flag: f"{use('needs_int64')}({', '.join(index.bounds)})",
        counter.flag: f"{use('exceeds_int32')}({', '.join(counter.bounds)})",
    }


def _joined(readings: list[Reading], depth: int = 0) -> ir.Block:
    """One body, which branches on the conditions that tell the readings apart."""
    if len(readings) == 1:
        return tuple(readings[0].w.block)
    flag = list(readings[0].assumed)[depth]
    test = next(each.tests[flag] for each in readings if flag in each.tests)
    then, otherwise = ([each for each in readings if each.assumed[flag] == answer] for answer in (True, False))
    return (ir.If(test, _joined(then, depth + 1), _joined(otherwise, depth + 1)),)


def _arguments(lessons: Lessons, readings: list[Reading], used: Collection[str]) -> dict[str, str]:
    """The host code for each parameter. A tensor that stands in for a copy of it must not change meanwhile."""
    texts = {name: text for reading in readings for name, text in reading.w.parameters.texts.items()}
    scratches = {name for reading in readings for name in reading.w.parameters.scratches}
    written = [texts[name] for name in sorted(lessons.written) if name in used and name not in scratches]
    for name in {name for reading in readings for name in reading.w.read_again} if written else ():
        texts[name] = f"{use('unshared')}({', '.join([texts[name], *written])})"
    return texts


def _checks(readings: list[Reading]) -> list[str]:
    """Host statements that check what the translation takes for granted."""
    tests: list[str] = []
    for reading in readings:
        tests += (f"{host_text.operand(count)} >= 0" for count in reading.w.parameters.unproven_counts())
        for test in reading.w.parameters.requirements:
            for flag, answer in reversed(reading.assumed.items()):
                test = f"{host_text.operand(test)} if {'' if answer else 'not '}{host_text.operand(flag)} else True"
            tests.append(test)
    plain = dict.fromkeys(map(host_text.tidied, tests))
    return [f"{use('require_that')}({test}, {json.dumps(test.replace(MARK, ''))})" for test in plain]


def origin_of(resolver: Resolver, launch: cst.With) -> str:
    return str(resolver.main.location(launch))


def _refuse_thread_level(resolver: Resolver, launch: cst.With) -> None:
    source, found = resolver.main, dict[str, Diagnostic]()
    for node, name in syntax.uses(resolver, source, launch):
        if problem := syntax.thread_level(name):
            key = name.rpartition(".")[0] if name.startswith(("T.simd.", "T.vmi.")) else name  # one report for all
            found.setdefault(key, Diagnostic("T109", problem, source.location(node)))
    if found:
        raise Refusal(*found.values())


def _read_through(resolver: Resolver, launch: cst.With, lessons: Lessons) -> list[Reading]:
    while True:  # it ends, since each lesson is about one of the kernel's buffers or loops
        with contextlib.suppress(Reread):
            return _read(resolver, launch, lessons, {})


def _read(resolver: Resolver, launch: cst.With, lessons: Lessons, assumed: dict[str, bool]) -> list[Reading]:
    """One reading for each answer to the compile-time conditions that the kernel's structure depends on."""
    reading = Reading(resolver, launch, Writer(lessons), assumed, expressions.WALK.evaluate, inlining.inline)
    reading.w.parameters.decide = reading.decide
    frame = Frame(reading, resolver.main)
    try:
        _enter(frame, launch)
        with threads.opened(frame.w):
            statements.block(frame, launch.body.body)
        if not reading.problems:
            _check_roles(reading)
    except Unsupported as error:
        raise refuse(error.code, error.message, resolver.main.location(launch)) from None
    except NeedsFlag as flag:
        if len(assumed) == _MAX_FLAGS:
            message = f"the buffers or helpers of this kernel depend on more than {_MAX_FLAGS} compile-time conditions"
            raise refuse("T103", message, reading.w.location) from None
        then, otherwise = (_read(resolver, launch, lessons, assumed | {flag.text: each}) for each in (True, False))
        return then + otherwise
    return [reading]


def _check_roles(reading: Reading) -> None:
    try:
        mbarriers.require_written_order(reading.w)
    except Unsupported as error:
        reading.problems.append(Diagnostic(error.code, error.message, reading.w.location))


def _enter(frame: Frame, launch: cst.With) -> None:
    """Binds the block's indices, and notes what the launch says of them."""
    w, reading, item = frame.w, frame.reading, launch.items[0]
    call = item.item
    w.location = frame.source.location(launch)
    others = (syntax.name_of(reading.resolver, frame.source, each.item) for each in launch.items[1:])
    if not all(map(syntax.is_hint, others)) or not isinstance(call, cst.Call):
        raise Unsupported("`T.Kernel(...)` has to stand alone in its `with`")
    names = ascend.enter(frame, call, syntax.targets(item.asname.name) if item.asname else [])
    function = syntax.owner(frame.source, launch)
    for parameter in function.params.params if function else ():  # so that the tensors keep their order
        lookup.host_value(frame, parameter.name)
    extents = [lookup.host_value(frame, arg.value) for arg in call.args if not arg.keyword and not arg.star]
    is_whole = not any(arg.star for arg in call.args)
    count = len(extents) if is_whole else len(names)
    if count > 3 or not all(isinstance(each, cst.Name) for each in names) or len(names) not in (0, 1, count):
        raise Unsupported("a kernel has up to three block indices, with a plain name for each", "T104")
    words = [cst.ensure_type(each, cst.Name).value for each in names]
    for axis in range(count):
        index, size = (build.op(op, (static.const(axis),), ir.Tile(dtypes.INT32)) for op in ("block_id", "num_blocks"))
        wish = words[axis] if len(names) == count else ""
        block = w.variable(wish if wish.strip("_") else f"block_{'xyz'[axis]}", index.type)
        w.emit(ir.Assign(block, index))
        extent = as_number(extents[axis]) if is_whole and is_number(extents[axis]) else size
        w.parameters.note_grid_size(extent)
        w.algebra.ranges[block.id] = static.ZERO, extent
        w.blocks.append((block, extent))
        reading.grid.append(size)
    blocks = [block for block, _ in w.blocks]
    values = blocks if len(names) == count else [tuple(blocks)]
    frame.variables |= dict(zip(words, values, strict=False))
    w.thread_counts = None if w.on_ascend else (static.const(_DEFAULT_THREADS), static.ONE, static.ONE)
    for arg in call.args:
        if arg.keyword and arg.keyword.value == "threads":
            _note_threads(frame.w, lookup.host_value(frame, arg.value))


def _note_threads(w: Writer, given: Value) -> None:
    counts = meaning_of(given) if isinstance(meaning_of(given), tuple) else (given,)
    w.thread_counts = None
    if all(is_number(count) and static.is_static(as_number(count)) for count in counts):
        sizes = [w.parameters.note_integer(as_number(count)) for count in counts]
        w.hints["threads"] = static.product(sizes)
        w.thread_counts = (*sizes, static.ONE, static.ONE)[:3]
