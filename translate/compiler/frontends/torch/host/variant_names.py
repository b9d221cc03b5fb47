"""Names each variant by what tells it from the others."""

from collections.abc import Sequence

from translate.compiler.frontends.torch.tracing.steps import Trace


def suffixes(traces: Sequence[Trace]) -> list[str]:
    """Such as `_bfloat16_eval`. Variants that differ in nothing with a name get the same one."""
    names = [""] * len(traces)
    for words in zip(*map(_traits, traces), strict=True):
        longer = [f"{name}_{word}" if word else name for name, word in zip(names, words, strict=True)]
        if len(set(longer)) > len(set(names)):
            names = longer
    return names


def _traits(trace: Trace) -> tuple[str, ...]:
    floats = (given.ref.dtype for given in trace.inputs if "float" in given.ref.dtype)
    modes = (check.expected[0] for check in trace.checks if check.attribute == "training")
    has_autocast = any(check.function == "expect_autocast_to" for check in trace.checks)
    return (
        next(floats, ""),
        "autocast" if has_autocast else "",
        next(("training" if mode else "eval" for mode in modes), ""),
        "permuted" if trace.orders else "",
        next((f"{len(given.ref.shape)}d" for given in trace.inputs), ""),
    )
