"""Writes the checks of all that the kernels were built around, apart from their tensors' shapes and dtypes."""

import functools
import keyword
import re
from collections import defaultdict
from collections.abc import Collection

from translate.compiler.frontends.torch.host.text import literal, statement, variables_in
from translate.compiler.frontends.torch.tracing.checks import Check
from translate.compiler.frontends.torch.tracing.settings import attribute_code
from translate.compiler.frontends.torch.tracing.steps import Trace
from translate.compiler.ir.host_code import use
from translate.compiler.ir.naming import Namer

_OFTEN = 3
_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""


def check_lines(trace: Trace, unit: str) -> list[str]:
    """The body of a function that takes the entry's parameters. An object is checked before its attributes."""
    layers = {check.subject: check for check in trace.checks if check.function == "expect_layer"}
    calls: dict[object, tuple[str, list[str]]] = {}  # each function's name and arguments
    keywords: dict[object, list[str]] = defaultdict(list)
    for check in trace.checks:
        layer = layers.get(check.subject)
        if check.function == "expect_unpatched":
            if not (layer and check.expected == ("forward",)):
                key = check.function, check.subject
                calls.setdefault(key, (check.function, [check.subject]))[1].extend(map(literal, check.expected))
        elif layer and (check.attribute.isidentifier() or not check.attribute):
            calls.setdefault(check.subject, _call(layer))
            if check.attribute:
                keywords[check.subject].append(f"{check.attribute}={literal(check.expected[0])}")
        else:
            calls[len(calls)] = _call(check)
    if trace.needs_contiguous:
        calls[len(calls)] = "expect_contiguous", [given.code for given in trace.inputs]
    calls[len(calls)] = "expect_no_modes", []
    return [
        line
        for key, (function, arguments) in calls.items()
        for line in statement(use(function), [*arguments, *keywords[key]], unit, 1)
    ]


def variables_read(trace: Trace) -> set[str]:
    """Those that the paths of its checks and its inputs start from."""
    paths = [*(each.code for each in trace.inputs), *(path for each in trace.numbers for path in each.paths)]
    return variables_in([*filter(None, (check.subject for check in trace.checks)), *paths])


def _call(check: Check) -> tuple[str, list[str]]:
    subject = attribute_code(check.subject, check.attribute) if check.attribute else check.subject
    return check.function, [*filter(None, [subject]), *map(literal, check.expected)]


def with_named_layers(lines: list[str], taken: Collection[str]) -> list[str]:
    """A layer that is read often gets a variable where it is checked, since each step of a path costs a microsecond."""
    text = "\n".join(lines)
    namer = Namer({*taken, *keyword.kwlist, *variables_in(lines)})
    # A layer's parts come after it, and so are found by its new name.
    layer = re.compile(rf"{re.escape(use('expect_layer'))}\(\s*(\w+(?:\.\w+|\[\d+])+),")
    start = 0
    while found := layer.search(text, start):
        path, start = found[1], found.end()
        uses = re.compile(rf"{_STRING}|(?<![\w.])({re.escape(path)})(?!\w)")
        before, after = text[: found.start(1)], text[found.end(1) :]
        if sum(map(bool, uses.findall(after))) >= _OFTEN:
            name = namer.fresh(*_names_for(path))
            text = f"{before}{name} := {path}{uses.sub(functools.partial(_renamed, name), after)}"
    return text.split("\n")


def _renamed(name: str, found: re.Match[str]) -> str:
    """Text in a string stays as it is."""
    return name if found[1] else found[0]


def _names_for(path: str) -> list[str]:
    steps = re.findall(r"\w+", path)
    whole = "_".join(steps[1:] if steps[0] == "self" and not steps[1].isdigit() else steps)
    return [whole, f"{whole}_layer"]
