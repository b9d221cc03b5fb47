"""Chooses the few samples of each kernel that become its tests."""

import ast
import contextlib

from translate.checking.sample_code import body_of
from translate.core.facts import KernelFacts
from translate.core.results import Json
from translate.gate.case import packed_strides
from translate.gate.job import KernelVerdict
from translate.gate.samples import Sample
from translate.source.emitted import support_names

_MOST_TESTS = 4  # of a kernel
_BUDGET = 2**15  # bytes of a kernel's data, which only its first test may exceed
_FEW_ELEMENTS = 16


def tests_of(facts: KernelFacts, verdict: KernelVerdict, draft: str) -> Json:
    """The kernel's `name` and `line`, and the `bodies` of its tests."""
    bodies: dict[object, list[str]] = {}
    spent = 0
    for sample in sorted(verdict.samples, key=_preference) if _is_public(facts, verdict, draft) else ():
        kind = _kind_of(sample)
        if kind in bodies or (bodies and (len(bodies) == _MOST_TESTS or spent + sample.size > _BUDGET)):
            continue
        with contextlib.suppress(TypeError):
            bodies[kind] = body_of(sample)
            spent += sample.size
    name = facts.route[0] if facts.route else facts.name
    return {"name": name, "line": facts.location.line, "bodies": list(bodies.values())}


def _is_public(facts: KernelFacts, verdict: KernelVerdict, draft: str) -> bool:
    """Whether the module has it under its own name, and no decorator of the user's has changed how it is called."""
    if any(sample.outline for sample in verdict.samples):  # the gate called it by that name
        return True
    name = facts.route[0] if facts.route else facts.name
    ours = {*support_names(draft).values(), "functools", "cache", "lru_cache"}
    pending: list[ast.AST] = list(ast.parse(draft).body)
    while pending:
        node = pending.pop()
        if not isinstance(node, ast.FunctionDef | ast.ClassDef):
            pending += ast.iter_child_nodes(node)
        elif node.name == name:
            return all(ast.unparse(each).replace("(", ".").partition(".")[0] in ours for each in node.decorator_list)
    return False


def _preference(sample: Sample) -> tuple[bool, bool, bool, int]:
    """Small, but not trivial; and in dtypes that Triton's interpreter has."""
    case = sample.case
    is_gpu_only = any(array.dtype.startswith(("bfloat", "float8")) for array in case.arrays().values())
    is_tiny = sum(each.values.size for each in sample.results.values()) < _FEW_ELEMENTS
    return is_tiny, is_gpu_only, case.grid == (1, 1, 1), sample.size


def _kind_of(sample: Sample) -> object:
    """Two samples of a kind are likely to take the same paths."""
    case = sample.case
    arrays = case.arrays().values()
    given = case.arguments | (case.program.setting if case.program else {})
    flags = tuple(value for value in given.values() if isinstance(value, bool | str | None))
    is_strided = any(array.strides != packed_strides(array.shape) for array in arrays)
    return tuple(array.dtype for array in arrays), flags, is_strided, case.call and case.call.sizing
