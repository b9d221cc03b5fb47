"""`analyze` for torch: which submodules are most worth fusing."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from translate.core.diagnostics import Location, refuse
from translate.core.failure import Failure
from translate.core.results import Json
from translate.gate import in_worker
from translate.workers import remote
from translate.workers.sandbox import Rights
from translate.workers.worker import Worker


def submodules(file: Path, examples: Sequence[str]) -> list[Json]:
    """A row for each class, with the one that would save the most memory traffic first."""
    if not file.is_file():
        raise refuse(
            "T004", "torch is analyzed one file at a time, since each needs its own example", Location(str(file))
        )
    rights = Rights(examples=bool(examples))
    with contextlib.closing(Worker(module="translate.gate.traffic", device="", rights=rights)) as worker:
        try:
            rows = remote.call(worker, in_worker.traffic_by_class, file.resolve(), tuple(examples))
        except Failure as failure:
            if failure.kind != "G205":
                raise
            advice = "" if examples else "Add a call of your model, such as --example 'Net()(f32[8, 128])'."
            raise refuse("G205", failure.message, Location(str(file), failure.line), advice) from None
    return sorted(rows, key=lambda row: (-row["saved_bytes"], row["ops"]))
