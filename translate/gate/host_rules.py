"""What a target's host code may not do."""

from collections.abc import Sequence

from translate.gate.case import is_float
from translate.gate.job import Job
from translate.gate.observation import CallLog, Trial
from translate.gate.policy import Policy

_ATTENTION_ON_A_CPU = {f"_scaled_dot_product_flash_attention_for_cpu{end}" for end in ("", "_backward")}


def forbidden_ops(policy: Policy, log: CallLog, has_float_results: bool = True) -> dict[str, int]:
    """The ops that it left to torch and should not have, each with its line."""
    if not policy.host_may_copy:
        return log.computed | log.counted | log.moved
    return log.computed if has_float_results else log.computed | log.counted


def has_float_results(trial: Trial) -> bool:
    """If so, work on integers alone is bookkeeping."""
    return any(is_float(trial.reference.values[name].dtype.name) for name in trial.reference.writers)


def broken_rule(
    job: Job, policy: Policy, trial: Trial, log: CallLog, earlier: Sequence[CallLog], is_simulated: bool
) -> tuple[str, int] | None:
    """What it did, with the line. Only a simulated call shows all of that."""
    if log.patched:
        return f"patches `{log.patched}`, a timer or a part of the checker", 0
    if not is_simulated:
        return None
    of_source = trial.reference.log
    listed = {call.op.split(".")[1] for kernel in job.kernels for call in kernel.library_calls}
    listed |= _ATTENTION_ON_A_CPU if "scaled_dot_product_attention" in listed else set()
    for name, line in forbidden_ops(policy, log, has_float_results(trial)).items():
        if name not in listed and not (
            of_source.launches and name in of_source.computed
        ):  # a kernel source's host code may do so too
            return f"falls back to torch: its host code computes `{name}`", line
    if not (log.launches or policy.is_trusted):
        is_later = any(each.launches for each in earlier)
        return "launches no kernel on a later call: it caches results" if is_later else "never launches a kernel", 0
    if any(each.file == str(job.source.path) != str(job.target.path) for each in log.launches):
        return "falls back on the source's own kernel", 0
    if log.left_running and not of_source.left_running:
        return "leaves work on a side stream, where it escapes the caller and a timer", 0
    return ("overwrites the result that an earlier call returned", 0) if log.overwrote_result else None
