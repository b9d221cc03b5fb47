"""Whether autocast, or another default dtype, would change what a trace's calls compute."""

import functools
from collections.abc import Sequence

import torch

from translate.compiler.frontends.torch.tracing.sharing import refs_in
from translate.compiler.frontends.torch.tracing.steps import Step, TorchCall
from translate.compiler.ir.dtypes import HALVES
from translate.workers import autocast

_NARROWED = {*autocast.NARROWED, "rmatmul", "linalg_matmul"}
_PRODUCTS = ("mm", "bmm", "addmm", "baddbmm", "mv", "convolution")
_COPIES = ("_to_copy", "clone", "copy", "cat")
_CASTS = ("float", "double", "half", "bfloat16", "type")


@functools.cache
def _is_left_alone(name: str) -> bool:
    """Whether it is an op that autocast does not know, and that is not made of other ops."""
    if not hasattr(torch.ops.aten, name):
        return False
    keys = ("AutocastCUDA", "CompositeImplicitAutograd")
    overloads = {each for key in keys for each in torch._C._dispatch_get_registrations_for_dispatch_key(key)}
    return not any(each.partition(".")[0] == f"aten::{name}" and "name" not in each for each in overloads)


def harmless_autocasts(calls: Sequence[TorchCall], steps: Sequence[Step]) -> list[str]:
    """The dtypes to which autocast may be set without changing any op."""
    harmless = set(HALVES)
    for call in calls:
        name, own = call.name.strip("_"), steps[call.steps.start : call.steps.stop]
        dtypes = {ref.dtype for ref in call.tensors} & {*HALVES, "float32"}
        if name in _NARROWED:
            harmless = {half for half in harmless if dtypes <= {half}}
        elif dtypes and any(step.name in _PRODUCTS for step in own):
            return []
        elif dtypes - {"float32"}:
            only_moves = all(step.kind == "view" or step.name in _COPIES for step in own)
            if not (only_moves or _is_left_alone(name)):
                return []
    return [half for half in HALVES if half in harmless]


def uses_default_dtype(calls: Sequence[TorchCall], steps: Sequence[Step]) -> bool:
    """Whether a call makes floats of the default dtype, though nothing that it was given says so."""
    default = str(torch.get_default_dtype()).removeprefix("torch.")
    for call in calls:
        has_floats = any("float" in ref.dtype for ref in call.tensors)
        made = refs_in([step.results for step in steps[call.steps.start : call.steps.stop]])
        if not (has_floats or call.names_dtype or call.name in _CASTS) and any(ref.dtype == default for ref in made):
            return True
    return False
