"""Plans a kernel around one or more matrix products."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from translate.compiler.graph import graph
from translate.compiler.graph.graph import Node, Product
from translate.compiler.graph.index import Axes, Axis, Index, Split, joined
from translate.compiler.graph.planning.drafts import FUSE, Draft, grown
from translate.compiler.graph.planning.memory import Memory
from translate.compiler.graph.planning.regions import Region
from translate.compiler.graph.plans import Factors, Plan, ProductPlan, Store
from translate.compiler.graph.sizes import ONE, Size, product
from translate.compiler.graph.terms import Terms, reachable

THIN = 32  # rows, with which a product only streams its other operand
_SHORTEST_STEP, _SHORTEST_ITEM = 32, 512
_LONG, _LARGE = 2048, 2**23  # steps along the inner axis, and results
_FUNCTIONS = ("exp", "log", "tanh", "erf", "sin", "cos", "pow")
Operands = Mapping[tuple[Product, int], Node]  # each product's two, as the kernel is to read them


def siblings(memory: Memory, node: Product, later: Sequence[Node]) -> list[Product]:
    """It, and the products of its first operand that are worth having in its kernel, as an MLP's gate and up are."""
    group = [node]
    is_thin = node.shape[-2].hint <= THIN
    for other in memory.users[node.args[0]]:
        if not isinstance(other, Product) or other in group or other in memory.stored or other not in later:
            continue
        is_alike = _form(other) == _form(node) and memory.is_available(other.args[1])
        meets = is_thin or _following(memory, node) & _following(memory, other)
        would_pay = meets and len(group) < (4 if is_thin else 2)
        if is_alike and would_pay and memory.choose(FUSE, node):
            group.append(other)
    return group


def _form(node: Product) -> tuple[object, ...]:
    return node.args[0], node.shape, node.taps, node.parts


def _following(memory: Memory, node: Node) -> set[Node]:
    """What follows from it element by element, short of the next product's results."""
    found: set[Node] = set()
    pending = [node]
    while pending:
        for user in memory.users.get(pending.pop(), ()):
            is_reshape = isinstance(user, graph.View) and user.kind == "reshape"
            if user not in found and (is_reshape or isinstance(user, graph.Map)):
                found.add(user)
                pending.append(user)
    return found


def draft(memory: Memory, group: Sequence[Product], operands: Operands, later: Sequence[Node], axes: Axes) -> Draft:
    node = group[0]
    *leading, rows, depth = node.args[0].shape
    at, groups = axes.position(tuple(leading))
    batch_rank = len(at) - node.taps
    row, items, m = axes.rows("m", rows)
    n = Axis("n", node.shape[-1], may_split=False)
    # Where weights come in groups that share a scale, the groups are taps.
    along, (*outer, k) = axes.make("k", depth, least=_SHORTEST_STEP)
    share, part = axes.share(node.parts)
    start = (*at[:batch_rank], row, Index.of(n))
    region = Region(node, dict.fromkeys(group, (share, *start) if part else start))
    terms = grown(memory, region, later)
    if len(group) == 1 and _is_better_alone(memory, region, depth):
        region = Region(node, {node: region.placed[node]})
        terms = memory.terms(region.placed)
    factors = []
    for each in group:
        a, b = operands[each, 0], operands[each, 1]
        left = terms.to_convert(a, (*at, row, along))
        right = terms.to_convert(b, (*at, along, Index.of(n)))
        factors.append(Factors(left, right, terms.result(each, each), k, a.dtype))
    if not items and (length := _item_length(memory, region, terms, m)):
        raise Split(m, length)

    def finish(stores: list[Store]) -> Plan:
        plan = ProductPlan(
            stores,
            [*joined(groups[:batch_rank]), *items],
            list(terms.nodes),
            part,
            [*joined(groups[batch_rank:]), *outer],
            m=m,
            n=n,
            products=factors,
            is_tf32=node.is_tf32,
            site=node.origin.site,
        )
        return _transposed(plan) if _is_better_transposed(plan) else plan

    return Draft(region, terms, finish)


def _item_length(memory: Memory, region: Region, terms: Terms, m: Axis) -> Size | None:
    """How many rows each image or sequence has, if the ending would have to divide by that to find its elements.

    With tiles of its own for each, it reads and writes boxes.
    """
    stored = {node: region.placed[node] for node in region.to_store(memory.users, memory.results.__contains__)}
    offsets = [memory.offset_for(node, at) for node, at in stored.items()]
    values = reachable(terms.to_convert(node, at) for node, at in stored.items())
    offsets += [term.data[1] for term in values if term.op == "load"]
    parts = {part for offset in offsets for part in offset.parts() if m in Index.of(part).axes()}
    lengths = {part.by if part.op in ("div", "mod") and part.inner == Index.of(m) else ONE for part in parts}
    length = lengths.pop() if len(lengths) == 1 else ONE
    is_mostly_full = length.hint >= _SHORTEST_ITEM and -length.hint % 128 <= length.hint // 7
    return length if is_mostly_full and m.size.over(length) not in (None, ONE) else None


def _is_better_alone(memory: Memory, region: Region, depth: Size) -> bool:
    """An ending with many tiles or functions needs small tiles, which cost a long product more than fusing saves."""
    size = product(region.anchor.shape).hint
    if depth.hint < _LONG or size < _LARGE:
        return False
    read = memory.unstored([arg for node in region.placed for arg in node.args if node is not region.anchor])
    loaded = [node for node in read if node in memory.stored and product(node.shape).hint == size]
    from_operands = memory.unstored(region.anchor.args)
    stored = region.to_store(memory.users, memory.results.__contains__)
    functions = [node for node in region.placed if isinstance(node, graph.Map) and node.op in _FUNCTIONS]
    return len(set(loaded) - set(from_operands)) + len(stored) > 3 or len(functions) > 2


def _is_better_transposed(plan: ProductPlan) -> bool:
    """The widest instructions need 64 rows, and any number of columns. And rows are what a block stores best."""
    if plan.m.size.hint <= THIN or plan.n.size.hint <= THIN:
        return plan.m.size.hint <= THIN < plan.n.size.hint and plan.products[0].dtype in ("float16", "bfloat16")
    largest = max(plan.stores, key=lambda store: product(store.buffer.shape).hint)
    in_rows = {axis for atom, step in largest.offset.terms if step == ONE for axis in Index.of(atom).axes()}
    return plan.m in in_rows and plan.n not in in_rows


def _transposed(plan: ProductPlan) -> ProductPlan:
    factors = [replace(each, left=each.right, right=each.left) for each in plan.products]
    return replace(plan, m=plan.n, n=plan.m, products=factors)
