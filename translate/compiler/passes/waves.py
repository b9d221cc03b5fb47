"""Finds persistent kernels that compute the same on any grid, so that the launcher may try larger ones.

The source's grid suits the source's registers. More, shorter blocks often keep the memory system fuller.
"""

from dataclasses import replace

from translate.compiler.analysis.liveness import live_before
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static, walk
from translate.compiler.ir.schedule import TIMED, Choice, Context

_CANDIDATES = (1, 16, 64)
WAVES = Choice("waves", (TIMED, *_CANDIDATES), default=TIMED)  # how many times the source's grid is launched


def allow_waves(program: ir.Program, context: Context) -> ir.Program:
    def allow(kernel: ir.Function) -> ir.Function:
        if not kernel.launch or kernel.launch.dot or not _ignores_its_grid(program, kernel):
            return kernel
        waves = context.choose(WAVES, kernel.name)
        if waves == 1:
            return kernel
        candidates = _CANDIDATES if waves == TIMED else (waves,)
        tuned = (*kernel.launch.tuned, ("waves", candidates))
        return replace(kernel, launch=replace(kernel.launch, tuned=tuned))

    return ir.Program(tuple(map(allow, program.functions)))


def _standing_for(kernel: ir.Function, op: str) -> list[ir.Expr]:
    """The op on axis 0, and the variables that are only ever that."""
    calls = [call for call in walk.ops(kernel.body, op) if static.literal(call.args[0]) == 0]
    assignments = walk.find(kernel.body, ir.Assign)
    others = {name for assign in assignments if assign.value not in calls for name in walk.targets(assign)}
    aliases = [assign.target for assign in assignments if assign.value in calls and assign.target not in others]
    return [*calls, *aliases]


def grid_stride_loops(kernel: ir.Function) -> list[ir.For]:
    return [loop for loop in walk.find(kernel.body, ir.For) if loop.step in _standing_for(kernel, "num_blocks")]


def _ignores_its_grid(program: ir.Program, kernel: ir.Function) -> bool:
    """Whether all the work is one loop over the grid, whose iterations know nothing of each other."""
    assert kernel.launch
    statements = [statement for statement in kernel.body if not isinstance(statement, ir.Comment)]
    loops = grid_stride_loops(kernel)
    if not loops or statements[-1] is not loops[-1] or loops[-1].start not in _standing_for(kernel, "block_id"):
        return False
    loop = loops[-1]
    grid = [*_standing_for(kernel, "block_id"), *_standing_for(kernel, "num_blocks")]
    before = tuple(each for each in statements[:-1] if not (isinstance(each, ir.Assign) and each.target in grid))
    helpers = tuple(function.body for function in walk.reachable(program, kernel)[1:])
    rest = (before, loop.stop, loop.body)
    stores = [node for _, node in walk.accesses(rest) if isinstance(node, ir.Store)]
    if any(node in grid for node in walk.walk(rest)) or walk.ops(helpers, "block_id", "num_blocks"):
        return False  # the work depends on the grid
    if walk.accesses(helpers):
        return False
    if walk.find(before, ir.Store):
        return False  # each further block would store again
    if any(walk.find(rest, kind) for kind in (ir.Atomic, ir.Break, ir.Return)):
        return False
    if any(walk.roots(load.access.array) & set(kernel.launch.writes) for load in walk.find(rest, ir.Load)):
        return False  # an iteration may read what another wrote
    if live_before(loop.body, set()) & walk.assigned(loop.body):
        return False  # a variable is carried from one iteration to the next
    if not all(walk.names(store.access) & walk.assigned((loop,)) for store in stores):
        return False  # every iteration stores to one place
    return "waves" not in walk.names(tuple(parameter.name for parameter in kernel.parameters))
