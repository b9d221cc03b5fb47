"""What the worker does: from the examples' calls of the entry to kernels and the host code around them."""

import sys
from dataclasses import replace
from types import ModuleType

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.torch import host, tracing
from translate.compiler.frontends.torch.job import Fused, Job
from translate.compiler.frontends.torch.serving import served_by
from translate.compiler.frontends.torch.state_shapes import state_shapes
from translate.compiler.frontends.torch.tracing.steps import Trace
from translate.compiler.frontends.torch.variant import variant_of
from translate.compiler.ir.schedule import BadSchedule, Context
from translate.core import limits
from translate.core.facts import VariantFacts
from translate.core.failure import Failure, describe, line_in
from translate.workers import calls, fake_cuda, loading

PRELOAD = ("torch._dynamo",)  # before the GPU is faked, which it would trip over
_MOST_VARIANTS = 16


def fuse(job: Job) -> Fused:
    """A failure's kind is the code of its diagnostic."""
    module = _load(job)
    examples, failure = _examples(job, module)
    sys.setrecursionlimit(limits.FUSING_DEPTH)  # a value is worked out from all the ops that lead to it
    context = Context(schedule=job.schedule)
    variants: list[host.Variant] = []
    facts = []
    # A size of 1 is traced as a constant, so the example with the fewest gives the most general kernels.
    waiting = sorted(range(len(examples)), key=lambda n: _urgency(examples[n]))
    while waiting:
        if len(variants) == _MOST_VARIANTS:
            raise Failure("T114", f"the examples need more than {_MOST_VARIANTS} variants")
        first, *others = waiting
        variants.append(_most_general(job, module, examples[first], failure, context))
        served = served_by(job, module, variants[-1], {n: examples[n] for n in others})
        facts.append(_facts(variants[-1], (first, *served), examples[first]))
        waiting = [n for n in others if n not in served]
    return replace(host.write(job, variants), offers=tuple(context.offers.values()), variants=tuple(facts))


def _facts(variant: host.Variant, served: tuple[int, ...], call: calls.Call) -> VariantFacts:
    trace = variant.trace
    has_own_layouts = bool(variant.permuted or trace.spaced)
    return VariantFacts(served, state_shapes(trace), bool(trace.numbers), has_own_layouts, not call.is_as_built)


def _urgency(call: calls.Call) -> tuple[bool, bool, int]:
    """The less, the sooner it gets a variant. One for the usual layout would serve any other, by packing it."""
    sizes = [size for tensor in call.tensors() for size in tensor.shape]
    is_packed = not any(calls.order_of(each) or calls.has_gaps(each) for each in call.tensors())
    return 0 in sizes, is_packed, sizes.count(1)


def _most_general(
    job: Job, module: ModuleType, call: calls.Call, failure: Failure | None, context: Context
) -> host.Variant:
    """With loops as loops and numbers as arguments, as far as the call allows."""
    plain = tracing.Run(module, job.entry, call, job.backward, is_symbolic=True, library_calls=job.library_calls)
    run = replace(plain, plain_numbers=frozenset())
    for each in [run] if job.backward else [replace(run, keeps_loops=True), run]:
        try:
            variant = _variant(job, tracing.trace(each), context)
            if not (variant.trace.numbers or variant.trace.loops) or served_by(job, module, variant, {0: call}):
                return variant
        except Exception:  # the plainest trace says what is wrong, if anything still is
            continue
    return _variant(job, _trace(job, plain, failure), context)


def _variant(job: Job, trace: Trace, context: Context) -> host.Variant:
    try:
        return variant_of(job, trace, context)
    except RecursionError:
        raise Failure("T114", "this is too long a chain of elementwise ops to fuse") from None
    except BadSchedule as error:
        raise Failure("T004", str(error)) from None


def _load(job: Job) -> ModuleType:
    fake_cuda.install("sm_90")
    try:
        return loading.load(loading.Subject("torch", job.file, job.file, ()), True, 0)
    except (Exception, SystemExit) as error:
        raise Failure("G205", f"the file fails to load: {describe(error)}", line_in(error, job.file)) from None


def _examples(job: Job, module: ModuleType) -> tuple[list[calls.Call], Failure | None]:
    """With what stopped them, if anything did."""
    examples, failure = calls.find(module, job.entry, job.examples)
    needs_values = not examples or (failure and failure.raised.startswith("DataDependent"))
    if needs_values and job.examples:
        examples, failure = calls.find(module, job.entry, job.examples, is_real=True)
    if not examples and failure:
        raise Failure("G205", f"the example fails: {failure.message}", failure.line)
    return examples, failure


def _trace(job: Job, run: tracing.Run, failure: Failure | None) -> Trace:
    code = "G205" if failure else "T103"
    for is_symbolic in (True, False):
        try:
            return tracing.trace(replace(run, is_symbolic=is_symbolic))
        except Failure:
            raise
        except Unsupported as error:
            raise Failure(error.code, error.message, line_in(error, job.file)) from None
        except Exception as error:  # some of torch, and of the user's code, takes only plain sizes
            failure = Failure(code, f"this cannot be traced: {describe(error)[:600]}", line_in(error, job.file))
    assert failure
    raise failure
