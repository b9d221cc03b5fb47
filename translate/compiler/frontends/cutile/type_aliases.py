"""Finds the aliases, such as `Size = ct.Constant[int]`, that only the annotations of replaced code use."""

import itertools
from collections.abc import Collection, Sequence

import libcst as cst

from translate.compiler.frontends.cutile.values import toolkit_name
from translate.compiler.frontends.python.names import Resolver
from translate.compiler.ir.module import Span


def dead_aliases(resolver: Resolver, replaced: Sequence[Span], needed: Collection[str]) -> list[Span]:
    """The text to remove. `needed` holds the names that other files take from this one."""
    source = resolver.main
    body = source.module.body
    in_strings = {getattr(node, "raw_value", "") for node in source.find(cst.SimpleString)}  # as in `__all__`

    def is_dead(position: int) -> bool:
        name = _alias_name(resolver, body[position])
        if not name or name in needed or name in in_strings:
            return False
        binding, *others = source.scope(source.module)[name]
        uses = [source.span(each.node) for each in binding.references]
        return bool(uses) and not others and all(any(span.contains(use) for span in replaced) for use in uses)

    spans = []
    for is_gone, positions in itertools.groupby(range(len(body)), is_dead):
        run = list(positions)
        if is_gone:
            first, last, after = body[run[0]], body[run[-1]], body[run[-1] + 1 : run[-1] + 2]
            # A comment above them also heads whatever follows with no gap.
            ends_paragraph = all(each.leading_lines and not each.leading_lines[0].comment for each in after)
            start = source.lines_with_spacing(first) if ends_paragraph else source.lines(first)
            spans.append(Span(start.start, source.lines(last).end))
    return spans


def _alias_name(resolver: Resolver, statement: cst.CSTNode) -> str:
    match statement:
        case cst.SimpleStatementLine([cst.Assign([cst.AssignTarget(cst.Name(name))], cst.Subscript(generic))]):
            return name if toolkit_name(resolver.symbol(resolver.main, generic)) == "Constant" else ""
    return ""
