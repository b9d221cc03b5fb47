"""Gives variables the names that the source had for them, wherever two do not clash.

TileLang runs a kernel's text once, from top to bottom. So a scalar can take the name of one that is not read again.
"""

from collections import defaultdict
from dataclasses import replace

from translate.compiler.ir import buffers, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer
from translate.compiler.passes.reserved_names import rename_imported
from translate.compiler.passes.statements import comment_of

_BUILTINS = ("abs", "float", "int", "len", "list", "max", "min", "range")
_LANES = ("i j k l m n o p", "r c s t u v w z", "ii jj kk ll mm nn oo pp")
_SETTINGS = {"threads": 128, "stages": 2, "scope": "local.fragment", "staged": False, "by_tma": False}


def avoid_reserved_names(program: ir.Program) -> ir.Program:
    return rename_imported(program, "tilelang")


def choose_names(program: ir.Program) -> ir.Program:
    return ir.Program(tuple(map(_name, program.functions)))


def _base_name(name: str) -> str:
    word = name.partition("#")[0]
    return word + {"shared": "_shared", "either": "_copy"}.get(name.rpartition("@")[2], "")


def _make_room(function: ir.Function) -> ir.Function:
    """The launcher passes its settings by name, so a parameter or a constant of that name gives way."""
    namer = Namer.of(function)
    names = {word: namer.fresh(f"own_{word}") for word in _SETTINGS if word in namer.taken}
    launch = function.launch
    if not names or not launch:
        return function
    arrays, lists, writes, bulk = (
        tuple(names.get(name, name) for name in getattr(launch, field))
        for field in ("arrays", "lists", "writes", "bulk")
    )
    tile, rows, body = buffers.rename((launch.tile, launch.rows, function.body), names)
    launch = replace(launch, arrays=arrays, lists=lists, writes=writes, bulk=bulk, tile=tile, rows=rows)  # type: ignore[call-arg]
    parameters = tuple(replace(p, name=buffers.rename(p.name, names)) for p in function.parameters)
    return replace(function, parameters=parameters, body=body, launch=launch)


def _name(function: ir.Function) -> ir.Function:
    function = _make_room(function)
    body = function.body
    given = {node.id for node in walk.find(body, buffers.Given)}
    fixed = {name for name in Namer.of(function).taken | given if "#" not in name} - {"_"}
    fixed |= {reference.name for reference in walk.find(body, ir.FunctionRef)}
    fixed = {name.partition("#")[0] for name in fixed}
    namer = Namer({*fixed, *_BUILTINS, *_SETTINGS, "_"})
    names = _variable_names(function, namer)
    rank = max((len(loop.lanes) for loop in walk.find(body, buffers.Parallel)), default=0)
    alphabets = [each.split() for each in _LANES]
    letters = next((each for each in alphabets if namer.taken.isdisjoint(each[:rank])), alphabets[0])
    names |= {lane.id: namer.fresh(letter) for lane, letter in zip(buffers.lanes(rank), letters, strict=False)}
    if isinstance(function.launch, buffers.FactoryLaunch):
        function = _with_frame(function, function.launch, given, names, namer)
    body = walk.map_statements(buffers.rename(body, names), _tidy)
    return replace(function, body=body)


def _variable_names(function: ir.Function, namer: Namer) -> dict[str, str]:
    """The final name of each variable. A buffer has its name to itself, and scalars that do not clash share one."""
    reads = buffers.reads(function.body)
    clashes = _Clashes(function.body)
    names = {p.name.id: p.name.id for p in function.parameters if isinstance(p.name.type, ir.Tile)}
    first_dtypes: dict[str, ir.Expr] = {}
    for statement in walk.statements(function.body):
        if isinstance(statement, buffers.Parallel) or buffers.is_op(getattr(statement, "target", None), "at"):
            continue
        for name in walk.targets(statement):
            if "#" not in name.id or name.id in names:
                continue
            word = _base_name(name.id)
            if word == "_" and name.id in reads:
                word = "turn"
            if buffers.is_allocation(statement):
                first_dtype = first_dtypes.setdefault(word, dtypes.of(name))
                names[name.id] = namer.fresh(word, *_typed(word, name, first_dtype))
                clashes.exclusive.add(name.id)
            else:
                barred = {names[other] for other in names if clashes.between(name.id, other)}
                candidates = (word, *(f"{word}_{number}" for number in range(2, len(names) + 3)))
                free = (each for each in candidates if each in names.values() or each not in namer.taken or each == "_")
                names[name.id] = next(each for each in free if each not in barred)
                namer.taken.add(names[name.id])
    return names


def _typed(word: str, buffer: ir.Name, first: ir.Expr) -> list[str]:
    """A name that tells a buffer from the first of its word, if their dtypes differ."""
    if dtypes.equal(dtypes.of(buffer), first):
        return []
    dtype = static.literal(dtypes.of(buffer))
    return [f"{word}_{dtype.replace('float', 'f').replace('int', 'i') if dtype else 'cast'}"]


def _with_frame(
    kernel: ir.Function, plan: buffers.FactoryLaunch, given: set[str], names: dict[str, str], namer: Namer
) -> ir.Function:
    """Adds to `names` those of the block indices, the grid and the settings, which become parameters."""
    blocks = tuple(namer.fresh(f"b{axis}", f"block_{axis}") for axis in "xyz")
    grid = tuple(namer.fresh(f"grid_{axis}", f"blocks_{axis}") for axis in "xyz")
    for axis in range(3):
        names[f"#block{axis}"] = blocks[axis]
        names[f"#grid{axis}"] = grid[axis]
    settings = tuple(word for word in _SETTINGS if word == "threads" or f"#{word}" in given)
    names |= {f"#{word}": word for word in settings}
    extra = [ir.Parameter(ir.Name(word, ir.Static()), default=static.const(_SETTINGS[word])) for word in settings]
    launch = replace(plan, grid=grid, blocks=blocks, settings=settings)
    return replace(kernel, parameters=(*kernel.parameters, *extra), launch=launch)


def _tidy(statement: ir.Stmt) -> list[ir.Stmt]:
    if isinstance(statement, ir.Assign) and statement.target == statement.value:
        return list(comment_of(statement))
    return [statement]


class _Clashes:
    """Which variables cannot share a name, since one is set while the other is still to be read."""

    def __init__(self, body: ir.Block) -> None:
        self.pairs: dict[str, set[str]] = defaultdict(set)
        self.exclusive: set[str] = set()
        self.regions: dict[str, tuple[int, ...]] = {}  # the run-time statements around each definition
        self.may_fold: set[str] = set()
        self._block(body, set(), ())

    def between(self, name: str, earlier: str) -> bool:
        if earlier in self.exclusive or earlier in self.pairs[name] or name in self.pairs[earlier]:
            return True
        # A name that is bound to a constant int32 stays marked as belonging to the region that last bound it.
        region = self.regions.get(earlier, ())
        return name in self.may_fold and self.regions[name][: len(region)] != region

    def _block(self, block: ir.Block, live: set[str], region: tuple[int, ...]) -> set[str]:
        for statement in reversed(block):
            is_flag = isinstance(statement, ir.If) and static.is_static(statement.condition)
            inner = region if is_flag else (*region, id(statement))
            if is_flag:
                live = set().union(*(self._block(branch, live, inner) for branch in walk.blocks(statement)))
            elif isinstance(statement, ir.For) and static.is_static(statement.counter):  # its text runs many times
                live = self._block(statement.body, live | self._block(statement.body, live, region), region) | live
            else:
                for branch in reversed(walk.blocks(statement)):
                    live = self._block(branch, live, inner)
            bound: list[ir.Name] = []
            if isinstance(statement, ir.Assign):
                bound = [place for place in buffers.places(statement) if isinstance(place, ir.Name)]
                for name in bound:
                    self._define(name, statement.value, live, region)
            elif isinstance(statement, ir.For):
                self._define(statement.counter, None, live, inner)
            live = live - walk.names((*bound, getattr(statement, "counter", ())))
            elements = tuple(place for place in buffers.places(statement) if place not in bound)
            live = live | walk.names((buffers.inputs(statement), elements))
        return live

    def _define(self, name: ir.Name, value: ir.Expr | None, live: set[str], region: tuple[int, ...]) -> None:
        copied = value.id if isinstance(value, ir.Name) else ""
        self.pairs[name.id] |= live - {name.id, copied}
        self.regions[name.id] = region
        if value and isinstance(name.type, ir.Tile) and dtypes.may_be(name.type.dtype, "int32") and not _varies(value):
            self.may_fold.add(name.id)


def _varies(value: ir.Expr) -> bool:
    if isinstance(value, ir.Op) and value.name == "add":
        return any(map(_varies, value.args))
    return buffers.is_op(value, "at") or (isinstance(value, buffers.Given) and not static.is_static(value))
