"""Plans a kernel around attention, or around its gradients."""

from collections.abc import Mapping, Sequence
from typing import Any

from translate.compiler.graph import graph
from translate.compiler.graph.graph import AttentionGradient, Node, TiledProduct
from translate.compiler.graph.index import ORIGIN, Axes, Axis, Index, joined
from translate.compiler.graph.planning.drafts import FUSE, Draft, grown
from translate.compiler.graph.planning.memory import Memory
from translate.compiler.graph.planning.regions import Region
from translate.compiler.graph.plans import Factors, GradientPlan, Plan, SoftmaxPlan, Store
from translate.compiler.graph.sizes import Size
from translate.compiler.graph.terms import Term

_WIDEST_TOTALS = 256  # that a block has the registers for


def siblings(memory: Memory, node: TiledProduct, later: Sequence[Node]) -> list[TiledProduct]:
    """It, and another gradient that needs the same shares: the keys' goes with the values'."""
    for other in later if isinstance(node, AttentionGradient) else ():
        if not isinstance(other, AttentionGradient) or other in memory.stored or other.shares is not node.shares:
            continue
        fits = node.shape[-1].hint + other.shape[-1].hint <= _WIDEST_TOTALS
        is_alike = (other.is_by_keys, other.band) == (_is_by_keys(node), node.band)
        if fits and is_alike and node not in memory.unstored(other.args) and memory.choose(FUSE, node):
            return [node, other]
    return [node]


def _is_by_keys(node: TiledProduct) -> bool:
    return isinstance(node, AttentionGradient) and node.is_by_keys


def stepped_through(node: TiledProduct) -> list[Node]:
    """The operands that a block loads a new tile of in each step."""
    side = 0 if _is_by_keys(node) else 1
    return [node.values, *(pair[side] for each in node.products for pair in each.pairs)]


def draft(
    memory: Memory, group: Sequence[TiledProduct], operands: Mapping[Node, Node], later: Sequence[Node], axes: Axes
) -> Draft:
    """`operands` has some of the matrices in another form, in which the kernel is to read them."""
    node = group[0]
    at, groups = axes.position(node.values.shape[:-2])
    m, n = Axis("m", node.shape[-2], may_split=False), Axis("n", node.values.shape[-2], may_split=False)
    widths: dict[Size, Axis] = {}

    def width_of(matrix: Node) -> Axis:
        return widths.setdefault(matrix.shape[-1], Axis(f"w{len(widths)}", matrix.shape[-1], may_split=False))

    share, part = axes.share(getattr(node, "parts", None))
    row = (*([share] if part else []), *at, Index.of(m))
    region = Region(node, {each: (*row, Index.of(width_of(each))) for each in group})
    terms = grown(memory, region, later)

    def matrix(operand: Node, rows: Axis) -> Term:
        return terms.to_convert(operands.get(operand, operand), (*at, Index.of(rows), Index.of(width_of(operand))))

    inner = []
    for product in dict.fromkeys(each for member in group for each in member.products):
        total = terms.result(product, product)
        for pair in product.pairs:
            own, other = reversed(pair) if _is_by_keys(node) else pair
            inner.append(Factors(matrix(own, m), matrix(other, n), total, width_of(own), own.dtype))
    element = (*at, *map(Index.of, (n, m) if _is_by_keys(node) else (m, n)))
    fields: dict[str, Any] = {"m": m, "n": n, "products": inner, "shares": terms.result(node.shares, "shares")}
    fields |= {"scores": terms.at(node.scores, element), "is_binary": node.is_binary, "is_tf32": node.is_tf32}
    fields |= {"band": node.band, "ends": [terms.at(each, (*at, Index.of(m), ORIGIN)) for each in node.ends]}
    fields["outer"] = [
        Factors(
            terms.to_convert(each.weights, element),
            matrix(each.values, n),
            terms.result(each, each),
            width_of(each),
            each.values.dtype,
        )
        for each in group
    ]
    statistics = [each for each in memory.users.get(node, ()) if isinstance(each, graph.RowStatistic)]
    if isinstance(node, AttentionGradient):
        fields |= {"shift": node.shift and terms.at(node.shift, element), "offset": terms.at(node.offset, element)}
        fields["is_by_keys"] = node.is_by_keys
    else:
        assert isinstance(node, graph.Attention)
        fields |= {"is_safe": node.is_safe, "statistics": {each.which: terms.result(each, each) for each in statistics}}

    def finish(stores: list[Store]) -> Plan:
        kind = GradientPlan if isinstance(node, AttentionGradient) else SoftmaxPlan
        return kind(stores, joined(groups), list(terms.nodes), part, site=node.origin.site, **fields)

    return Draft(region, terms, finish, {each: ((*row, ORIGIN), terms.results[each]) for each in statistics})
