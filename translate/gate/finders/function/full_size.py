"""Accounts for a result's elements at sizes that are too large to simulate, from a few blocks of each real grid."""

from dataclasses import replace

from translate.gate import tensors
from translate.gate.finders.function import acts
from translate.gate.observation import Launched
from translate.gate.toolkits import Mode
from translate.gate.toolkits.launches import Launch
from translate.simulators.memory import Fault, span

_SAMPLE = Mode(blocks=4, max_steps=8000)  # with the first block and the last
_MOST_WITH_GAPS = 2**22  # the simulator lists the elements of an array that has gaps


def sampling(launch: Launch, record: Launched) -> set[int]:
    """Runs some blocks on blank arrays. `record.stores` is left as None where those would mislead."""
    given = list(launch.tensors().values())
    largest = max((each.numel() for each in given), default=0)
    arrays = map(tensors.as_array, given)
    if any(each.size > _MOST_WITH_GAPS and span(each) != each.nbytes for each in arrays):
        return set()
    integers = [each for each in given if not each.is_floating_point()]
    try:
        acts.simulating(replace(_SAMPLE, lenient=bool(integers)))(launch, record)  # blank indices may lead anywhere
    except Fault as fault:
        if fault.kind == "bounds":
            raise
    if any(each.numel() < largest for each in integers) or any("atomic" in op for op in record.ops):
        record.stores = None  # lengths or counters decide what a block writes
    return set()
